package kubelet

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

func TestTheConnectionIsKeptAndReplaced(t *testing.T) {
	ca := newAuthority()
	server := serve(t, servingAs(ca, "127.0.0.1"), echoCredentials)
	node := nodeAt(t, trusting(ca), server.address())
	expect(t, node, "Bearer secret")
	expect(t, node, "Bearer secret")
	server.CloseClientConnections()
	expect(t, node, "Bearer secret")
	if n := server.connections.Load(); n != 2 {
		t.Errorf("%d connections were made, want 2", n)
	}
}

func TestTheNextAddressIsTried(t *testing.T) {
	ca := newAuthority()
	silent, closed := must.Get(net.Listen("tcp", "127.0.0.1:0")), must.Get(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = silent.Close() })
	impostor := serve(t, servingAs(newAuthority(), "127.0.0.1"), echoCredentials)
	good := serve(t, servingAs(ca, "127.0.0.1"), echoCredentials)
	_ = closed.Close()

	node := nodeAt(t, trusting(ca), addressOf(closed), addressOf(silent), impostor.address(), good.address())
	expect(t, node, "Bearer secret")
	if node.last.Address != good.address() {
		t.Errorf("the response names %s", node.last.Address)
	}

	node.addresses = []Address{addressOf(closed), impostor.address()}
	if detail, why := get(t, node); why != reason.CertificateNotTrusted {
		t.Errorf("got %s: %s; the certificate is the more useful failure", why, detail)
	}
	node.addresses = nil
	if _, why := get(t, node); why != reason.NoAddress {
		t.Errorf("got %s", why)
	}
}

func TestAnIPv6Address(t *testing.T) {
	listener, err := net.Listen("tcp", "[::1]:0")
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("this machine has no IPv6 loopback: %v", err)
	}
	ca := newAuthority()
	server := &httptest.Server{
		Listener: must.Get(listener, err), TLS: servingAs(ca, "::1"),
		Config: &http.Server{Handler: http.HandlerFunc(echoCredentials)},
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	expect(t, nodeAt(t, trusting(ca), addressOf(listener)), "Bearer secret")
}

func TestBadResponses(t *testing.T) {
	ca, megabyte := newAuthority(), bytes.Repeat([]byte(" "), 1<<20)
	flood := func(w io.Writer) {
		for range 2 * maxResponseBytes >> 20 {
			_, _ = w.Write(megabyte)
		}
	}
	elsewhere := serve(t, servingAs(ca, "127.0.0.1"), echoCredentials)
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    reason.Reason
	}{
		"status 401": {
			handler: func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) },
			want:    reason.Unauthorized,
		},
		"status 403": {
			handler: func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) },
			want:    reason.Forbidden,
		},
		"a redirect": {
			handler: func(w http.ResponseWriter, r *http.Request) {
				http.Redirect(w, r, elsewhere.URL, http.StatusFound)
			},
			want: reason.KubeletError,
		},
		"status 500 with control characters in a long body": {
			handler: func(w http.ResponseWriter, _ *http.Request) {
				http.Error(w, strings.Repeat("\x1b[2J\r\n", 9000), http.StatusInternalServerError)
			},
			want: reason.KubeletError,
		},
		"a body over the limit": {
			handler: func(w http.ResponseWriter, _ *http.Request) { flood(w) },
			want:    reason.ReplyTooLarge,
		},
		"a Content-Length over the limit": {
			handler: func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "99999999") },
			want:    reason.ReplyTooLarge,
		},
		"a header over the limit": {
			handler: func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X", strings.Repeat("x", 1<<20)) },
			want:    reason.ReplyTooLarge,
		},
		"a body over the limit after decompression": {
			handler: func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Encoding", "gzip")
				flood(must.Get(gzip.NewWriterLevel(w, gzip.BestSpeed)))
			},
			want: reason.ReplyTooLarge,
		},
		"a body that is wrongly marked as gzip": {
			handler: func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Encoding", "gzip")
				_, _ = io.WriteString(w, "plain text, after all")
			},
			want: reason.BadReply,
		},
		"a response that is not HTTP": {
			handler: func(w http.ResponseWriter, _ *http.Request) {
				conn, _, _ := http.NewResponseController(w).Hijack()
				_, _ = io.WriteString(conn, "SSH-2.0\r\n"+strings.Repeat("x", 100))
				_ = conn.Close()
			},
			want: reason.BadReply,
		},
		"a body that is cut off": {
			handler: func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9") },
			want:    reason.KubeletUnreachable,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var healed atomic.Bool
			server := serve(t, servingAs(ca, "127.0.0.1"), func(w http.ResponseWriter, r *http.Request) {
				if healed.Load() {
					echoCredentials(w, r)
				} else {
					c.handler(w, r)
				}
			})
			node := nodeAt(t, trusting(ca), server.address())
			if detail, why := get(t, node); why != c.want || len(detail) > 400 ||
				strings.ContainsAny(detail, "\x1b\r\n") {
				t.Errorf("got %s: %.500q, want %s", why, detail, c.want)
			}
			healed.Store(true)
			expect(t, node, "Bearer secret")
		})
	}
	if elsewhere.connections.Load() != 0 {
		t.Error("the redirect was followed")
	}
}

