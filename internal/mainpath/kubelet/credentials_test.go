package kubelet

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/test/harness/cluster/pki"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

func TestWhichCertificatesAreAccepted(t *testing.T) {
	ca, stranger := newAuthority(), newAuthority()
	for name, c := range map[string]struct {
		// The client trusts ca, and asks for node-a at 127.0.0.1.
		signedBy  *pki.Authority
		issuedFor string
		configure func(*Config)
		want      reason.Reason
	}{
		"a certificate for the address":  {signedBy: ca, issuedFor: "127.0.0.1"},
		"a certificate for the node":     {signedBy: ca, issuedFor: "node-a"},
		"a certificate for another node": {signedBy: ca, issuedFor: "node-b", want: reason.CertificateNotTrusted},
		"a certificate from another CA":  {signedBy: stranger, issuedFor: "node-a", want: reason.CertificateNotTrusted},
		"any certificate, with InsecureTLS": {
			signedBy: stranger, issuedFor: "other",
			configure: func(c *Config) { c.InsecureTLS = true },
		},
		"the kubeconfig's insecure flag does not apply to kubelets": {
			signedBy: stranger, issuedFor: "node-a",
			configure: func(c *Config) { c.REST.Insecure, c.REST.CAData = true, nil },
			want:      reason.CertificateNotTrusted,
		},
		"the kubeconfig's server name does not apply to kubelets": {
			signedBy: ca, issuedFor: "kubernetes",
			configure: func(c *Config) { c.REST.ServerName = "kubernetes" },
			want:      reason.CertificateNotTrusted,
		},
		"the server's own certificate, even with InsecureTLS": {
			signedBy: stranger, issuedFor: "localhost",
			configure: func(c *Config) {
				c.InsecureTLS = true
				c.IsSelf = func(int, []byte) bool { return true }
			},
			want: reason.ReachedSelf,
		},
	} {
		t.Run(name, func(t *testing.T) {
			config := trusting(ca)
			if c.configure != nil {
				c.configure(&config)
			}
			server := serve(t, servingAs(c.signedBy, c.issuedFor), func(http.ResponseWriter, *http.Request) {
				if c.want != reason.None {
					t.Error("credentials were sent")
				}
			})
			detail, why := get(t, nodeAt(t, config, server.address()))
			if why != c.want {
				t.Errorf("got %s: %s; want %s", why, detail, c.want)
			}
		})
	}
}

func TestPlainHTTPCarriesNoCredentials(t *testing.T) {
	config := trusting(newAuthority())
	config.PlainHTTP = true
	expect(t, nodeAt(t, config, serve(t, nil, echoCredentials).address()), "")
}

func awaitBody(t *testing.T, node *testNode, wantBody string) {
	t.Helper()
	must.Eventually(t, func(context.Context) error {
		if body, _ := get(t, node); body != wantBody {
			return fmt.Errorf("got %q, want %q", body, wantBody)
		}
		return nil
	})
}

func TestRotatedFilesArePickedUp(t *testing.T) {
	directory, first, second := t.TempDir(), newAuthority(), newAuthority()
	var token atomic.Value
	rotate := func(generation string, authority []byte) Config {
		pair := must.Get(first.Client(generation))
		token.Store("Bearer " + generation)
		return Config{
			REST:     &rest.Config{BearerTokenFile: writeFile(t, directory, "token", []byte(generation+"\n"))},
			CAFile:   writeFile(t, directory, "ca", authority),
			CertFile: writeFile(t, directory, "crt", pair.CertPEM),
			KeyFile:  writeFile(t, directory, "key", pair.KeyPEM),
		}
	}
	handler := func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != token.Load() {
			w.WriteHeader(http.StatusUnauthorized)
		}
		echoCredentials(w, r)
	}
	node := nodeAt(t, rotate("one", first.CertPEM), serve(t, servingAs(first, "node-a"), handler).address())
	expect(t, node, "Bearer one one")

	rotate("two", first.CertPEM)
	awaitBody(t, node, "Bearer two two")

	rotate("three", append([]byte("\uFEFF"), second.CertPEM...))
	node.addresses = []Address{serve(t, servingAs(second, "node-a"), handler).address()}
	awaitBody(t, node, "Bearer three three")

	writeFile(t, directory, "ca", []byte("half writ"))
	node.client.trust.readAt = time.Time{}
	node.disconnect()
	expect(t, node, "Bearer three three")
}

func TestUnusableFilesAreNamed(t *testing.T) {
	junk, empty := writeFile(t, t.TempDir(), "junk", []byte("junk")), writeFile(t, t.TempDir(), "empty", nil)
	for _, config := range []Config{
		{CAFile: junk}, {CAFile: empty}, {CAFile: junk + ".missing"}, {CertFile: junk, KeyFile: junk},
	} {
		config.REST = &rest.Config{}
		if _, err := NewClient(config); err == nil || !strings.Contains(err.Error(), config.CAFile+config.CertFile) {
			t.Errorf("%+v: got %v", config, err)
		}
	}
}

func TestAnExecPluginSuppliesTheToken(t *testing.T) {
	const version = "client.authentication.k8s.io/v1"
	ca := newAuthority()
	config := trusting(ca)
	config.REST.BearerToken, config.REST.ExecProvider = "", &clientcmdapi.ExecConfig{
		APIVersion: version, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		Command: "echo",
		Args:    []string{`{"apiVersion":"` + version + `","kind":"ExecCredential","status":{"token":"plugin"}}`},
	}
	expect(t, nodeAt(t, config, serve(t, servingAs(ca, "node-a"), echoCredentials).address()), "Bearer plugin")

	// A plugin that fails is no fault of the kubelet's.
	config.REST.ExecProvider = &clientcmdapi.ExecConfig{
		APIVersion: version, InteractiveMode: clientcmdapi.NeverExecInteractiveMode, Command: "false",
	}
	if _, why := get(t,
		nodeAt(t, config, serve(t, servingAs(ca, "node-a"), echoCredentials).address())); why != reason.NoCredentials {
		t.Errorf("got %s", why)
	}
}

func TestAProxyIsUsed(t *testing.T) {
	ca := newAuthority()
	server := serve(t, servingAs(ca, "node-a"), echoCredentials)
	proxy := serve(t, nil, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != "only-the-proxy-knows.invalid:10250" ||
			r.Header.Get("Proxy-Authorization") != "Basic dTpw" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		far := must.Get(net.Dial("tcp", server.address().String()))
		near, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(near, far); _ = near.Close() }()
		_, _ = io.Copy(far, near)
		_ = far.Close()
	})
	config, address := trusting(ca), Address{Host: "only-the-proxy-knows.invalid", Port: 10250}
	config.REST.Proxy = http.ProxyURL(
		&url.URL{Scheme: "http", Host: proxy.address().String(), User: url.UserPassword("u", "p")})
	expect(t, nodeAt(t, config, address), "Bearer secret")

	config.REST.Proxy = http.ProxyURL(must.Get(url.Parse(proxy.URL)))
	if detail, why := get(t, nodeAt(t, config, address)); why != reason.KubeletUnreachable ||
		!strings.Contains(detail, "Proxy Authentication Required") {
		t.Errorf("got %s: %s", why, detail)
	}
}
