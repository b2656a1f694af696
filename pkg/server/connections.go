package server

import (
	"net"
	"net/http"
	"time"
)

// maxBlockedWrite is how long a client may leave its socket full.
const maxBlockedWrite = 15 * time.Second

// stallListener closes connections whose client has stopped reading. Package api ends
// a stalled response, but HTTP/2 cannot even reset a stream through a full socket.
type stallListener struct{ net.Listener }

func (l stallListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	alarm := time.AfterFunc(maxBlockedWrite, func() { _ = conn.Close() })
	alarm.Stop()
	return stallConn{conn, alarm}, nil
}

// stallConn uses a timer, since the write deadline belongs to net/http. TLS writes one record at a time.
type stallConn struct {
	net.Conn
	alarm *time.Timer
}

func (c stallConn) Write(p []byte) (int, error) {
	c.alarm.Reset(maxBlockedWrite)
	defer c.alarm.Stop()
	return c.Conn.Write(p)
}

// shedConnections closes each connection after its next response, once the server is
// stopping. kube-apiserver would otherwise keep its connection through the whole
// shutdown delay, and a request at the very end of that would be refused.
func shedConnections(stopping <-chan struct{}, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		select {
		case <-stopping:
			w.Header().Set("Connection", "close")
		default:
		}
		next.ServeHTTP(w, request)
	})
}
