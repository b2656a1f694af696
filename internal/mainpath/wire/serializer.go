package wire

import (
	"io"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// flushAt is just over 128 KiB, because the library compresses a response only if its first write is over that size.
const flushAt = 129 << 10

type listWriter func(out *output, list *usage.List, kind schema.GroupVersionKind)

type serializer struct {
	runtime.NegotiatedSerializer
	writers map[runtime.Identifier]listWriter
	buffers sync.Pool
}

// Serializer wraps the library's serializer, so that it can also encode a *usage.List.
func Serializer(library runtime.NegotiatedSerializer) runtime.NegotiatedSerializer {
	s := &serializer{NegotiatedSerializer: library, writers: map[runtime.Identifier]listWriter{}}
	// A buffer grows as needed, so that many small responses at once hold little.
	s.buffers.New = func() any { return &output{} }
	for _, info := range library.SupportedMediaTypes() {
		switch info.MediaType {
		case runtime.ContentTypeJSON:
			s.writers[info.Serializer.Identifier()] = writeJSON
			s.writers[info.PrettySerializer.Identifier()] = writeIndentedJSON
		case runtime.ContentTypeYAML:
			s.writers[info.Serializer.Identifier()] = writeYAML
		case runtime.ContentTypeProtobuf:
			s.writers[info.Serializer.Identifier()] = writeProtobuf
		}
	}
	return s
}

func (s *serializer) EncoderForVersion(format runtime.Encoder, version runtime.GroupVersioner) runtime.Encoder {
	e := &encoder{Encoder: s.NegotiatedSerializer.EncoderForVersion(format, version), buffers: &s.buffers}
	if groupVersion, ok := version.(schema.GroupVersion); ok {
		e.version, e.write = groupVersion, s.writers[format.Identifier()]
	}
	return e
}

type encoder struct {
	runtime.Encoder
	version schema.GroupVersion
	// write is nil for formats that are left to the library.
	write   listWriter
	buffers *sync.Pool
}

func (e *encoder) Encode(object runtime.Object, w io.Writer) error {
	list, isList := object.(*usage.List)
	switch {
	case !isList:
		return e.Encoder.Encode(object, w)
	case e.write == nil:
		return e.Encoder.Encode(list.Object(), w)
	}
	out, _ := e.buffers.Get().(*output)
	defer e.buffers.Put(out)
	*out = output{to: w, buffer: out.buffer[:0], labels: labelCache{encoded: out.labels.encoded}}
	e.write(out, list, e.version.WithKind(usage.ListKind(list.OfNodes)))
	out.flush()
	out.to = nil
	return out.err
}

// output collects small writes into large ones. After an error, it writes nothing more.
type output struct {
	to     io.Writer
	buffer []byte
	err    error
	labels labelCache
}

func (o *output) flush() {
	if o.err == nil && len(o.buffer) > 0 {
		_, o.err = o.to.Write(o.buffer)
	}
	o.buffer = o.buffer[:0]
}

func (o *output) flushIfFull() {
	if len(o.buffer) >= flushAt {
		o.flush()
	}
}
