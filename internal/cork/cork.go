// Package cork lets a handler have a small response sent in one piece.
//
// Go's HTTP/2 server sends the header, the body and the end of a stream with a
// system call each, and each wakes the client.
package cork

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// MaxResponse is the largest response worth holding. It fits the flow control
	// window with which HTTP/2 begins.
	MaxResponse = 48 << 10
	maxHeld     = 64 << 10
	// maxDelay matters only if no write follows a hold, as when the client resets
	// the stream, or if a hold lasts, as when its window is full.
	maxDelay = 10 * time.Millisecond
)

// Listener returns a listener on whose connections Hold works. It goes beneath TLS.
func Listener(inner net.Listener) net.Listener { return &listener{Listener: inner} }

type listener struct {
	net.Listener
	buffers sync.Pool
}

func (l *listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &conn{Conn: accepted, buffers: &l.buffers}, nil
}

// Hold calls write, and keeps what is written to the request's connection
// meanwhile for the next write after it, which the end of the response brings.
func Hold(request context.Context, write func()) {
	if address, ok := request.Value(http.LocalAddrContextKey).(localAddress); ok {
		address.conn.holds.Add(1)
		defer address.conn.holds.Add(-1)
	}
	write()
}

// localAddress leads from a request to its connection, which net/http gives a
// handler in no other way.
type localAddress struct {
	net.Addr
	conn *conn
}

type conn struct {
	net.Conn
	buffers *sync.Pool
	holds   atomic.Int32

	mu sync.Mutex
	// held is nil unless bytes are waiting; then timed is set.
	held  *buffer
	timed bool
	// err is that of a failed write, which leaves a gap in the stream.
	err error
}

type buffer struct {
	length int
	bytes  [maxHeld]byte
}

func (c *conn) LocalAddr() net.Addr { return localAddress{c.Conn.LocalAddr(), c} }

func (c *conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	holding := c.holds.Load() > 0
	if c.err == nil && (holding || c.held != nil) && c.keep(p) {
		if !holding {
			c.flush()
		}
	} else if c.flush(); c.err == nil {
		return c.Conn.Write(p)
	}
	if c.err != nil {
		return 0, c.err
	}
	return len(p), nil
}

// keep adds p to what is held, if it fits.
func (c *conn) keep(p []byte) bool {
	if c.held == nil {
		if c.held, _ = c.buffers.Get().(*buffer); c.held == nil {
			c.held = new(buffer)
		}
	}
	if c.held.length+len(p) > maxHeld {
		return false
	}
	c.held.length += copy(c.held.bytes[c.held.length:], p)
	// Setting a timer can wake a thread, so one that runs is left to run.
	if !c.timed {
		c.timed = true
		time.AfterFunc(maxDelay, c.flushLate)
	}
	return true
}

func (c *conn) flushLate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timed = false
	c.flush()
}

func (c *conn) flush() {
	if c.held != nil {
		_, c.err = c.Conn.Write(c.held.bytes[:c.held.length])
		c.held.length = 0
		c.buffers.Put(c.held)
		c.held = nil
	}
}
