package connections

import (
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"
)

func TestAConnectionWithAFullSocketIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener := bufconn.Listen(1)
		go func() {
			if client, err := listener.Dial(); err == nil {
				time.Sleep(time.Hour + maxStall - time.Second)
				_, _ = io.ReadFull(client, make([]byte, 2))
			}
		}()
		conn, err := NewListener(listener).Accept()
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Hour) // Being idle is no fault.
		if _, err := conn.Write([]byte("abc")); err != nil {
			t.Errorf("a slow client was cut off: %v", err)
		}
		start := time.Now()
		if _, err := conn.Write([]byte("def")); !errors.Is(err, io.ErrClosedPipe) ||
			time.Since(start) != maxStall {
			t.Errorf("got %v after %s", err, time.Since(start))
		}
	})
}

func TestDrainingClosesOnlyEarlierConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := bufconn.Listen(100)
		l := NewListener(inner)
		accept := func() net.Conn {
			go func() { _, _ = inner.Dial() }()
			conn, err := l.Accept()
			if err != nil {
				t.Fatal(err)
			}
			return conn
		}
		isOpen := func(conn net.Conn) bool {
			synctest.Wait()
			_, err := conn.Write([]byte("x"))
			return err == nil
		}
		earlier := accept()
		l.Drain()
		later := accept()
		time.Sleep(drainTime - 1)
		if !isOpen(earlier) {
			t.Error("a request that was under way got no time to end")
		}
		time.Sleep(time.Nanosecond)
		if isOpen(earlier) || !isOpen(later) {
			t.Errorf("the earlier one is open: %t; the later one: %t", isOpen(earlier), isOpen(later))
		}
	})
}
