package servingcert

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// The Secret's keys are a stored format: see docs/certificate.md. The other two are tls.crt and tls.key.
const (
	caCertKey = "ca.crt"
	caKeyKey  = "ca.key"
)

const (
	// Both are replaced after two thirds of their life.
	caLife      = 2 * 365 * 24 * time.Hour
	servingLife = 90 * 24 * time.Hour
	// clockSlack is how far a kube-apiserver's clock, or another replica's, may be behind ours.
	clockSlack = time.Hour
	// caOverlap is how long the former CAs stay trusted beside a new one.
	caOverlap    = time.Hour
	maxFormerCAs = 7
	maxHosts     = 8
)

// tlsSecret is the data of the Secret. ca.crt has the signing CA first.
type tlsSecret map[string][]byte

// casInUse are those that replicas may still serve under.
type casInUse struct {
	// served is this replica's, if it has one yet. trusted are those of the APIServices.
	served  *x509.Certificate
	trusted []*x509.Certificate
}

// wouldFailWith reports whether requests that work now would fail once the APIServices had the bundle.
func (u casInUse) wouldFailWith(bundle []byte, now time.Time) bool {
	return u.served != nil && now.Before(u.served.NotAfter) &&
		slices.ContainsFunc(u.trusted, u.served.Equal) && !slices.ContainsFunc(certificatesIn(bundle), u.served.Equal)
}

func (u casInUse) all() []*x509.Certificate {
	if u.served == nil {
		return u.trusted
	}
	return append([]*x509.Certificate{u.served}, u.trusted...)
}

// renewed returns what the Secret should hold at a time, and why if that differs from what it does.
func (s tlsSecret) renewed(host string, inUse casInUse, now time.Time) (next tlsSecret, why string, err error) {
	next = tlsSecret{}
	maps.Copy(next, s)
	ca, problem := s.usablePair(caCertKey, caKeyKey, now)
	switch {
	case problem != nil:
	case !ca.Leaf.IsCA:
		problem = errors.New(caCertKey + " is no CA")
	case inUse.wouldFailWith(s[caCertKey], now):
		problem = errors.New(caCertKey + " lacks the CA in use, as after a restore")
	default:
		why, problem = next.renewCertificate(host, ca, now)
	}
	if problem != nil {
		if ca, err = next.replaceCA(inUse.all(), now); err == nil {
			_, err = next.renewCertificate(host, ca, now)
		}
		return next, "a new CA, since " + problem.Error(), err
	}
	if len(ca.Certificate) > 1 && now.Sub(ca.Leaf.NotBefore) > clockSlack+caOverlap {
		next[caCertKey], err = cert.EncodeCertificates(ca.Leaf)
		return next, "the former CAs are no longer needed", err
	}
	return next, why, nil
}

// renewCertificate says why it has issued one, if so. It fails if the CA cannot vouch for the host.
func (s tlsSecret) renewCertificate(host string, ca tls.Certificate, now time.Time) (why string, err error) {
	_, problem := s.usablePair(corev1.TLSCertKey, corev1.TLSPrivateKeyKey, now)
	if problem == nil {
		problem = s.verify(host, ca.Leaf, now)
		if problem == nil {
			return "", nil
		}
	}
	// Replicas that differ in their Service's name would otherwise replace each other's certificate for ever.
	hosts := []string{host}
	if chain := certificatesIn(s[corev1.TLSCertKey]); len(chain) > 0 && chain[0].CheckSignatureFrom(ca.Leaf) == nil {
		hosts = append(hosts, slices.DeleteFunc(chain[0].DNSNames, func(name string) bool { return name == host })...)
	}
	s[corev1.TLSCertKey], s[corev1.TLSPrivateKeyKey], err = issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "metrics-server"}, DNSNames: hosts[:min(len(hosts), maxHosts)],
		NotBefore: now.Add(-clockSlack), NotAfter: now.Add(servingLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, &ca)
	if err == nil {
		err = s.verify(host, ca.Leaf, now)
	}
	if err != nil {
		return "", fmt.Errorf("%s cannot sign for %s: %w", caCertKey, host, err)
	}
	return "a new certificate, since " + problem.Error(), nil
}

// verify judges the serving certificate as kube-apiserver would. One that is due for renewal passes.
func (s tlsSecret) verify(host string, ca *x509.Certificate, now time.Time) error {
	pair, err := tls.X509KeyPair(s[corev1.TLSCertKey], s[corev1.TLSPrivateKeyKey])
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	_, err = pair.Leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots, CurrentTime: now})
	return err
}

func (s tlsSecret) usablePair(certKey, keyKey string, now time.Time) (tls.Certificate, error) {
	if len(s[certKey]) == 0 {
		return tls.Certificate{}, errors.New("there is no " + certKey)
	}
	pair, err := tls.X509KeyPair(s[certKey], s[keyKey])
	if err == nil {
		_, err = cert.ParseCertsPEM(s[certKey])
	}
	if err != nil {
		return pair, fmt.Errorf("%s or %s is damaged: %w", certKey, keyKey, err)
	}
	life, age := pair.Leaf.NotAfter.Sub(pair.Leaf.NotBefore), now.Sub(pair.Leaf.NotBefore)
	if age < 0 || age > life/3*2 {
		return pair, errors.New(certKey + " is due for renewal, or not valid yet")
	}
	return pair, nil
}

func (s tlsSecret) replaceCA(inUse []*x509.Certificate, now time.Time) (tls.Certificate, error) {
	certificate, key, err := issue(&x509.Certificate{
		Subject:   pkix.Name{CommonName: "metrics-server-ca-" + rand.Text()[:8]},
		NotBefore: now.Add(-clockSlack), NotAfter: now.Add(caLife),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	var former []*x509.Certificate
	for _, ca := range inUse {
		if now.Before(ca.NotAfter) && !slices.ContainsFunc(former, ca.Equal) && len(former) < maxFormerCAs {
			former = append(former, ca)
		}
	}
	others, err := cert.EncodeCertificates(former...)
	if err != nil {
		return tls.Certificate{}, err
	}
	s[caCertKey], s[caKeyKey] = slices.Concat(certificate, others), key
	return tls.X509KeyPair(certificate, key)
}

// issue returns a certificate and its new key in PEM. Without a CA, it signs itself.
func issue(template *x509.Certificate, ca *tls.Certificate) (certificate, key []byte, _ error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	parent, signer := template, crypto.PrivateKey(private)
	if ca != nil {
		parent, signer = ca.Leaf, ca.PrivateKey
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, private.Public(), signer)
	if err != nil {
		return nil, nil, err
	}
	certificate, certErr := cert.EncodeCertificates(&x509.Certificate{Raw: der})
	key, keyErr := keyutil.MarshalPrivateKeyToPEM(private)
	return certificate, key, errors.Join(certErr, keyErr)
}

// certificatesIn returns none for a damaged bundle, which kube-apiserver cannot use either.
func certificatesIn(bundle []byte) []*x509.Certificate {
	all, _ := cert.ParseCertsPEM(bundle)
	return all
}
