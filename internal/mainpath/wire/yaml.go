package wire

import (
	"bytes"
	"encoding/json"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// writeYAML writes keys in alphabetical order, as the library does. The library needs about 40 KiB for each pod,
// because it parses the JSON of the whole list into a tree.
func writeYAML(out *output, list *usage.List, kind schema.GroupVersionKind) {
	out.buffer = append(append(append(out.buffer, "apiVersion: "...), kind.GroupVersion().String()...), "\nitems:"...)
	if len(list.Items) == 0 {
		out.buffer = append(out.buffer, " []"...)
	}
	for i := 0; i < len(list.Items) && out.err == nil; i++ {
		out.buffer = appendYAMLItem(out.buffer, list.Items[i], &out.labels)
		out.flushIfFull()
	}
	tail := headOf(kind, &list.ListMeta)
	tail.APIVersion = ""
	compact, _ := json.Marshal(tail) //nolint:errchkjson // strings and numbers always encode
	out.buffer = append(appendAsYAML(out.buffer, compact, "\n"), '\n')
}

func appendYAMLItem(b []byte, item *usage.Item, labels *labelCache) []byte {
	b = append(b, "\n- "...)
	if !item.IsNode() {
		b = append(b, "containers:"...)
		for i := range item.Usages {
			b = appendYAMLString(append(b, "\n  - name: "...), item.Usages[i].Name.Value())
			b = appendYAMLUsage(append(b, "\n    usage:"...), &item.Usages[i], "\n      ")
		}
		b = append(b, "\n  "...)
	}
	b = appendJSONTime(append(b, "metadata:\n    creationTimestamp: "...), item.Created)
	b = append(b, labels.get(item.Labels, appendYAMLLabels)...)
	b = appendYAMLString(append(b, "\n    name: "...), item.Name)
	if !item.IsNode() {
		b = appendYAMLString(append(b, "\n    namespace: "...), item.Namespace)
	}
	if item.Version != 0 {
		b = append(strconv.AppendUint(append(b, "\n    resourceVersion: \""...), item.Version, 10), '"')
	}
	b = appendJSONTime(append(b, "\n  timestamp: "...), item.Time.Seconds())
	if item.IsNode() {
		b = appendYAMLUsage(append(b, "\n  usage:"...), &item.Usages[0], "\n    ")
	}
	return append(append(b, "\n  window: "...), item.Window.String()...)
}

func appendYAMLUsage(b []byte, u *usage.Usage, newLine string) []byte {
	var scratch [24]byte
	for _, q := range quantitiesOf(u) {
		if q.absent() {
			continue
		}
		b = append(append(append(b, newLine...), q.name...), ": "...)
		text := q.appendTo(scratch[:0])
		// Without a suffix or quotes, YAML would read the quantity as a number.
		if endsInDigit := text[len(text)-1] <= '9'; endsInDigit {
			b = append(append(append(b, '"'), text...), '"')
		} else {
			b = append(b, text...)
		}
	}
	return b
}

func appendYAMLLabels(b []byte, labels inventory.Labels) []byte {
	field := appendJSONLabels(nil, labels)
	if len(field) == 0 {
		return b
	}
	field[0] = '{' // in place of the comma
	return appendAsYAML(b, append(field, '}'), "\n    ")
}

// appendAsYAML converts JSON to YAML with the library, and begins each line with newLine.
func appendAsYAML(b, compact []byte, newLine string) []byte {
	converted, _ := yaml.JSONToYAML(compact) // our own JSON is valid
	for line := range bytes.Lines(converted) {
		b = append(append(b, newLine...), bytes.TrimSuffix(line, []byte("\n"))...)
	}
	return b
}

// appendYAMLString writes a simple name directly. It quotes text that YAML could read as a boolean, a number or a date.
func appendYAMLString(b []byte, text string) []byte {
	switch text {
	case "", "y", "n", "yes", "no", "on", "off", "true", "false", "null":
		return appendJSONString(b, text)
	}
	for i := range len(text) {
		if c := text[i]; (c < 'a' || c > 'z') && (i == 0 || c < '-' || c > '9') {
			return appendAsYAML(b, appendJSONString(nil, text), "")
		}
	}
	return append(b, text...)
}
