package view

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/metricsserver/metrics-server/internal/clients/plugin/snapshot"
	"github.com/metricsserver/metrics-server/internal/clients/plugin/table"
)

// nodeSum is any number of nodes added up. The zero value is an empty sum.
type nodeSum struct {
	members, cordoned int
	withoutMetrics    tally
	allocatable       [2]float64
	maxPods           int64
	// used is usage over allocatable. Both count only the nodes that have metrics.
	used [2]ratio
	// status is empty unless the row is that of a single node.
	status string
}

func (s *nodeSum) add(node *snapshot.Node) {
	s.members++
	s.maxPods += node.MaxPods
	if node.Cordoned {
		s.cordoned++
	}
	if node.Reason != "" {
		s.withoutMetrics.add(node.Reason)
	}
	for r, allocatable := range node.Allocatable {
		s.allocatable[r] += float64(allocatable)
		if node.Reason == "" {
			s.used[r].add(node.Usage[r], float64(allocatable))
		}
	}
}

func (s *nodeSum) cordonedNote() string {
	switch {
	case s.cordoned == 0:
		return ""
	case s.members == 1:
		return "cordoned"
	}
	return fmt.Sprintf("%d of %d nodes cordoned", s.cordoned, s.members)
}

// Nodes has a row for each node, or for each value of the label in GroupBy.
func Nodes() View {
	return View{Columns: func(r Request) []table.Column { return nodeColumns(r).definitions() }, Read: readNodes}
}

func readNodes(ctx context.Context, source Source, r Request) (*Result, error) {
	only := cmp.Or(r.Name, r.Node)
	nodes, err := source.Nodes(ctx, snapshot.Query{Name: only, Labels: r.Labels})
	if err != nil {
		return nil, err
	}
	total := &entry{}
	// byName finds a row by its own name, and byNode by the name of a node in it. They differ only with --group-by.
	byName, byNode := map[string]*entry{}, map[string]*entry{}
	for _, node := range nodes {
		name, status := node.Name, node.Status
		if r.GroupBy != "" {
			name, status = groupOf(node, r.GroupBy), ""
		}
		if byName[name] == nil {
			byName[name] = &entry{name: name, nodes: nodeSum{status: status}}
		}
		byNode[node.Name] = byName[name]
		byName[name].nodes.add(node)
		total.nodes.add(node)
	}
	err = source.PodsWithoutMetrics(ctx, snapshot.Query{Node: only}, func(pod *snapshot.Pod) {
		// As in kubectl describe node, a resize counts with the larger of its two limits.
		for r := range pod.Resources {
			pod.Resources[r].Limit = pod.Resources[r].ReservedLimit
		}
		if e := byNode[pod.Node]; e != nil {
			e.addPod(pod)
			total.addPod(pod)
		}
	})
	all := nodeColumns(r)
	row := func(e *entry) table.Row {
		return all.row(e, e.nodes.withoutMetrics.note(e.nodes.members, "nodes"), e.nodes.cordonedNote())
	}
	result := &Result{Reasons: total.nodes.withoutMetrics.reasons()}
	result.Columns, result.Total = all.definitions(), row(total)
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		result.Rows = append(result.Rows, row(byName[name]))
	}
	return result, err
}

// groupOf returns the name of a node's row. A missing label and an empty one get different rows, because labels such as
// node-role.kubernetes.io/control-plane are empty.
func groupOf(node *snapshot.Node, label string) string {
	if value, isSet := node.Labels[label]; isSet {
		return cmp.Or(value, "<empty>")
	}
	return "<none>"
}

func nodeColumns(r Request) columns {
	ofAllocatable := func(amount func(*resourceSum) float64) func(*entry, snapshot.Resource) table.Cell {
		return func(e *entry, r snapshot.Resource) table.Cell {
			return ratio{amount(&e.resources[r]), e.nodes.allocatable[r]}.percent()
		}
	}
	requested := ofAllocatable(func(s *resourceSum) float64 { return s.reserved })
	limited := ofAllocatable(func(s *resourceSum) float64 { return s.limit })
	measures := []measure{
		{header: "USED", show: table.Useful, cell: func(e *entry, r snapshot.Resource) table.Cell {
			if e.nodes.withoutMetrics.count() == e.nodes.members {
				return table.Cell{}
			}
			return table.Number(e.nodes.used[r].part)
		}},
		{"percent", "%USED", table.Primary, nearLimit(), func(e *entry, r snapshot.Resource) table.Cell {
			return e.nodes.used[r].percent()
		}},
		reserved("request", "REQ", table.Secondary),
		{"request-percent", "%REQ", table.Primary, nearLimit(), requested},
		limit(table.Extra),
		// Limits can add up to more than a node has. The node is then overcommitted.
		{"limit-percent", "%LIM", table.Useful, table.Gauge{Warn: 100, Alarm: 200}, limited},
		{name: "allocatable", header: "ALLOC", show: table.Wide, cell: func(e *entry, r snapshot.Resource) table.Cell {
			return table.Number(e.nodes.allocatable[r])
		}},
	}
	showCount, showStatus := table.Never, table.Wide
	if r.GroupBy != "" {
		showCount, showStatus = table.Always, table.Never
	}
	return slices.Concat(
		columns{nameColumn(), count("nodes", showCount, func(e *entry) int { return e.nodes.members })},
		grouped(snapshot.CPU, measures...), grouped(snapshot.Memory, measures...),
		columns{
			{podsColumn().Column, func(e *entry) table.Cell {
				return table.Number(e.members).Marked(fmt.Sprint("/", e.nodes.maxPods))
			}},
			count("pods-allocatable", table.Never, func(e *entry) int { return int(e.nodes.maxPods) }),
			text("status", showStatus, func(e *entry) string { return e.nodes.status }),
		},
		dataColumns(func(e *entry) tally { return e.nodes.withoutMetrics }),
		columns{count("cordoned", table.Never, func(e *entry) int { return e.nodes.cordoned })})
}
