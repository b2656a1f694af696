// Package table holds rows of typed cells, sorts them, and prints them. It knows only the units of Kubernetes.
//
// A table is printed as text, for people, or as data: JSON, YAML or CSV. A mark is a sign beside a number, such as "+",
// and a note is a few words at the end of a row. Both are only in the text. A group is a heading above several columns,
// such as CPU. A layout is the choice of columns, name lengths and bars that fits a width.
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

// Show says how important a column is in the text. The data always has every column.
type Show int

// If the text is too wide, all Extra columns are dropped first, and then all Secondary columns. On a screen, Useful and
// then Primary columns are also dropped, one at a time. Wide columns need -o wide. Never means only in the data.
const (
	Always Show = iota
	Primary
	Useful
	Secondary
	Extra
	Wide
	Never
)

// Gauge has the percentages from which a cell is yellow and red. With the zero Gauge, a cell has no colour, and gets a
// bar only if there is spare room.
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

// Cell is one value in a row. The zero Cell is a missing value.
type Cell struct {
	known bool
	// isUrgent sorts the cell above all others, even without a value. The text then shows only the mark.
	isUrgent bool
	number   float64
	// text is the value in a Text column. In other columns it is the mark.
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

// Marked returns the cell with a mark, which follows the number in the text.
func (c Cell) Marked(mark string) Cell {
	c.text = mark
	return c
}

// Urgent returns the cell with a mark that replaces the number in the text. The cell is sorted above all numbers.
func (c Cell) Urgent(mark string) Cell {
	c.isUrgent, c.text = true, mark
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
	names, wanted := make([]string, len(columns)), normalize(name)
	var withThatHeader []int
	for i, c := range columns {
		spellings := []string{normalize(c.Name), normalize(c.key()), normalize(c.Group + c.Header)}
		if wanted != "" && slices.Contains(spellings, wanted) {
			return i, nil
		}
		names[i] = c.Name
		if wanted != "" && normalize(c.Header) == wanted {
			withThatHeader = append(withThatHeader, i)
		}
	}
	// A header such as USED is enough if only one column has it.
	if len(withThatHeader) == 1 {
		return withThatHeader[0], nil
	}
	return 0, fmt.Errorf("there is no column %q; choose from %s", name, strings.Join(names, ", "))
}

// normalize removes the differences between spellings such as "cpu-limit", "cpuLimit" and "CPU LIMIT".
func normalize(name string) string {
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
		a, b := first.Cells[column], second.Cells[column]
		switch {
		case a.isUrgent && !b.isUrgent:
			return -1
		case b.isUrgent && !a.isUrgent:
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
