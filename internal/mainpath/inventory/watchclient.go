package inventory

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

const (
	// gatherFor is how long watch events may wait to be read together.
	gatherFor = 100 * time.Millisecond
	// If a read has to wait for caughtUp or longer, kube-apiserver has no more events queued for us.
	caughtUp = 3 * time.Millisecond
	// errorEventHead is how an event of the type ERROR begins. It holds a Status, which must not be pruned.
	errorEventHead = "\x0a\x05ERROR"
)

// newWatchClient returns the library's client for watches of one kind. It prunes each event
// before it decodes it, and reads events in batches.
func newWatchClient(config *rest.Config, mask fieldMask) (rest.Interface, error) {
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = pruningSerializer{scheme.Codecs.WithoutConversion(), mask}
	dial := config.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	}
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return gatheringConn{conn}, nil
	}
	return rest.RESTClientFor(config)
}

// gatheringConn pauses after a read, so that the next read gets several events. Waking up for an event costs more than
// applying it. It does not pause while events are queued.
type gatheringConn struct{ net.Conn }

func (c gatheringConn) Read(p []byte) (int, error) {
	start := time.Now()
	n, err := c.Conn.Read(p)
	if err == nil && time.Since(start) >= caughtUp {
		time.Sleep(gatherFor)
	}
	return n, err
}

// pruningSerializer is the library's serializer, except that it prunes protobuf events.
type pruningSerializer struct {
	runtime.NegotiatedSerializer
	mask fieldMask
}

func (s pruningSerializer) SupportedMediaTypes() []runtime.SerializerInfo {
	formats := slices.Clone(s.NegotiatedSerializer.SupportedMediaTypes())
	for i := range formats {
		if formats[i].MediaType == runtime.ContentTypeProtobuf {
			stream := *formats[i].StreamSerializer
			stream.Framer = pruningFramer{stream.Framer, s.mask}
			formats[i].StreamSerializer = &stream
		}
	}
	return formats
}

type pruningFramer struct {
	runtime.Framer
	mask fieldMask
}

func (f pruningFramer) NewFrameReader(body io.ReadCloser) io.ReadCloser {
	envelope := fieldMask{envelopeTypeField: {}, envelopeBodyField: f.mask}
	return f.Framer.NewFrameReader(&prunedEvents{
		Closer: body, stream: newFieldStream(body),
		// The event's type, and the bytes of its object.
		pruner: pruner{mask: fieldMask{1: {}, 2: {1: envelope}}},
	})
}

// prunedEvents is the body of a watch with every event pruned. The format stays the same: four bytes of length, and
// then the event.
type prunedEvents struct {
	io.Closer
	stream *fieldStream
	pruner pruner
	unread bytes.Buffer
}

func (e *prunedEvents) Read(p []byte) (int, error) {
	if e.unread.Len() == 0 {
		length, err := e.stream.take(4)
		if err != nil {
			return 0, err
		}
		event, err := e.stream.take(uint64(binary.BigEndian.Uint32(length)))
		if err != nil {
			return 0, err
		}
		if !bytes.HasPrefix(event, []byte(errorEventHead)) {
			event = e.pruner.prune(event)
		}
		e.unread.Write(binary.BigEndian.AppendUint32(e.unread.AvailableBuffer(), uint32(len(event))))
		e.unread.Write(event)
	}
	return e.unread.Read(p)
}
