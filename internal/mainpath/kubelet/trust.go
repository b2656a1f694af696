package kubelet

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/transport"
	"k8s.io/klog/v2"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

const (
	// reloadInterval is the least time between two readings of the TLS files.
	reloadInterval = time.Second
	// settleTime is how long a CA file must be unchanged before we stop trusting a CA that it no longer has.
	settleTime = 10 * time.Second
)

// tlsFiles is the content of the TLS files at one time. When that changes, all connections are made again.
type tlsFiles struct {
	// pems has the CA bundle, the client certificate and its key, in that order.
	pems [3][]byte
	// roots is nil for the system's CAs.
	roots       *x509.CertPool
	caCount     int
	certificate *tls.Certificate
}

// trust reads the TLS files again when they change.
type trust struct {
	config transport.TLSConfig

	mu      sync.Mutex
	files   *tlsFiles
	readAt  time.Time
	failing bool
}

func newTrust(config transport.TLSConfig) (*trust, error) {
	t := &trust{config: config, readAt: time.Now()}
	return t, t.reload()
}

// current returns the TLS files. While they are missing or half written, it returns the last good content.
func (t *trust) current() *tlsFiles {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.readAt) >= reloadInterval {
		t.readAt = time.Now()
		err := t.reload()
		if err != nil && !t.failing {
			klog.ErrorS(err, "Keeping the last good TLS files for kubelets")
		}
		t.failing = err != nil
	}
	return t.files
}

func (t *trust) reload() error {
	next := &tlsFiles{pems: [3][]byte{t.config.CAData, t.config.CertData, t.config.KeyData}}
	for i, path := range [3]string{t.config.CAFile, t.config.CertFile, t.config.KeyFile} {
		if len(next.pems[i]) == 0 && path != "" {
			var err error
			next.pems[i], err = os.ReadFile(path)
			if err != nil {
				return fmt.Errorf("reading a TLS file for kubelets: %w", err)
			}
			if len(next.pems[i]) == 0 {
				return fmt.Errorf("the TLS file %s for kubelets is empty", path)
			}
		}
		next.pems[i] = separateBlocks(next.pems[i])
	}
	if t.files != nil && slices.EqualFunc(t.files.pems[:], next.pems[:], bytes.Equal) {
		return nil
	}
	ca, certificate, key := next.pems[0], next.pems[1], next.pems[2]
	if len(ca) > 0 {
		if err := t.loadCAs(next, ca); err != nil {
			return fmt.Errorf("the CA for kubelets %s %w", sourceOf(t.config.CAFile), err)
		}
	}
	if len(certificate) > 0 || len(key) > 0 {
		pair, err := tls.X509KeyPair(certificate, key)
		if err != nil {
			return fmt.Errorf("loading the client certificate for kubelets %s: %w", sourceOf(t.config.CertFile), err)
		}
		next.certificate = &pair
	}
	t.files = next
	return nil
}

// separateBlocks repairs two things that hide a PEM block when files are concatenated: the byte order mark that some
// Windows editors write, and a missing newline at the end of a file.
func separateBlocks(content []byte) []byte {
	content = bytes.ReplaceAll(content, []byte("\uFEFF"), nil)
	return bytes.ReplaceAll(content, []byte("----------BEGIN"), []byte("-----\n-----BEGIN"))
}

// loadCAs refuses a bundle that seems half written, if there is an earlier one to keep.
func (t *trust) loadCAs(next *tlsFiles, bundle []byte) error {
	next.roots = x509.NewCertPool()
	rest := bundle
	for block, after := pem.Decode(rest); block != nil; block, after = pem.Decode(rest) {
		if ca, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == "CERTIFICATE" {
			next.roots.AddCert(ca)
			next.caCount++
		}
		rest = after
	}
	switch {
	case next.caCount == 0:
		return errors.New("holds no PEM certificate")
	case t.files == nil:
		// This is the first bundle, so there is no earlier one to keep.
	case bytes.Contains(rest, []byte("-----BEGIN")), bytes.HasPrefix(bytes.TrimSpace(rest), []byte("-")):
		return errors.New("ends within a certificate")
	case next.caCount < t.files.caCount && changedJustNow(t.config.CAFile):
		// A half-written file that ends between two certificates looks complete.
		return errors.New("has fewer certificates, and may still be being written")
	default:
		klog.InfoS("The TLS files for kubelets have changed", "CAsBefore", t.files.caCount, "CAs", next.caCount)
	}
	begun := bytes.Count(bundle, []byte("-----BEGIN CERTIFICATE-----"))
	if begun > next.caCount {
		klog.Warningf("The CA for kubelets %s has %d certificates, of which only %d can be read",
			sourceOf(t.config.CAFile), begun, next.caCount)
	}
	return nil
}

func changedJustNow(path string) bool {
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()).Abs() < settleTime
}

func sourceOf(path string) string {
	if path == "" {
		return "in the kubeconfig"
	}
	return "in " + path
}

func (t *trust) clientCertificate(files *tlsFiles) (*tls.Certificate, error) {
	if files.certificate != nil {
		return files.certificate, nil
	}
	if plugin := t.config.GetCertHolder; plugin != nil {
		certificate, err := plugin.GetCert()
		if err != nil {
			return nil, &Error{Reason: reason.NoCredentials, Err: err}
		}
		if certificate != nil {
			return certificate, nil
		}
	}
	return &tls.Certificate{}, nil
}

// verify accepts a chain from the trusted CA that names the host or the node.
func (files *tlsFiles) verify(chain []*x509.Certificate, host, node string) error {
	if len(chain) == 0 {
		return errors.New("no certificate was shown")
	}
	options := x509.VerifyOptions{Roots: files.roots, Intermediates: x509.NewCertPool()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return err
	}
	if chain[0].VerifyHostname(host) != nil && chain[0].VerifyHostname(node) != nil {
		return fmt.Errorf("it names neither %s nor %s, but %v and %v", host, node,
			chain[0].DNSNames, chain[0].IPAddresses)
	}
	return nil
}
