// Package table holds rows of typed cells, sorts them, and prints them for people (text.go) and for
// programs (data.go). It knows nothing of Kubernetes but its units.
package table

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Unit is what a column holds.
type Unit int

// Every unit but Text and Flag is a number.
const (
	Text Unit = iota
	Flag
	Count
	Millicores
	Bytes
	Percent
)

// Show says when a column is in the text. Data has every column.
type Show int

// Where the text is too wide, the columns of Extra go first, and then those of Secondary.
const (
	Always Show = iota
	Secondary
	Extra
	Wide
	Never
)

// Gauge says where a percentage turns yellow and red. With the zero value it never does, and has a bar only
// if there is room to spare.
type Gauge struct{ Warn, Alarm float64 }

// Column describes the cells at one index of each row.
type Column struct {
	// Name is what --sort-by takes, such as cpu-request. With the unit, it gives the key in data.
	Name string
	// Group stands above the Headers of neighbouring columns.
	Group, Header string
	Unit          Unit
	Show          Show
	Gauge         Gauge
}

// Cell is a value. The zero Cell has none.
type Cell struct {
	known  bool
	number float64
	// text is the value of a Text column. In others, it follows the number or stands for a missing one.
	text string
}

// Number returns a cell with a number.
func Number[N int | int32 | int64 | float64](n N) Cell { return Cell{known: true, number: float64(n)} }

// String returns a cell with text, or with no value if that is empty.
func String(text string) Cell { return Cell{known: text != "", text: text} }

// Bool returns a cell for a Flag column.
func Bool(b bool) Cell {
	if b {
		return Number(1)
	}
	return Number(0)
}

// Marked returns a number's cell with a mark that only people are shown.
func (c Cell) Marked(mark string) Cell {
	c.text = mark
	return c
}

// Row has a cell for each column.
type Row struct {
	Cells []Cell
	// Note follows the cells in the text.
	Note string
}

// Table is a view's result.
type Table struct {
	Columns []Column
	Rows    []Row
	Total   Row
}

// Find returns the index of a column, given its name, its key in data, or its heading in the text.
func Find(columns []Column, name string) (int, error) {
	names, wanted := make([]string, len(columns)), fold(name)
	var headed []int
	for i, c := range columns {
		if wanted != "" && slices.Contains([]string{fold(c.Name), fold(c.key()), fold(c.Group + c.Header)}, wanted) {
			return i, nil
		}
		if names[i] = c.Name; wanted != "" && fold(c.Header) == wanted {
			headed = append(headed, i)
		}
	}
	// A header needs its group only if another has it too.
	if len(headed) == 1 {
		return headed[0], nil
	}
	return 0, fmt.Errorf("there is no column %q; choose from %s", name, strings.Join(names, ", "))
}

func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || r == '%' {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// Sort puts the largest number or the first text at the top, and rows without a value last.
func (t *Table) Sort(column int) {
	isText := t.Columns[column].Unit == Text
	slices.SortStableFunc(t.Rows, func(first, second Row) int {
		switch a, b := first.Cells[column], second.Cells[column]; {
		case a.known && !b.known:
			return -1
		case b.known && !a.known:
			return 1
		case isText:
			return strings.Compare(a.text, b.text)
		default:
			return cmp.Compare(b.number, a.number)
		}
	})
}
