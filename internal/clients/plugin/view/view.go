// Package view turns pods, nodes and volumes into the plugin's tables.
//
// A view is one kind of table, such as pods or sizing. An entry holds the numbers of one row. A sum is any number of
// pods or containers added up, and those are its members. A member is measured if it has metrics. A measure is a column
// that exists once for CPU and once for memory.
//
// A note is text at the end of a row, such as "(cordoned)". A remark is a line below the table. Data means the output
// as JSON, YAML or CSV, which has notes as extra columns.
//
// Scripts may read CSV by position, so a new column goes at the end of its view.
package view

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/metricsserver/metrics-server/internal/clients/plugin/snapshot"
	"github.com/metricsserver/metrics-server/internal/clients/plugin/table"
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
	// GroupBy is the key of a node label. The nodes view then has one row for each of its values.
	GroupBy string
	// Rule is used only by the sizing view.
	Rule Rule
}

// View is one kind of table.
type View struct {
	// Columns does not need a cluster, so that a mistake in --sort-by is found at once.
	Columns func(Request) []table.Column
	Read    func(context.Context, Source, Request) (*Result, error)
}

// Result is a table, and what the user must be told about it.
type Result struct {
	table.Table
	// Reasons says why metrics or throttling are missing. The most common reason is first.
	Reasons []string
	// Remarks explain figures that may surprise.
	Remarks []string
}

// columnOf is a column of a table whose rows are made from values of type E.
type columnOf[E any] struct {
	table.Column
	cell func(*E) table.Cell
}

type columnsOf[E any] []columnOf[E]

// Most views make their rows from entries.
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

// row makes the row of a value. It leaves out the notes that are empty.
func (all columnsOf[E]) row(e *E, notes ...string) table.Row {
	notes = slices.DeleteFunc(notes, func(note string) bool { return note == "" })
	row := table.Row{Cells: make([]table.Cell, len(all)), Note: strings.Join(notes, "; ")}
	for i, c := range all {
		row.Cells[i] = c.cell(e)
	}
	return row
}

// tally counts members by the reason why they lack a value. The zero value is ready to use.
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

// reasons returns the most common reason first.
func (t tally) reasons() []string {
	return slices.SortedFunc(maps.Keys(t), func(a, b string) int { return cmp.Or(t[b]-t[a], strings.Compare(a, b)) })
}

// note says how many members a sum lacks, such as "lacks 2 of 30 pods: kubelet_timeout". It names the reason only if
// all have the same one.
func (t tally) note(members int, noun string) string {
	reasons := t.reasons()
	switch {
	case len(reasons) == 0:
		return ""
	case members == 1:
		return reasons[0]
	case len(reasons) > 1:
		return fmt.Sprintf("lacks %d of %d %s", t.count(), members, noun)
	}
	return fmt.Sprintf("lacks %d of %d %s: %s", t.count(), members, noun, reasons[0])
}
