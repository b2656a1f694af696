// Package table holds rows of typed cells, sorts them, and prints them for people and for
// programs. A layout is the choice of columns, names and bars that fits a width.
// It knows nothing of Kubernetes but its units.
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
	Seconds
)

// Show says when a column is in the text. Data has every column.
type Show int

// Where the text is too wide, all columns of Extra go first, and then all of Secondary. On a screen, those of Useful
// and then those of Primary follow, one at a time.
const (
	Always Show = iota
	Primary
	Useful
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
	known bool
	// first sorts the cell above all others, even without a value. People are shown its text alone.
	first  bool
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

// Overruled returns a cell whose mark says more than its number. People are shown only the mark, above every number.
func (c Cell) Overruled(mark string) Cell {
	c.first, c.text = true, mark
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
	// Total has no cells if the rows cannot be added up.
	Total Row
	// sortedGroup is the group of the column that the rows were last sorted by.
	sortedGroup string
}

func (t *Table) hasTotal() bool { return t.Total.Cells != nil }

// Find returns the index of a column, given its name, its key in data, or its heading in the text.
func Find(columns []Column, name string) (int, error) {
	names, wanted := make([]string, len(columns)), fold(name)
	var headed []int
	for i, c := range columns {
		if wanted != "" && slices.Contains([]string{fold(c.Name), fold(c.key()), fold(c.Group + c.Header)}, wanted) {
			return i, nil
		}
		names[i] = c.Name
		if wanted != "" && fold(c.Header) == wanted {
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
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '%' {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// Sort puts the largest number or the first text at the top, and rows without a value last.
func (t *Table) Sort(column int) {
	t.sortedGroup = t.Columns[column].Group
	isText := t.Columns[column].Unit == Text
	slices.SortStableFunc(t.Rows, func(first, second Row) int {
		switch a, b := first.Cells[column], second.Cells[column]; {
		case a.first && !b.first:
			return -1
		case b.first && !a.first:
			return 1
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
