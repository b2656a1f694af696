package inventory

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// eventDecoder is a watch.Decoder that leaves objects to the feed's unmarshal,
// which the library's has no way to do.
type eventDecoder[Object any] struct {
	body      io.Closer
	stream    fieldStream
	unmarshal func(*Object, []byte) error
	// json is set once the stream turns out not to be protobuf.
	json *json.Decoder
	// These keep their memory from one event to the next.
	raw, content []byte
}

func newEventDecoder[Object any](body io.ReadCloser, unmarshal func(*Object, []byte) error) *eventDecoder[Object] {
	return &eventDecoder[Object]{body: body, stream: fieldStream{source: bufio.NewReaderSize(body, 32<<10)}, unmarshal: unmarshal}
}

func (d *eventDecoder[Object]) Close() { _ = d.body.Close() }

func (d *eventDecoder[Object]) Decode() (watch.EventType, runtime.Object, error) {
	kind, content, err := d.next()
	if err != nil {
		return "", nil, err
	}
	object, status := new(Object), &metav1.Status{}
	result, err := as[runtime.Object](object)
	if kind == watch.Error {
		result = status
	}
	switch {
	case err != nil:
	case d.json != nil:
		err = json.Unmarshal(content, result)
	case kind == watch.Error:
		err = status.Unmarshal(content)
	default:
		err = d.unmarshal(object, content)
	}
	return kind, result, err
}

// next returns an event's encoded object, which is valid until the next call.
func (d *eventDecoder[Object]) next() (watch.EventType, []byte, error) {
	var event metav1.WatchEvent
	if d.json == nil {
		// No protobuf frame is long enough to begin with this byte.
		first, err := d.stream.source.Peek(1)
		if err != nil {
			return "", nil, err
		}
		if first[0] == '{' {
			d.json = json.NewDecoder(d.stream.source)
		}
	}
	if d.json != nil {
		err := d.json.Decode(&event)
		return watch.EventType(event.Type), event.Object.Raw, err
	}

	frame, err := d.stream.take(4)
	if err == nil {
		frame, err = d.stream.take(uint64(binary.BigEndian.Uint32(frame)))
	}
	if event.Object.Raw = d.raw[:0]; err == nil {
		err = event.Unmarshal(frame)
	}
	if err != nil {
		return "", nil, err
	}
	wrapped, ok := bytes.CutPrefix(event.Object.Raw, []byte(protobufMagic))
	if !ok {
		return "", nil, errors.New("a watch event holds no Kubernetes object")
	}
	envelope := runtime.Unknown{Raw: d.content[:0]}
	err = envelope.Unmarshal(wrapped)
	d.raw, d.content = event.Object.Raw, envelope.Raw
	return watch.EventType(event.Type), envelope.Raw, err
}
