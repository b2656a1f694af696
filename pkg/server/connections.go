package server

import (
	"context"
	"net"
	"sync"
	"time"
)

const (
	// maxBlockedWrite is how long a client may leave its socket full.
	maxBlockedWrite = 15 * time.Second
	// drainTime is left to the requests that are under way when a replica withdraws.
	drainTime = 3 * time.Second
)

// listener closes the connections that HTTP cannot. It is safe for concurrent use.
type listener struct {
	net.Listener

	mu sync.Mutex
	// generation ends, by dismiss, the connections that were accepted during it.
	generation context.Context
	dismiss    context.CancelFunc
}

func newListener(inner net.Listener) *listener {
	l := &listener{Listener: inner}
	l.generation, l.dismiss = context.WithCancel(context.Background())
	return l
}

// drain closes the present connections after drainTime. An idle one, or one that carries a watch,
// gets no response that could ask its client to leave.
func (l *listener) drain() {
	l.mu.Lock()
	defer l.mu.Unlock()
	time.AfterFunc(drainTime, l.dismiss)
	l.generation, l.dismiss = context.WithCancel(context.Background())
}

func (l *listener) Accept() (net.Conn, error) {
	inner, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	cut := func() { _ = inner.Close() }
	stalled := time.AfterFunc(maxBlockedWrite, cut)
	stalled.Stop()
	l.mu.Lock()
	defer l.mu.Unlock()
	return &connection{inner, stalled, context.AfterFunc(l.generation, cut)}, nil
}

// connection is closed if its client stops reading. Package api ends a stalled response, but HTTP/2
// cannot even reset a stream through a full socket.
type connection struct {
	net.Conn
	// stalled is a timer, since the write deadline belongs to net/http. TLS writes one record at a time.
	stalled *time.Timer
	forget  func() bool
}

func (c *connection) Write(p []byte) (int, error) {
	c.stalled.Reset(maxBlockedWrite)
	defer c.stalled.Stop()
	return c.Conn.Write(p)
}

func (c *connection) Close() error {
	c.forget()
	return c.Conn.Close()
}
