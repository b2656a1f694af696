package kubelet

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"reflect"
	"sync"
)

// recordBufferSize holds the largest TLS record and the start of the next.
const recordBufferSize = 40 << 10

// recordBuffer lends a tls.Conn its read buffer for the length of a request.
//
// crypto/tls keeps about 48 KiB for every connection that has read a large reply,
// and has no call to release it. At 5,000 idle connections that is more than all
// the rest of the server, so this reaches into two private fields. If a Go release
// changes them, the zero value results, which does nothing, and a test fails.
//
// Nothing else may use the connection during lend or reclaim.
type recordBuffer struct {
	// raw holds records not yet decrypted; plain reads from the memory of raw.
	raw   *bytes.Buffer
	plain *bytes.Reader
	lent  *[recordBufferSize]byte
}

func recordBufferOf(conn *tls.Conn) recordBuffer {
	raw, plain := privateField[bytes.Buffer](conn, "rawInput"), privateField[bytes.Reader](conn, "input")
	if raw == nil || plain == nil {
		return recordBuffer{}
	}
	return recordBuffer{raw: raw, plain: plain}
}

// forgetHandshake drops what crypto/tls keeps of a verified handshake, 7 KiB in
// many small objects, and needs again only to resume or renegotiate. We do neither.
func forgetHandshake(conn *tls.Conn) {
	if chain := privateField[[]*x509.Certificate](conn, "peerCertificates"); chain != nil {
		*chain = nil
	}
	if messages := privateField[bytes.Buffer](conn, "hand"); messages != nil && messages.Len() == 0 {
		*messages = bytes.Buffer{}
	}
}

func privateField[T any](conn *tls.Conn, name string) *T {
	field := reflect.ValueOf(conn).Elem().FieldByName(name)
	if !field.IsValid() || field.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(field.Addr().UnsafePointer())
}

func (b *recordBuffer) drained() bool { return b.raw != nil && b.raw.Len() == 0 && b.plain.Len() == 0 }

func (b *recordBuffer) lend(pool *sync.Pool) {
	if b.drained() {
		b.lent, _ = pool.Get().(*[recordBufferSize]byte)
		*b.raw = *bytes.NewBuffer(b.lent[:0])
	}
}

// reclaim leaves the memory to the connection if any of it is still unread.
func (b *recordBuffer) reclaim(pool *sync.Pool) {
	if b.drained() {
		*b.raw = bytes.Buffer{}
		b.plain.Reset(nil)
		if b.lent != nil {
			pool.Put(b.lent)
		}
	}
	b.lent = nil
}
