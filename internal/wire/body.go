package wire

import (
	"net/http"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/metricsserver/metrics-server/internal/usage"
)

// Format is an encoding that a Body can have.
type Format uint8

// The formats. JSON is not indented.
const (
	JSON Format = iota
	Protobuf
)

func (f Format) mediaType() string {
	return [...]string{JSON: runtime.ContentTypeJSON, Protobuf: runtime.ContentTypeProtobuf}[f]
}

func (f Format) appendItem(b []byte, item *usage.Item, isFirst bool, labels *labelCache) []byte {
	if f == Protobuf {
		return appendProtobufItem(b, item, labels)
	}
	if !isFirst {
		b = append(b, ',')
	}
	return appendJSONItem(b, item, labels)
}

// frame returns what comes before and after a list's items.
func (f Format) frame(kind schema.GroupVersionKind, meta *metav1.ListMeta, sizeOfItems int) (head []byte, tail string) {
	if f == Protobuf {
		return appendProtobufHead(make([]byte, 0, 96), kind, meta, sizeOfItems), ""
	}
	return appendJSONHead(nil, kind, meta), jsonTail
}

// Bodies holds the memory that responses reuse. The zero value is ready, and safe
// for concurrent use.
type Bodies struct{ buffers, batches, deflaters sync.Pool }

// buffer holds encoded items.
type buffer struct {
	bytes  []byte
	labels labelCache
}

func (p *Bodies) buffer() *buffer {
	if used, ok := p.buffers.Get().(*buffer); ok {
		*used = buffer{used.bytes[:0], labelCache{encoded: used.labels.encoded}}
		return used
	}
	return &buffer{bytes: make([]byte, 0, flushAt+4<<10)}
}

// Body is a list response that is encoded as its items are found, so that they
// need not be kept. A large one is encoded and compressed in parts, on other cores,
// and held only in that form. It is not safe for concurrent use.
type Body struct {
	pool   *Bodies
	format Format
	gzip   bool

	// first takes the items until the list turns out large.
	first *buffer
	// After that, pending holds those that are in no part yet.
	pending *batch
	parts   []*part
}

// New begins an empty list. With gzip, it is compressed if it turns out large.
func (p *Bodies) New(format Format, gzip bool) *Body {
	return &Body{pool: p, format: format, gzip: gzip, first: p.buffer()}
}

// Append adds an item, which the caller may then reuse.
func (b *Body) Append(item *usage.Item) {
	if b.pending == nil {
		b.first.bytes = b.format.appendItem(b.first.bytes, item, len(b.first.bytes) == 0, &b.first.labels)
		if len(b.first.bytes) > compressAbove {
			b.pending = b.pool.batch()
		}
		return
	}
	if b.pending.add(item); b.pending.isFull() {
		b.startPart(b.pending)
		b.pending = b.pool.batch()
	}
}

// IsSmall reports whether the items take at most that many bytes, and are sent in one write.
func (b *Body) IsSmall(size int) bool { return b.pending == nil && len(b.first.bytes) <= size }

// Send writes the response, after which the body must not be used. It fails only
// if the client is gone.
func (b *Body) Send(w http.ResponseWriter, kind schema.GroupVersionKind, meta *metav1.ListMeta) error {
	defer b.pool.buffers.Put(b.first)
	w.Header().Set("Content-Type", b.format.mediaType())
	if b.pending == nil {
		// Each write to HTTP/2 is a frame, and waits for it to be sent.
		head, tail := b.format.frame(kind, meta, len(b.first.bytes))
		b.first.bytes = append(slices.Insert(b.first.bytes, 0, head...), tail...)
		_, err := w.Write(b.first.bytes)
		return err
	}

	b.startPart(b.pending)
	pieces := append(make([]piece, 1, len(b.parts)+3), b.pack(b.first.bytes))
	size := len(b.first.bytes)
	for _, p := range b.parts {
		<-p.done
		pieces, size = append(pieces, p.piece), size+p.size
	}
	head, tail := b.format.frame(kind, meta, size)
	pieces[0], pieces = b.pack(head), append(pieces, b.pack([]byte(tail)))
	if b.gzip {
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Add("Vary", "Accept-Encoding")
		pieces = asGzipMember(pieces)
	}
	return writePieces(w, pieces)
}
