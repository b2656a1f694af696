package kubelet

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
)

// chopped gives its bytes in pieces of any size.
type chopped struct {
	net.Conn
	source io.Reader
	random *rand.Rand
}

func (c chopped) Read(p []byte) (int, error) {
	return c.source.Read(p[:min(len(p), 1+c.random.IntN(60))])
}

func TestReadsKeepEveryByteAndStopAtEachRecord(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var sent, got []byte
		var ends []int
		for range 20 {
			length := random.IntN(40)
			sent = binary.BigEndian.AppendUint16(append(sent, 23, 3, 3), uint16(length))
			for range length {
				sent = append(sent, byte(random.Uint32()))
			}
			ends = append(ends, len(sent))
		}
		conn := &recordConn{Conn: chopped{source: bytes.NewReader(sent), random: random}}
		for {
			buffer := make([]byte, 1+random.IntN(80))
			n, err := conn.Read(buffer)
			if slices.ContainsFunc(ends, func(end int) bool { return len(got) < end && end < len(got)+n }) {
				t.Fatalf("seed %d: a read of %d bytes at %d passed the end of a record", seed, n, len(got))
			}
			if got = append(got, buffer[:n]...); err != nil {
				break
			}
		}
		if !bytes.Equal(got, sent) {
			t.Fatalf("seed %d: got %v, want %v", seed, got, sent)
		}
	}
}
