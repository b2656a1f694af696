package server

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"

	"github.com/metricsserver/metrics-server/test/cluster/pki"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rotatingAuthority is an authority that a test can replace.
type rotatingAuthority struct {
	dynamiccertificates.CAContentProvider
}

func (r *rotatingAuthority) trust(authority *pki.Authority) {
	r.CAContentProvider = must(dynamiccertificates.NewStaticCAContent("test", authority.CertPEM))
}

type proxyRig struct {
	trusted       rotatingAuthority
	names         headerrequest.StaticStringSlice
	library, ours authenticator.Request
}

func newProxyRig(authority *pki.Authority) *proxyRig {
	r := &proxyRig{names: []string{"proxy"}}
	r.trusted.trust(authority)
	config := &authenticatorfactory.RequestHeaderConfig{
		CAContentProvider: &r.trusted, AllowedClientNames: &r.names,
		UsernameHeaders: headerrequest.StaticStringSlice{"X-Remote-User"}, UIDHeaders: headerrequest.StaticStringSlice{"X-Remote-Uid"},
		GroupHeaders: headerrequest.StaticStringSlice{"X-Remote-Group"}, ExtraHeaderPrefixes: headerrequest.StaticStringSlice{"X-Remote-Extra-"},
	}
	library, _, err := authenticatorfactory.DelegatingAuthenticatorConfig{RequestHeaderConfig: config, Anonymous: &apiserver.AnonymousAuthConfig{Enabled: true}}.New()
	r.library = must(library, err)
	r.ours = rememberFrontProxy(config, library)
	return r
}

func connectionOf(authority *pki.Authority, name string) *tls.ConnectionState {
	return &tls.ConnectionState{PeerCertificates: []*x509.Certificate{must(must(authority.Client(name)).TLS()).Leaf}}
}

func proxied(connection *tls.ConnectionState, user string) *http.Request {
	return &http.Request{TLS: connection, Header: http.Header{
		"X-Remote-User": {user}, "X-Remote-Uid": {"7"}, "X-Remote-Group": {"a", "b"}, "X-Remote-Extra-Scope": {"c"},
	}}
}

func TestTheFrontProxyIsJudgedAsTheLibraryWould(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority, other := must(pki.NewAuthority("front", pki.ECDSAP256)), must(pki.NewAuthority("front", pki.ECDSAP256))
		r, proxy := newProxyRig(authority), connectionOf(authority, "proxy")
		check := func(what string, connection *tls.ConnectionState, user string, accepted bool) {
			t.Helper()
			ourRequest, libraryRequest := proxied(connection, user), proxied(connection, user)
			got, ok, err := r.ours.AuthenticateRequest(ourRequest)
			want, wantOK, wantErr := r.library.AuthenticateRequest(libraryRequest)
			if !cmp.Equal(got, want) || ok != wantOK || (err == nil) != (wantErr == nil) || !cmp.Equal(ourRequest.Header, libraryRequest.Header) {
				t.Errorf("%s: got %+v, %v; the library gives %+v, %v", what, got, err, want, wantErr)
			}
			if (ok && got.User.GetName() == user) != accepted {
				t.Errorf("%s: accepted is not %t", what, accepted)
			}
		}
		check("first request", proxy, "ann", true)
		check("another user on that connection", proxy, "bob", true)
		check("no user", proxy, "", false)
		check("no certificate", &tls.ConnectionState{}, "ann", false)
		check("another name", connectionOf(authority, "intruder"), "ann", false)
		check("another authority", connectionOf(other, "proxy"), "ann", false)

		r.names = []string{"successor"}
		check("the name is withdrawn", proxy, "ann", false)
		r.names = nil
		check("any name is allowed", proxy, "ann", true)
		r.trusted.trust(other)
		check("the authority is withdrawn", proxy, "ann", false)

		r.trusted.trust(authority)
		time.Sleep(time.Until(proxy.PeerCertificates[0].NotAfter) - time.Second)
		check("about to expire", proxy, "ann", true)
		time.Sleep(2 * time.Second)
		check("expired", proxy, "ann", false)
	})
}

func BenchmarkFrontProxy(b *testing.B) {
	authority := must(pki.NewAuthority("front", pki.RSA2048))
	r, proxy := newProxyRig(authority), connectionOf(authority, "proxy")
	for name, subject := range map[string]authenticator.Request{"ours": r.ours, "library": r.library} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, ok, err := subject.AuthenticateRequest(proxied(proxy, "ann")); !ok {
					b.Fatal(err)
				}
			}
		})
	}
}
