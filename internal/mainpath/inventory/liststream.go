package inventory

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

const (
	protobufMagic = "k8s\x00"
	// maxObjectSize is far above what etcd stores.
	maxObjectSize = 64 << 20

	// Kubernetes wraps every protobuf object in an envelope, runtime.Unknown. These are the field numbers of the
	// envelope and of a list.
	envelopeTypeField = 1
	envelopeBodyField = 2
	listMetaField     = 1
	listItemField     = 2
)

// readList decodes a list while it arrives, and passes every item to the function each. The item's memory is used again
// afterwards. The library would hold the whole list twice, which is gigabytes in a large cluster. The list must name
// its kind: a proxy may answer 200 with a Status or with {}, and that must not be taken for an empty list.
func readList[Object any](
	body io.Reader, kind string, unmarshal func(*Object, []byte) error, each func(*Object),
) (metav1.ListMeta, error) {
	stream := newFieldStream(body)
	if magic, _ := stream.source.Peek(len(protobufMagic)); string(magic) != protobufMagic {
		return readJSONList(stream.source, kind, each)
	}
	var meta metav1.ListMeta
	if _, err := stream.take(uint64(len(protobufMagic))); err != nil {
		return meta, err
	}
	end, err := stream.enterBody(kind)
	var object, zero Object
	for err == nil && stream.offset < end {
		var number protowire.Number
		var content []byte
		number, content, err = stream.field()
		switch {
		case err != nil:
		case number == listMetaField:
			err = meta.Unmarshal(content)
		case number == listItemField:
			object = zero
			err = unmarshal(&object, content)
			if err == nil {
				each(&object)
			}
		}
	}
	if err == nil && stream.offset != end {
		err = errors.New("an item runs past the end of the list")
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return meta, err
}

// readJSONList is for clusters behind a proxy that does not support protobuf.
func readJSONList[Object any](body io.Reader, kind string, each func(*Object)) (metav1.ListMeta, error) {
	var list struct {
		Kind     string          `json:"kind"`
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []Object        `json:"items"`
	}
	if err := json.NewDecoder(body).Decode(&list); err != nil {
		return list.Metadata, err
	}
	if err := checkKind(list.Kind, kind); err != nil {
		return list.Metadata, err
	}
	for i := range list.Items {
		each(&list.Items[i])
	}
	return list.Metadata, nil
}

func checkKind(got, want string) error {
	if got != want {
		return fmt.Errorf("the response has the kind %q, not %s", reason.Printable(got, 64), want)
	}
	return nil
}

// fieldStream reads length-delimited protobuf fields, the only kind that the
// envelope and a list have.
type fieldStream struct {
	source *bufio.Reader
	offset uint64
	buffer []byte
}

func newFieldStream(body io.Reader) *fieldStream {
	return &fieldStream{source: bufio.NewReaderSize(body, 64<<10)}
}

func (s *fieldStream) ReadByte() (byte, error) {
	s.offset++
	return s.source.ReadByte()
}

func (s *fieldStream) header() (number protowire.Number, length uint64, err error) {
	tag, err := binary.ReadUvarint(s)
	if err != nil {
		return 0, 0, err
	}
	number, wireType := protowire.DecodeTag(tag)
	if wireType != protowire.BytesType {
		return 0, 0, fmt.Errorf("field %d has wire type %d", number, wireType)
	}
	length, err = binary.ReadUvarint(s)
	return number, length, err
}

// take returns the next bytes, which are valid until it is called again.
func (s *fieldStream) take(length uint64) ([]byte, error) {
	if length > maxObjectSize {
		return nil, fmt.Errorf("a field is too large: its header says %d bytes", length)
	}
	s.buffer = slices.Grow(s.buffer[:0], int(length))[:length]
	s.offset += length
	_, err := io.ReadFull(s.source, s.buffer)
	return s.buffer, err
}

func (s *fieldStream) field() (protowire.Number, []byte, error) {
	number, length, err := s.header()
	if err != nil {
		return 0, nil, err
	}
	content, err := s.take(length)
	return number, content, err
}

// enterBody reads the envelope up to the start of the list, and returns the offset at which the list ends.
func (s *fieldStream) enterBody(kind string) (end uint64, err error) {
	var named runtime.TypeMeta
	for {
		number, length, err := s.header()
		if err != nil {
			return 0, err
		}
		if number == envelopeBodyField {
			return s.offset + length, checkKind(named.Kind, kind)
		}
		content, err := s.take(length)
		if err == nil && number == envelopeTypeField {
			err = named.Unmarshal(content)
		}
		if err != nil {
			return 0, err
		}
	}
}
