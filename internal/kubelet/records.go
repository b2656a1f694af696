package kubelet

import (
	"encoding/binary"
	"io"
	"net"
)

// recordHeaderSize is a TLS record's type, version and two bytes of length.
const recordHeaderSize = 5

// recordConn ends each Read at the end of a TLS record. crypto/tls grows its buffer
// to fit what one Read returns and never shrinks it, which at thousands of idle
// connections is half of the server's memory. No byte is changed or dropped.
type recordConn struct {
	net.Conn
	// header[given:filled] has been read from the socket, and not yet passed on.
	header        [recordHeaderSize]byte
	given, filled int
	// left is what the socket still holds of the present record.
	left int
}

func (c *recordConn) Read(p []byte) (int, error) {
	if c.left == 0 && c.given == 0 {
		n, err := io.ReadFull(c.Conn, c.header[c.filled:])
		if c.filled += n; err != nil {
			return 0, err
		}
	}
	if c.left == 0 {
		n := copy(p, c.header[c.given:])
		if c.given += n; c.given == recordHeaderSize {
			c.given, c.filled, c.left = 0, 0, int(binary.BigEndian.Uint16(c.header[3:]))
		}
		return n, nil
	}
	// The next header is fetched with this record, to spare a system call.
	n, err := c.Conn.Read(p[:min(len(p), c.left+recordHeaderSize)])
	if n > c.left {
		n, c.filled = c.left, copy(c.header[:], p[c.left:n])
	}
	c.left -= n
	return n, err
}
