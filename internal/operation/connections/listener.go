package connections

import (
	"context"
	"net"
	"sync"
	"time"
)

// drainTime is how long requests in progress get to finish when a replica withdraws.
const drainTime = 3 * time.Second

// Listener closes connections that are stalled or drained. It is safe for concurrent use.
type Listener struct {
	net.Listener

	mu sync.Mutex
	// generation is shared by the connections accepted since the last Drain. closeGeneration closes them all.
	generation      context.Context
	closeGeneration context.CancelFunc
}

// NewListener wraps a listener.
func NewListener(inner net.Listener) *Listener {
	l := &Listener{Listener: inner}
	l.generation, l.closeGeneration = context.WithCancel(context.Background())
	return l
}

// Drain closes the connections that exist now, after drainTime. The header "Connection: close" is not enough: an idle
// connection, or one with a watch, gets no new response that could carry it.
func (l *Listener) Drain() {
	l.mu.Lock()
	defer l.mu.Unlock()
	time.AfterFunc(drainTime, l.closeGeneration)
	l.generation, l.closeGeneration = context.WithCancel(context.Background())
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	inner, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	disconnect := func() { _ = inner.Close() }
	l.mu.Lock()
	defer l.mu.Unlock()
	cancelDrain := context.AfterFunc(l.generation, disconnect)
	return &connection{Conn: inner, stall: stallDetector{disconnect: disconnect}, cancelDrain: cancelDrain}, nil
}

// connection is closed if a write stalls. Each write is small, because TLS writes one record at a time.
type connection struct {
	net.Conn
	stall       stallDetector
	cancelDrain func() bool
}

func (c *connection) Write(p []byte) (int, error) {
	c.stall.beginWrite()
	defer c.stall.endWrite()
	return c.Conn.Write(p)
}

func (c *connection) Close() error {
	c.cancelDrain()
	return c.Conn.Close()
}
