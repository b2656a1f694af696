// Package view turns pods and nodes into the plugin's tables.
//
// sum.go adds pods up, columns.go has the columns that views share, and pods.go, groups.go and
// nodes.go have the views.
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
}

// Request is what the user asked of a view.
type Request struct {
	snapshot.Query
	// GroupBy is a label of nodes.
	GroupBy string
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
	// Remark, if set, explains a figure that may surprise.
	Remark string
}

// column is a table's column, and how to get its cell from an entry.
type column struct {
	table.Column
	cell func(*entry) table.Cell
}

type columns []column

func (all columns) definitions() []table.Column {
	definitions := make([]table.Column, len(all))
	for i, c := range all {
		definitions[i] = c.Column
	}
	return definitions
}

func (all columns) row(e *entry, note string) table.Row {
	row := table.Row{Cells: make([]table.Cell, len(all)), Note: note}
	for i, c := range all {
		row.Cells[i] = c.cell(e)
	}
	return row
}

// tally counts the members that lack a value, by reason. The zero value has none.
type tally map[string]int

func (t *tally) add(reason string, count int) {
	if *t == nil {
		*t = tally{}
	}
	(*t)[reason] += count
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
