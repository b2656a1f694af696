package kubelet

import (
	"bytes"
	"crypto/x509"
	"os"
	"slices"
	"testing"
	"time"

	"k8s.io/client-go/transport"

	"github.com/metricsserver/metrics-server/test/harness/must"
)

func poolOf(pems ...[]byte) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, ca := range pems {
		pool.AppendCertsFromPEM(ca)
	}
	return pool
}

func TestJoinedCAFilesGiveBothCAs(t *testing.T) {
	first, second, mark := newAuthority().CertPEM, newAuthority().CertPEM, []byte("\uFEFF")
	windows := func(pem []byte) []byte {
		return slices.Concat(mark, bytes.ReplaceAll(pem, []byte("\n"), []byte("\r\n")))
	}
	for name, bundle := range map[string][]byte{
		"byte order marks": slices.Concat(mark, first, mark, second),
		"from Windows":     slices.Concat(windows(first), windows(second)),
		"no last newline":  slices.Concat(bytes.TrimSpace(first), mark, bytes.TrimSpace(second)),
		"comments":         slices.Concat([]byte("# one\n"), first, []byte("\n# two\n"), second, []byte("# end")),
		"a damaged third":  slices.Concat(first, first[:100], []byte("\n"), second),
	} {
		for _, config := range []transport.TLSConfig{
			{CAData: bundle}, {CAFile: writeFile(t, t.TempDir(), "ca", bundle)},
		} {
			if trust, err := newTrust(config); err != nil || !trust.current().roots.Equal(poolOf(first, second)) {
				t.Errorf("%s: a CA is missing (%v)", name, err)
			}
		}
	}
}

func TestAHalfWrittenCAFileDropsNoCA(t *testing.T) {
	first, second, dir := newAuthority().CertPEM, newAuthority().CertPEM, t.TempDir()
	whole := slices.Concat(first, second)
	path := writeFile(t, dir, "ca", whole)
	trust := must.Get(newTrust(transport.TLSConfig{CAFile: path}))
	trustedAfter := func(content []byte, age time.Duration) *x509.CertPool {
		writeFile(t, dir, "ca", content)
		if err := os.Chtimes(path, time.Time{}, time.Now().Add(-age)); err != nil {
			t.Fatal(err)
		}
		trust.readAt = time.Time{}
		return trust.current().roots
	}
	for length := range len(whole) {
		age := time.Hour // as when the writer has died
		if betweenTheTwo := len(bytes.TrimSpace(whole[:length])) == len(first)-1; betweenTheTwo {
			age = 0
		}
		if !trustedAfter(whole[:length], age).Equal(poolOf(first, second)) {
			t.Fatalf("with %d of %d bytes, a CA was dropped", length, len(whole))
		}
	}
	if !trustedAfter(first, settleTime).Equal(poolOf(first)) {
		t.Error("a CA that was removed on purpose is still trusted")
	}
}
