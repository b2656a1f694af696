// Package view turns pods, nodes and volumes into the plugin's tables.
//
// A view is one kind of table. An entry is the value behind one of its rows, and a sum is any number of pods or
// containers added up. A note follows a row, and a remark follows the table.
package view

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/metricsserver/metrics-server/internal/plugin/snapshot"
	"github.com/metricsserver/metrics-server/internal/plugin/table"
)

// Source is where views read from. *snapshot.Reader implements it.
type Source interface {
	Pods(context.Context, snapshot.Query, func(*snapshot.Pod)) error
	PodsWithoutMetrics(context.Context, snapshot.Query, func(*snapshot.Pod)) error
	Nodes(context.Context, snapshot.Query) ([]*snapshot.Node, error)
	Autoscalers(ctx context.Context, namespace string) map[string][]snapshot.Autoscaler
	Claims(context.Context, snapshot.Query) ([]snapshot.Volume, error)
	NodeFilesystems(context.Context, snapshot.Query) []snapshot.Volume
}

// Request is what the user asked of a view.
type Request struct {
	snapshot.Query
	// GroupBy is a label of nodes.
	GroupBy string
	// Rule is for the view of sizing.
	Rule Rule
}

// View is one kind of table.
type View struct {
	// Columns does not need a cluster, so that a mistake in --sort-by is found at once.
	Columns func(Request) []table.Column
	Read    func(context.Context, Source, Request) (*Result, error)
}

// Result is a table, with what must be said beside it.
type Result struct {
	table.Table
	// Reasons has why metrics or throttling are missing, the commonest first.
	Reasons []string
	// Remarks explain figures that may surprise.
	Remarks []string
}

// columnOf is a table's column, and how to get its cell from the value behind a row.
type columnOf[E any] struct {
	table.Column
	cell func(*E) table.Cell
}

type columnsOf[E any] []columnOf[E]

// Most views have an entry behind each row.
type (
	column  = columnOf[entry]
	columns = columnsOf[entry]
)

func (all columnsOf[E]) definitions() []table.Column {
	definitions := make([]table.Column, len(all))
	for i, c := range all {
		definitions[i] = c.Column
	}
	return definitions
}

// row leaves out the notes that are empty.
func (all columnsOf[E]) row(e *E, notes ...string) table.Row {
	notes = slices.DeleteFunc(notes, func(note string) bool { return note == "" })
	row := table.Row{Cells: make([]table.Cell, len(all)), Note: strings.Join(notes, "; ")}
	for i, c := range all {
		row.Cells[i] = c.cell(e)
	}
	return row
}

// tally counts the members that lack a value, by reason. The zero value has none.
type tally map[string]int

func (t *tally) add(reason string) {
	if *t == nil {
		*t = tally{}
	}
	(*t)[reason]++
}

func (t tally) count() (count int) {
	for _, n := range t {
		count += n
	}
	return count
}

func (t tally) reasons() []string {
	return slices.SortedFunc(maps.Keys(t), func(a, b string) int { return cmp.Or(t[b]-t[a], strings.Compare(a, b)) })
}

// note says how many of its members a sum lacks, and mainly why.
func (t tally) note(of int, members string) string {
	reasons := t.reasons()
	switch {
	case len(reasons) == 0:
		return ""
	case of == 1:
		return reasons[0]
	case len(reasons) > 1:
		return fmt.Sprintf("lacks %d of %d %s", t.count(), of, members)
	}
	return fmt.Sprintf("lacks %d of %d %s: %s", t.count(), of, members, reasons[0])
}