func TestAResponseThatNeverEndsTimesOut(t *testing.T) {
	ca := newAuthority()
	var dripping atomic.Bool
	node := nodeAt(t, trusting(ca), serve(t, servingAs(ca, "127.0.0.1"), func(w http.ResponseWriter, r *http.Request) {
		if dripping.Load() {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	}).address())
	expect(t, node, "")
	dripping.Store(true)
	if detail, why := getWithin(t, node, 200*time.Millisecond); why != reason.KubeletTimeout {
		t.Errorf("got %s: %s", why, detail)
	}
}

func TestTheResponseGivesTheKubeletsDate(t *testing.T) {
	date := time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC)
	node := nodeAt(t, Config{REST: &rest.Config{}, PlainHTTP: true},
		serve(t, nil, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", date.Format(http.TimeFormat))
			_, _ = io.WriteString(w, "seven b")
		}).address())
	expect(t, node, "seven b")
	if !node.last.Date.Equal(date) || node.last.Received < node.last.Sent ||
		node.last.WireBytes != 7 {
		t.Errorf("got %+v", node.last)
	}
}

func TestInterimResponsesArePassedOver(t *testing.T) {
	ca := newAuthority()
	var interim atomic.Int32
	server := serve(t, servingAs(ca, "node-a"), func(w http.ResponseWriter, r *http.Request) {
		for range interim.Load() {
			w.WriteHeader(http.StatusEarlyHints)
		}
		echoCredentials(w, r)
	})
	node := nodeAt(t, trusting(ca), server.address())
	interim.Store(3)
	expect(t, node, "Bearer secret")
	interim.Store(10_000)
	if detail, why := get(t, node); why != reason.ReplyTooLarge || server.connections.Load() != 1 {
		t.Errorf("without end, got %s on connection %d: %s", why, server.connections.Load(), detail)
	}
}

func TestA408OnAKeptConnectionIsNoFailure(t *testing.T) {
	ca := newAuthority()
	var refusals atomic.Int32
	node := nodeAt(t, trusting(ca), serve(t, servingAs(ca, "node-a"), func(w http.ResponseWriter, r *http.Request) {
		if refusals.Add(-1) >= 0 {
			w.WriteHeader(http.StatusRequestTimeout)
		}
		echoCredentials(w, r)
	}).address())
	expect(t, node, "Bearer secret")
	refusals.Store(1)
	expect(t, node, "Bearer secret")
	refusals.Store(2)
	if detail, why := get(t, node); why != reason.KubeletError {
		t.Errorf("on a new connection too, got %s: %s", why, detail)
	}
}

func TestAPanicWhileConnectingIsAnError(t *testing.T) {
	node := nodeAt(t, Config{
		REST: &rest.Config{Dial: func(context.Context, string, string) (net.Conn, error) { panic("a bug") }},
	}, Address{Host: "127.0.0.1"})
	if detail, why := get(t, node); why != reason.InternalError || !strings.Contains(detail, "a bug") {
		t.Errorf("got %s: %s", why, detail)
	}
}

func TestConcurrentRequestsShareNoBytes(t *testing.T) {
	ca := newAuthority()
	client := must.Get(NewClient(trusting(ca)))
	var requests sync.WaitGroup
	for _, letter := range []string{"a", "b", "c", "d"} {
		want := strings.Repeat(letter, 300_000)
		server := serve(t, servingAs(ca, letter),
			func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, want) })
		node := &testNode{name: letter, client: client, addresses: []Address{server.address()}}
		requests.Go(func() {
			defer node.disconnect()
			for range 20 {
				if body, why := get(t, node); body != want {
					t.Errorf("got %.100q [%s]", body, why)
					return
				}
			}
		})
	}
	requests.Wait()
}

func TestANodeDoesNotInheritAConnectionToItsAddress(t *testing.T) {
	ca := newAuthority()
	first := nodeAt(t, trusting(ca), serve(t, servingAs(ca, "node-a"), echoCredentials).address())
	expect(t, first, "Bearer secret")
	if detail, why := get(t, &testNode{
		name: "node-b", client: first.client, addresses: first.addresses,
	}); why != reason.CertificateNotTrusted {
		t.Errorf("got %s: %s", why, detail)
	}
}

func TestThePreferredAddressesErrorComesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := must.Get(NewClient(Config{REST: &rest.Config{
			Dial: func(ctx context.Context, _, address string) (net.Conn, error) {
				if address == "127.0.0.1:10250" {
					<-ctx.Done()
					return nil, errors.New("the port is blocked")
				}
				return nil, errors.New("no such host")
			},
		}}))
		request := Request{
			Node: "n", Deadline: time.Now().Add(10 * time.Second),
			Addresses: []Address{{Host: "127.0.0.1", Port: 10250}, {Host: "localhost", Port: 10250}},
		}
		_, err := client.Get(t.Context(), request, nil)
		if err == nil || !strings.HasPrefix(err.Error(), "connecting to 127.0.0.1:10250") ||
			!strings.Contains(err.Error(), "no such host") {
			t.Errorf("got %v", err)
		}
	})
}
