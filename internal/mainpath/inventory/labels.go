package inventory

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"unique"
)

// Name is an interned string: equal names share their memory, and are quick to compare.
type Name = unique.Handle[string]

// Labels is an immutable label set. Equal sets share their memory and compare
// equal with ==. It implements labels.Labels. The zero value is not usable.
type Labels struct {
	// packed holds each key and value followed by a NUL, sorted by key.
	packed unique.Handle[string]
}

// LabelsOf packs a label set.
func LabelsOf(set map[string]string) Labels {
	packed := make([]byte, 0, 256)
	for _, key := range slices.Sorted(maps.Keys(set)) {
		packed = appendPair(packed, key, set[key])
	}
	return Labels{unique.Make(string(packed))}
}

func appendPair(packed []byte, key, value string) []byte {
	packed = append(packed, key...)
	packed = append(packed, 0)
	packed = append(packed, value...)
	return append(packed, 0)
}

// All yields the labels in the order of their keys.
func (l Labels) All() iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for rest := l.packed.Value(); rest != ""; {
			var key, value string
			key, rest, _ = strings.Cut(rest, "\x00")
			value, rest, _ = strings.Cut(rest, "\x00")
			if !yield(key, value) {
				return
			}
		}
	}
}

// pairs yields each label in the form that appendPair writes.
func (l Labels) pairs() iter.Seq[string] {
	return func(yield func(string) bool) {
		rest := l.packed.Value()
		for key, value := range l.All() {
			length := min(len(key)+len(value)+2, len(rest))
			if !yield(rest[:length]) {
				return
			}
			rest = rest[length:]
		}
	}
}

// Size returns about how many bytes the keys and values have.
func (l Labels) Size() int { return len(l.packed.Value()) }

// Map returns a copy of the labels, or nil if there are none.
func (l Labels) Map() map[string]string {
	if l.packed.Value() == "" {
		return nil
	}
	return maps.Collect(l.All())
}

// Lookup returns a label's value, and whether it is set.
func (l Labels) Lookup(label string) (string, bool) {
	for key, value := range l.All() {
		if key == label {
			return value, true
		}
	}
	return "", false
}

// Has reports whether a label is set.
func (l Labels) Has(label string) bool {
	_, found := l.Lookup(label)
	return found
}

// Get returns a label's value, or "".
func (l Labels) Get(label string) string {
	value, _ := l.Lookup(label)
	return value
}
