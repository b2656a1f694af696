package wire

import (
	"bytes"
	"encoding/json"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// listHead has the fields of a list that come before its items.
type listHead struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        *metav1.ListMeta `json:"metadata"`
}

func headOf(kind schema.GroupVersionKind, meta *metav1.ListMeta) listHead {
	return listHead{metav1.TypeMeta{Kind: kind.Kind, APIVersion: kind.GroupVersion().String()}, meta}
}

func writeJSON(out *output, list *usage.List, kind schema.GroupVersionKind) {
	var head []byte
	head, out.err = json.Marshal(headOf(kind, &list.ListMeta))
	out.buffer = append(append(out.buffer, bytes.TrimSuffix(head, []byte("}"))...), `,"items":[`...)
	for i := 0; i < len(list.Items) && out.err == nil; i++ {
		if i > 0 {
			out.buffer = append(out.buffer, ',')
		}
		out.buffer = appendJSONItem(out.buffer, list.Items[i], &out.labels)
		out.flushIfFull()
	}
	out.buffer = append(out.buffer, "]}\n"...)
}

// writeIndentedJSON writes the format that curl and browsers get by default.
func writeIndentedJSON(out *output, list *usage.List, kind schema.GroupVersionKind) {
	var head, compact []byte
	head, out.err = json.MarshalIndent(headOf(kind, &list.ListMeta), "", "  ")
	out.buffer = append(append(out.buffer, bytes.TrimSuffix(head, []byte("\n}"))...), ",\n  \"items\": ["...)
	for i := 0; i < len(list.Items) && out.err == nil; i++ {
		if i > 0 {
			out.buffer = append(out.buffer, ',')
		}
		compact = appendJSONItem(compact[:0], list.Items[i], &out.labels)
		indented := bytes.NewBuffer(append(out.buffer, "\n    "...))
		out.err = json.Indent(indented, compact, "    ", "  ")
		out.buffer = indented.Bytes()
		out.flushIfFull()
	}
	if len(list.Items) > 0 {
		out.buffer = append(out.buffer, "\n  "...)
	}
	out.buffer = append(out.buffer, "]\n}"...)
}

func appendJSONItem(b []byte, item *usage.Item, labels *labelCache) []byte {
	b = appendJSONString(append(b, `{"metadata":{"name":`...), item.Name)
	if !item.IsNode() {
		b = appendJSONString(append(b, `,"namespace":`...), item.Namespace)
	}
	if item.Version != 0 {
		b = append(strconv.AppendUint(append(b, `,"resourceVersion":"`...), item.Version, 10), '"')
	}
	b = appendJSONTime(append(b, `,"creationTimestamp":`...), item.Created)
	b = append(b, labels.get(item.Labels, appendJSONLabels)...)
	b = appendJSONTime(append(b, `},"timestamp":`...), item.Time.Seconds())
	b = append(append(b, `,"window":"`...), item.Window.String()...)
	if item.IsNode() {
		return append(appendJSONUsage(append(b, `","usage":`...), &item.Usages[0]), '}')
	}
	b = append(b, `","containers":[`...)
	for i := range item.Usages {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendJSONString(append(b, `{"name":`...), item.Usages[i].Name.Value())
		b = append(appendJSONUsage(append(b, `,"usage":`...), &item.Usages[i]), '}')
	}
	return append(b, "]}"...)
}

func appendJSONLabels(b []byte, labels inventory.Labels) []byte {
	separator := `,"labels":{`
	for key, value := range labels.All() {
		b = appendJSONString(append(b, separator...), key)
		b = appendJSONString(append(b, ':'), value)
		separator = ","
	}
	if separator == "," {
		b = append(b, '}')
	}
	return b
}

func appendJSONUsage(b []byte, u *usage.Usage) []byte {
	separator := byte('{')
	for _, q := range quantitiesOf(u) {
		if !q.absent() {
			b = append(b, separator, '"')
			b = append(b, q.name...)
			b = append(b, `":"`...)
			b = q.appendTo(b)
			b = append(b, '"')
			separator = ','
		}
	}
	return append(b, '}')
}

func appendJSONTime(b []byte, seconds int64) []byte {
	return append(time.Unix(seconds, 0).UTC().AppendFormat(append(b, '"'), time.RFC3339), '"')
}

// appendJSONString quotes text. It uses encoding/json only if the text may need escaping, which a valid name does not.
func appendJSONString(b []byte, text string) []byte {
	for i := range len(text) {
		if c := text[i]; c < '-' || c > 'z' || c == '\\' || c == '<' || c == '>' {
			quoted, _ := json.Marshal(text) //nolint:errchkjson // a string always encodes
			return append(b, quoted...)
		}
	}
	return append(append(append(b, '"'), text...), '"')
}
