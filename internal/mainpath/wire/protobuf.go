package wire

import (
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// field is a field number from the generated.proto files of k8s.io/metrics and
// k8s.io/apimachinery. All are under 16, so that a tag is one byte.
type field byte

const (
	envelopeType, envelopeBody field = 1, 2
	typeAPIVersion, typeKind   field = 1, 2
	listMeta, listItem         field = 1, 2

	itemMeta, itemTimestamp, itemWindow, itemUsage field = 1, 2, 3, 4

	metaName, metaNamespace, metaVersion, metaCreated, metaLabel field = 1, 3, 6, 8, 11

	containerName, containerUsage field = 1, 2
	entryKey, entryValue          field = 1, 2
	// Times, durations and quantities wrap one value.
	wrappedValue field = 1
)

func writeProtobuf(out *output, list *usage.List, kind schema.GroupVersionKind) {
	// The size of the list must be written before its items. Encoding them twice costs less than storing them.
	size := 0
	for _, item := range list.Items {
		out.buffer = appendProtobufItem(out.buffer[:0], item, &out.labels)
		size += len(out.buffer)
	}
	out.buffer = appendProtobufHead(out.buffer[:0], kind, &list.ListMeta, size)
	for i := 0; i < len(list.Items) && out.err == nil; i++ {
		out.buffer = appendProtobufItem(out.buffer, list.Items[i], &out.labels)
		out.flushIfFull()
	}
}

func appendProtobufHead(b []byte, kind schema.GroupVersionKind, meta *metav1.ListMeta, sizeOfItems int) []byte {
	encodedMeta, _ := meta.Marshal() // strings and numbers always encode
	b, start := envelopeType.open(append(b, "k8s\x00"...))
	b = typeAPIVersion.text(b, kind.GroupVersion().String())
	b = typeKind.text(b, kind.Kind)
	b = closeField(b, start)
	b = protowire.AppendVarint(append(b, envelopeBody.tag(protowire.BytesType)),
		uint64(1+protowire.SizeBytes(len(encodedMeta))+sizeOfItems))
	return listMeta.text(b, string(encodedMeta))
}

func appendProtobufItem(b []byte, item *usage.Item, labels *labelCache) []byte {
	b, itemStart := listItem.open(b)
	b, start := itemMeta.open(b)
	b = metaName.text(b, item.Name)
	b = metaNamespace.text(b, item.Namespace)
	if item.Version != 0 {
		var versionStart int
		b, versionStart = metaVersion.open(b)
		b = closeField(strconv.AppendUint(b, item.Version, 10), versionStart)
	}
	b = metaCreated.wrapped(b, item.Created)
	b = append(b, labels.get(item.Labels, appendProtobufLabels)...)
	b = closeField(b, start)
	b = itemTimestamp.wrapped(b, item.Time.Seconds())
	b = itemWindow.wrapped(b, int64(item.Window))
	if item.IsNode() {
		return closeField(itemUsage.usage(b, &item.Usages[0]), itemStart)
	}
	for i := range item.Usages {
		b, start = itemUsage.open(b)
		b = containerName.text(b, item.Usages[i].Name.Value())
		b = containerUsage.usage(b, &item.Usages[i])
		b = closeField(b, start)
	}
	return closeField(b, itemStart)
}

func appendProtobufLabels(b []byte, labels inventory.Labels) []byte {
	for key, value := range labels.All() {
		var start int
		b, start = metaLabel.open(b)
		b = entryKey.text(b, key)
		b = entryValue.text(b, value)
		b = closeField(b, start)
	}
	return b
}

// usage appends one map entry for each quantity, such as cpu: 250m.
func (f field) usage(b []byte, u *usage.Usage) []byte {
	const delimited = protowire.BytesType
	for _, q := range quantitiesOf(u) {
		if q.absent() {
			continue
		}
		// Each 0 is a length that is filled in below. An entry is so short that every length fits in one byte.
		b = append(b, f.tag(delimited), 0)
		entryStart := len(b)
		b = append(b, entryKey.tag(delimited), byte(len(q.name)))
		b = append(b, q.name...)
		b = append(b, entryValue.tag(delimited), 0, wrappedValue.tag(delimited), 0)
		textStart := len(b)
		valueStart := textStart - 2
		b = q.appendTo(b)
		b[entryStart-1] = byte(len(b) - entryStart)
		b[valueStart-1] = byte(len(b) - valueStart)
		b[textStart-1] = byte(len(b) - textStart)
	}
	return b
}

func (f field) tag(wireType protowire.Type) byte { return byte(f)<<3 | byte(wireType) }

func (f field) text(b []byte, text string) []byte {
	return protowire.AppendString(append(b, f.tag(protowire.BytesType)), text)
}

// wrapped appends a message whose only field is a number, such as a time or a duration.
func (f field) wrapped(b []byte, value int64) []byte {
	b, start := f.open(b)
	return closeField(protowire.AppendVarint(append(b, wrappedValue.tag(protowire.VarintType)), uint64(value)), start)
}

// open begins a field whose length is not yet known, leaving one byte for it.
func (f field) open(b []byte) (_ []byte, start int) {
	return append(b, f.tag(protowire.BytesType), 0), len(b) + 2
}

// closeField writes the length of the content from start on, moving the content
// if the length needs more room.
func closeField(b []byte, start int) []byte {
	length := len(b) - start
	if length < 0x80 {
		b[start-1] = byte(length)
		return b
	}
	extra := protowire.SizeVarint(uint64(length)) - 1
	b = append(b, "padding"[:extra]...)
	copy(b[start+extra:], b[start:start+length])
	protowire.AppendVarint(b[:start-1], uint64(length))
	return b
}
