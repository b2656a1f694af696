package inventory

import (
	"context"
	"net"
	"syscall"
	"time"
)

const (
	// batchInterval is how long watch events may wait to be read together. Waking
	// up for each costs several times as much as decoding it.
	batchInterval = 200 * time.Millisecond
	// A burst of more than maxBatchBytes is followed by no pause.
	maxBatchBytes = 512 << 10
)

// batchingConn pauses each time it has read all that there is.
type batchingConn struct {
	net.Conn
	burst   int
	drained bool
}

func dialBatching(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: 30 * time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &batchingConn{Conn: conn}, nil
}

// wakeAt sets how many bytes must be waiting before the kernel wakes Go's poller,
// which it does for each packet even while nobody reads.
func (c *batchingConn) wakeAt(waiting int) {
	if socket, ok := c.Conn.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			// Where the option is lacking, the poller only wakes more often.
			_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, waiting) })
		}
	}
}

func (c *batchingConn) Read(p []byte) (int, error) {
	if c.drained {
		if c.burst < maxBatchBytes {
			c.wakeAt(maxBatchBytes)
			time.Sleep(batchInterval)
			c.wakeAt(1)
		}
		c.burst = 0
	}
	n, err := c.Conn.Read(p)
	c.burst, c.drained = c.burst+n, n < len(p)
	return n, err
}
