package kubelet

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"k8s.io/client-go/rest"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/test/harness/cluster/pki"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newAuthority() *pki.Authority { return must.Get(pki.NewAuthority("test", pki.ECDSAP256)) }

func trusting(ca *pki.Authority) Config {
	return Config{REST: &rest.Config{BearerToken: "secret", TLSClientConfig: rest.TLSClientConfig{CAData: ca.CertPEM}}}
}

type testServer struct {
	*httptest.Server
	connections atomic.Int32
}

func addressOf(listener net.Listener) Address {
	address := must.Get(net.ResolveTCPAddr("tcp", listener.Addr().String()))
	return Address{Host: address.IP.String(), Port: address.Port}
}

func (s *testServer) address() Address { return addressOf(s.Listener) }

func servingAs(ca *pki.Authority, names ...string) *tls.Config {
	certificate := must.Get(must.Get(ca.Serving("kubelet", names...)).TLS())
	return &tls.Config{
		MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequestClientCert,
	}
}

// serve starts a server on loopback, with plain HTTP if config is nil.
func serve(t *testing.T, config *tls.Config, handler http.HandlerFunc) *testServer {
	t.Helper()
	s := &testServer{Server: httptest.NewUnstartedServer(handler)}
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connections.Add(1)
		}
	}
	s.TLS = config
	if config == nil {
		s.Start()
	} else {
		s.StartTLS()
	}
	t.Cleanup(s.Close)
	return s
}

func echoCredentials(w http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		_, _ = io.WriteString(w, " "+r.TLS.PeerCertificates[0].Subject.CommonName)
	}
}

// testNode is a node as a client is asked about it.
type testNode struct {
	name      string
	client    *Client
	addresses []Address
	last      Response
}

func nodeAt(t *testing.T, config Config, addresses ...Address) *testNode {
	t.Helper()
	node := &testNode{name: "node-a", client: must.Get(NewClient(config)), addresses: addresses}
	t.Cleanup(node.disconnect)
	return node
}

func (n *testNode) disconnect() { n.client.Disconnect(n.name) }

func getWithin(t *testing.T, node *testNode, timeout time.Duration) (string, reason.Reason) {
	t.Helper()
	var body []byte
	var err error
	node.last, err = node.client.Get(t.Context(), Request{
		Node: node.name, Addresses: node.addresses, Path: "/stats", Deadline: time.Now().Add(timeout),
	}, func(response io.Reader) (err error) {
		body, err = io.ReadAll(response)
		return err
	})
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Error(), failure.Reason
	} else if err != nil {
		t.Fatalf("an error without a reason: %v", err)
	}
	return string(body), reason.None
}

func get(t *testing.T, node *testNode) (string, reason.Reason) {
	t.Helper()
	return getWithin(t, node, time.Minute)
}

func expect(t *testing.T, node *testNode, wantBody string) {
	t.Helper()
	if body, why := get(t, node); why != reason.None || body != wantBody {
		t.Fatalf("got %q [%s], want %q", body, why, wantBody)
	}
}

func writeFile(t *testing.T, directory, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(directory, name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
