package kubelet

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/metricsserver/metrics-server/internal/reason"
)

func TestTheConnectionIsKeptAndReplaced(t *testing.T) {
	ca := newAuthority()
	server := serve(t, servingAs(ca, "127.0.0.1"), echoCredentials)
	link := linkTo(t, trusting(ca), server.address())
	expect(t, link, "Bearer secret")
	expect(t, link, "Bearer secret")
	server.CloseClientConnections()
	expect(t, link, "Bearer secret")
	if n := server.connections.Load(); n != 2 {
		t.Errorf("%d connections were made, want 2", n)
	}
}

func TestTheNextAddressIsTriedAndRemembered(t *testing.T) {
	ca := newAuthority()
	silent, closed := must(net.Listen("tcp", "127.0.0.1:0")), must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = silent.Close() })
	impostor := serve(t, servingAs(newAuthority(), "127.0.0.1"), echoCredentials)
	good := serve(t, servingAs(ca, "127.0.0.1"), echoCredentials)
	_ = closed.Close()

	link := linkTo(t, trusting(ca), addressOf(closed), addressOf(silent), impostor.address(), good.address())
	expect(t, link, "Bearer secret")
	link.Close()
	expect(t, link, "Bearer secret")
	if n := impostor.connections.Load(); n != 1 {
		t.Errorf("the address that failed was tried %d times", n)
	}

	link.SetAddresses([]Address{addressOf(closed), impostor.address()})
	if detail, why := get(t, link); why != reason.CertificateNotTrusted {
		t.Errorf("got %s: %s; the certificate is the more telling failure", why, detail)
	}
	link.SetAddresses(nil)
	if _, why := get(t, link); why != reason.NoAddress {
		t.Errorf("got %s", why)
	}
}

func TestAnIPv6Address(t *testing.T) {
	listener, err := net.Listen("tcp", "[::1]:0")
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("this machine has no IPv6 loopback: %v", err)
	}
	ca := newAuthority()
	server := &httptest.Server{Listener: must(listener, err), TLS: servingAs(ca, "::1"), Config: &http.Server{Handler: http.HandlerFunc(echoCredentials)}}
	server.StartTLS()
	t.Cleanup(server.Close)
	expect(t, linkTo(t, trusting(ca), addressOf(listener)), "Bearer secret")
}

func TestBadReplies(t *testing.T) {
	ca, megabyte := newAuthority(), bytes.Repeat([]byte(" "), 1<<20)
	flood := func(w io.Writer) {
		for range 2 * MaxReplyBytes >> 20 {
			_, _ = w.Write(megabyte)
		}
	}
	elsewhere := serve(t, servingAs(ca, "127.0.0.1"), echoCredentials)
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    reason.Reason
	}{
		"401":      {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }, reason.Unauthorized},
		"403":      {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }, reason.Forbidden},
		"redirect": {func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, elsewhere.URL, http.StatusFound) }, reason.KubeletError},
		"500 with a hostile body": {func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, strings.Repeat("\x1b[2J\r\n", 9000), http.StatusInternalServerError)
		}, reason.KubeletError},
		"endless":         {func(w http.ResponseWriter, _ *http.Request) { flood(w) }, reason.ReplyTooLarge},
		"announced large": {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "99999999") }, reason.ReplyTooLarge},
		"large header":    {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X", strings.Repeat("x", 1<<20)) }, reason.ReplyTooLarge},
		"large once inflated": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			flood(must(gzip.NewWriterLevel(w, gzip.BestSpeed)))
		}, reason.ReplyTooLarge},
		"not gzip": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			_, _ = io.WriteString(w, "plain text, after all")
		}, reason.BadReply},
		"cut off": {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9") }, reason.KubeletUnreachable},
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
			link := linkTo(t, trusting(ca), server.address())
			if detail, why := get(t, link); why != c.want || len(detail) > 400 || strings.ContainsAny(detail, "\x1b\r\n") {
				t.Errorf("got %s: %.500q, want %s", why, detail, c.want)
			}
			healed.Store(true)
			expect(t, link, "Bearer secret")
		})
	}
	if elsewhere.connections.Load() != 0 {
		t.Error("the redirect was followed")
	}
}

func TestAReplyThatNeverEndsTimesOut(t *testing.T) {
	ca := newAuthority()
	var dripping atomic.Bool
	link := linkTo(t, trusting(ca), serve(t, servingAs(ca, "127.0.0.1"), func(w http.ResponseWriter, r *http.Request) {
		if dripping.Load() {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	}).address())
	expect(t, link, "")
	dripping.Store(true)
	if detail, why := getWithin(t, link, 200*time.Millisecond); why != reason.KubeletTimeout {
		t.Errorf("got %s: %s", why, detail)
	}
}

func TestAStepOfTheKubeletsClockIsNoticed(t *testing.T) {
	var skew atomic.Int64
	link := linkTo(t, Config{REST: trusting(newAuthority()).REST, PlainHTTP: true}, serve(t, nil, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Date", time.Now().Add(time.Duration(skew.Load())).UTC().Format(http.TimeFormat))
	}).address())
	for i, step := range []struct {
		skew  time.Duration
		moved bool
	}{{time.Hour, false}, {time.Hour, false}, {time.Hour - 20*time.Second, true}, {time.Hour - 20*time.Second, false}, {time.Hour, true}} {
		skew.Store(int64(step.skew))
		if expect(t, link, ""); link.Clock().Moved != step.moved {
			t.Errorf("step %d: want moved to be %t", i, step.moved)
		}
	}
}

func TestIdleConnectionsShareNoBytesAndHoldNoBuffer(t *testing.T) {
	ca := newAuthority()
	client := must(NewClient(trusting(ca)))
	var links sync.WaitGroup
	for _, letter := range []string{"a", "b", "c", "d"} {
		reply, link := strings.Repeat(letter, 300_000), client.Link("node-a")
		link.SetAddresses([]Address{serve(t, servingAs(ca, "node-a"), func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, reply) }).address()})
		links.Go(func() {
			defer link.Close()
			for range 20 {
				if body, why := get(t, link); body != reply {
					t.Errorf("got %.100q [%s]", body, why)
					return
				}
				secured, _ := link.conn.Conn.(*tls.Conn)
				raw, messages := link.conn.records.raw, privateField[bytes.Buffer](secured, "hand")
				if raw == nil || raw.Cap() != 0 || messages == nil || len(secured.ConnectionState().PeerCertificates) > 0 {
					t.Error("the idle connection holds a buffer or a certificate: has crypto/tls changed its fields?")
					return
				}
			}
		})
	}
	links.Wait()
}
