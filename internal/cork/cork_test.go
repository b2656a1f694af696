package cork

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// socket notes each write that reaches it.
type socket struct {
	net.Conn
	mu     sync.Mutex
	writes []string
	err    error
}

func (s *socket) LocalAddr() net.Addr { return &net.TCPAddr{} }

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes = append(s.writes, string(p))
	return len(p), s.err
}

func (s *socket) expect(t *testing.T, want ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.writes, want) {
		t.Errorf("got the writes %.20q, want %.20q", s.writes, want)
	}
}

// holding writes texts during one hold.
func holding(c *conn, texts ...string) {
	Hold(context.WithValue(context.Background(), http.LocalAddrContextKey, c.LocalAddr()), func() {
		for _, text := range texts {
			_, _ = io.WriteString(c, text)
		}
	})
}

func TestWhatIsHeldGoesWithTheNextWrite(t *testing.T) {
	large := strings.Repeat("x", maxHeld)
	for name, c := range map[string]struct{ held, want []string }{
		"nothing":  {nil, []string{"end", "next"}},
		"small":    {[]string{"head ", "body "}, []string{"head body end", "next"}},
		"too much": {[]string{"head", large, "rest "}, []string{"head", large, "rest end", "next"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &socket{}
				corked := &conn{Conn: s, buffers: &sync.Pool{}}
				holding(corked, c.held...)
				_, _ = io.WriteString(corked, "end")
				_, _ = io.WriteString(corked, "next")
				s.expect(t, c.want...)
			})
		})
	}
}

func TestNothingIsHeldForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &socket{}
		corked := &conn{Conn: s, buffers: &sync.Pool{}}
		for _, text := range []string{"one", "two"} {
			holding(corked, text)
			time.Sleep(maxDelay)
			synctest.Wait()
		}
		s.expect(t, "one", "two")
	})
}

func TestNothingFollowsAFailedWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &socket{err: io.ErrShortWrite}
		corked := &conn{Conn: s, buffers: &sync.Pool{}}
		holding(corked, "lost")
		time.Sleep(maxDelay)
		synctest.Wait()
		if _, err := io.WriteString(corked, "next"); !errors.Is(err, s.err) {
			t.Errorf("got %v", err)
		}
		s.expect(t, "lost")
	})
}

func TestResponsesThatShareAConnectionArriveWhole(t *testing.T) {
	for _, http2 := range []bool{true, false} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, found := r.Context().Value(http.LocalAddrContextKey).(localAddress); !found {
				t.Error("the request does not lead to its connection")
			}
			Hold(r.Context(), func() { _, _ = io.WriteString(w, strings.Repeat(r.URL.Path, 2000)) })
		}))
		server.Listener, server.EnableHTTP2, server.TLS = Listener(server.Listener), http2, &tls.Config{MinVersion: tls.VersionTLS12}
		server.StartTLS()
		var clients sync.WaitGroup
		for length := range 40 {
			clients.Go(func() {
				path := "/" + strings.Repeat("a", length)
				request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+path, nil)
				response, err := server.Client().Do(request)
				if err != nil {
					t.Error(err)
					return
				}
				defer func() { _ = response.Body.Close() }()
				if body, err := io.ReadAll(response.Body); err != nil || string(body) != strings.Repeat(path, 2000) {
					t.Errorf("%s over %s: got %d bytes, %v", path, response.Proto, len(body), err)
				}
			})
		}
		clients.Wait()
		server.Close()
	}
}

type countingListener struct {
	net.Listener
	writes *atomic.Int32
}

type countingConn struct {
	net.Conn
	writes *atomic.Int32
}

func (l countingListener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	return countingConn{accepted, l.writes}, err
}

func (c countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestAnHTTP2ResponseCanTakeOneWrite(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		Hold(r.Context(), func() { _, _ = w.Write(make([]byte, 8<<10)) })
	}))
	var writes atomic.Int32
	server.Listener, server.EnableHTTP2 = Listener(countingListener{server.Listener, &writes}), true
	server.StartTLS()
	defer server.Close()
	// The handshake, and a hold that outlasts maxDelay, add writes to some.
	for range 100 {
		writes.Store(0)
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
		response, err := server.Client().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, response.Body)
		if _ = response.Body.Close(); writes.Load() == 1 {
			return
		}
	}
	t.Errorf("the last took %d", writes.Load())
}
