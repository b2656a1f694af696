package kubelet

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/transport"
	"k8s.io/klog/v2"

	"github.com/metricsserver/metrics-server/internal/reason"
)

// reloadInterval is the least time between two readings of the TLS files.
const reloadInterval = time.Second

// tlsFiles is one state of the CA and the client certificate. A
// connection made under an earlier one is not used again.
type tlsFiles struct {
	pems [3][]byte
	// roots is nil for the system's CAs.
	roots       *x509.CertPool
	certificate *tls.Certificate
}

// trust follows the TLS files as they are rotated.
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

// current keeps the last good state while the files are missing or half written.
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
			if next.pems[i], err = os.ReadFile(path); err != nil {
				return fmt.Errorf("reading a TLS file for kubelets: %w", err)
			}
			if len(next.pems[i]) == 0 {
				return fmt.Errorf("the TLS file %s for kubelets is empty", path)
			}
			// Editors on Windows put a byte order mark before the first PEM block.
			next.pems[i] = bytes.TrimPrefix(next.pems[i], []byte("\uFEFF"))
		}
	}
	if t.files != nil && slices.EqualFunc(t.files.pems[:], next.pems[:], bytes.Equal) {
		return nil
	}
	ca, certificate, key := next.pems[0], next.pems[1], next.pems[2]
	if len(ca) > 0 {
		next.roots = x509.NewCertPool()
		if !next.roots.AppendCertsFromPEM(ca) {
			return fmt.Errorf("the CA for kubelets %s holds no PEM certificate", sourceOf(t.config.CAFile))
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
		return fmt.Errorf("it names neither %s nor %s, but %v and %v", host, node, chain[0].DNSNames, chain[0].IPAddresses)
	}
	return nil
}
