package servingcert

import (
	"bytes"
	"crypto/x509"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

const (
	serviceHost = "metrics-server.kube-system.svc"
	day         = 24 * time.Hour
)

// renew also checks that the result is trusted, and is left as it is.
func renew(t *testing.T, s tlsSecret, now time.Time) (tlsSecret, string) {
	t.Helper()
	next, why, err := s.renewed(serviceHost, casInUse{trusted: certificatesIn(s[caCertKey])}, now)
	if err != nil {
		t.Fatal(err)
	}
	if _, again, _ := next.renewed(serviceHost, casInUse{}, now); again != "" || !next.trusts(next, now) {
		t.Fatalf("after %q it is not trusted, or wants %q", why, again)
	}
	return next, why
}

func (s tlsSecret) trusts(other tlsSecret, now time.Time) bool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(s[caCertKey])
	_, err := certificatesIn(other[corev1.TLSCertKey])[0].Verify(
		x509.VerifyOptions{DNSName: serviceHost, Roots: roots, CurrentTime: now})
	return err == nil
}

func TestOverTheYearsTheServedCertificateIsAlwaysTrusted(t *testing.T) {
	start := time.Now()
	s, _ := renew(t, nil, start)
	changes := map[string]int{}
	for now := start; now.Before(start.Add(5 * 365 * day)); now = now.Add(5 * day) {
		next, why := renew(t, s, now)
		if !next.trusts(s, now) {
			t.Fatalf("after %q, a replica that still serves the last certificate is not trusted", why)
		}
		what, _, _ := strings.Cut(why, ",")
		s = next
		changes[what]++
	}
	if changes["a new CA"] != 3 || changes["the former CAs are no longer needed"] != 3 ||
		changes["a new certificate"] < 25 {
		t.Errorf("got %v", changes)
	}
}

func TestADamagedSecretIsFixed(t *testing.T) {
	now := time.Now()
	good, _ := renew(t, tlsSecret{"note": []byte("mine")}, now)
	other, _ := renew(t, nil, now)
	for _, key := range []string{caCertKey, caKeyKey, corev1.TLSCertKey, corev1.TLSPrivateKeyKey} {
		for _, value := range [][]byte{nil, []byte("rubbish"), good[key][:len(good[key])/2], other[key]} {
			damaged := maps.Clone(good)
			damaged[key] = value
			next, why := renew(t, damaged, now)
			if keptCA := bytes.Equal(next[caKeyKey], good[caKeyKey]); why == "" ||
				keptCA == strings.HasPrefix(key, "ca.") || string(next["note"]) != "mine" {
				t.Errorf("with %.20q as %s: got %q, and kept the CA: %t", value, key, why, keptCA)
			}
		}
	}
	_, why, _ := good.renewed("renamed.kube-system.svc", casInUse{}, now)
	if !strings.HasPrefix(why, "a new certificate") {
		t.Errorf("for another Service: got %q", why)
	}
}

func TestARestoredSecretKeepsTheServedCertificateTrusted(t *testing.T) {
	now := time.Now()
	backup, _ := renew(t, nil, now.Add(-day))
	served, _ := renew(t, nil, now)
	ca := certificatesIn(served[caCertKey])
	if next, why, err := backup.renewed(serviceHost, casInUse{ca[0], ca}, now); err != nil ||
		!next.trusts(served, now) || !next.trusts(next, now) {
		t.Errorf("got %q, %v, and a certificate that is not trusted", why, err)
	}
	// A replica that has missed a whole rotation must not bring its CA back.
	if _, why, _ := backup.renewed(serviceHost, casInUse{ca[0], certificatesIn(backup[caCertKey])}, now); why != "" {
		t.Errorf("with a CA that is trusted no more: got %q", why)
	}
}

func TestASecretThatWasSavedByHandIsKept(t *testing.T) {
	now := time.Now()
	good, _ := renew(t, nil, now)
	for name, save := range map[string]func([]byte) []byte{
		"CRLF":             func(pem []byte) []byte { return bytes.ReplaceAll(pem, []byte("\n"), []byte("\r\n")) },
		"no final newline": bytes.TrimSpace,
		"a comment":        func(pem []byte) []byte { return slices.Concat([]byte("# ours\n\n"), pem) },
	} {
		saved := tlsSecret{}
		for key, value := range good {
			saved[key] = save(value)
		}
		if _, why := renew(t, saved, now); why != "" {
			t.Errorf("with %s: got %q", name, why)
		}
	}
}

// Never make this file again: every later release must open it.
func secretOfRelease020(t *testing.T) (_ tlsSecret, written time.Time) {
	stored, err := os.ReadFile("testdata/tls-secret-0.2.0.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var secret corev1.Secret
	if err := yaml.UnmarshalStrict(stored, &secret); err != nil {
		t.Fatal(err)
	}
	return secret.Data, certificatesIn(secret.Data[corev1.TLSCertKey])[0].NotBefore.Add(clockSlack)
}

func TestTheCAOfRelease020SignsTheNextCertificate(t *testing.T) {
	stored, written := secretOfRelease020(t)
	if next, why := renew(t, stored, written.Add(80*day)); why == "" || !stored.trusts(next, written.Add(80*day)) {
		t.Errorf("got %q, or a certificate from another CA", why)
	}
}
