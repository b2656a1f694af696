package view

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/metricsserver/metrics-server/internal/clients/plugin/snapshot"
	"github.com/metricsserver/metrics-server/internal/clients/plugin/table"
)

// groupKey says which row a pod is added to.
type groupKey struct {
	namespace string
	snapshot.Owner
}

func (k groupKey) compare(other groupKey) int {
	return cmp.Or(strings.Compare(k.namespace, other.namespace), strings.Compare(k.Name, other.Name),
		strings.Compare(k.Kind, other.Kind), strings.Compare(k.Group, other.Group))
}

// groupPods makes one row for each key, with the sum of its pods. It leaves out a pod whose key has an empty name.
func groupPods(
	ctx context.Context, source Source, query snapshot.Query, all columns, keyOf func(*snapshot.Pod) groupKey,
) (_ *Result, total *entry, _ error) {
	groups, total := map[groupKey]*entry{}, &entry{}
	err := source.Pods(ctx, query, func(pod *snapshot.Pod) {
		key := keyOf(pod)
		if key.Name == "" {
			return
		}
		if groups[key] == nil {
			groups[key] = &entry{namespace: key.namespace, kind: key.Kind, name: key.Name}
		}
		groups[key].addPod(pod)
		total.addPod(pod)
	})
	var rows []table.Row
	for _, key := range slices.SortedFunc(maps.Keys(groups), groupKey.compare) {
		e := groups[key]
		notes := []string{e.withoutMetrics.note(e.members, "pods")}
		// Only workloads have a kind. A namespace would have too many failing containers to name.
		if e.kind != "" {
			notes = append(notes, e.failingNote())
		}
		rows = append(rows, all.row(e, notes...))
	}
	return resultOf(all, rows, total, "pods"), total, err
}

func podsColumn() column {
	return count("pods", table.Primary, func(e *entry) int { return e.members })
}

const reservedRemark = "UNUSED also counts init containers, overhead, DRA claims and resizes, which are not in REQ. " +
	"See RESERVED in -o wide."

// Workloads has a row for each owner of pods, and for each pod without one.
func Workloads() View {
	return View{
		Columns: func(r Request) []table.Column { return workloadColumns(r).definitions() },
		Read: func(ctx context.Context, source Source, r Request) (*Result, error) {
			name := r.Name
			// The name is a workload's, so it cannot select pods.
			r.Name = ""
			r.Throttling = true
			result, total, err := groupPods(ctx, source, r.Query, workloadColumns(r), func(pod *snapshot.Pod) groupKey {
				if name != "" && pod.Owner.Name != name {
					return groupKey{}
				}
				return groupKey{pod.Namespace, pod.Owner}
			})
			if slices.ContainsFunc(total.resources[:], func(s resourceSum) bool { return s.reserved > s.request }) {
				result.Remarks = []string{reservedRemark}
			}
			return result, err
		},
	}
}

func workloadColumns(r Request) columns {
	measures := []measure{
		used(),
		ofUsage("min", "MIN", table.Secondary, func(s *resourceSum) float64 { return s.least }),
		ofUsage("max", "MAX", table.Useful, func(s *resourceSum) float64 { return s.most }),
		request(table.Extra), utilization(table.Useful), reserved("reserved", "RESERVED", table.Wide),
		unused(table.Primary), limit(table.Wide), nearestLimit(table.Wide),
	}
	kind := text("kind", table.Useful, func(e *entry) string { return e.kind })
	return slices.Concat(
		columns{namespaceColumn(r), nameColumn(), kind, podsColumn()},
		grouped(snapshot.CPU, measures...), columns{throttled(table.Wide)},
		grouped(snapshot.Memory, measures...), restarts(table.Wide),
		columns{throttlingReasonColumn()}, podDataColumns(), columns{failingColumn()})
}

// Namespaces has a row for each namespace that has pods.
func Namespaces() View {
	return View{
		Columns: func(Request) []table.Column { return namespaceColumns().definitions() },
		Read: func(ctx context.Context, source Source, r Request) (*Result, error) {
			// The name is a namespace's, so it cannot select pods.
			r.Namespace = cmp.Or(r.Name, r.Namespace)
			r.Name = ""
			result, _, err := groupPods(ctx, source, r.Query, namespaceColumns(), func(pod *snapshot.Pod) groupKey {
				return groupKey{Owner: snapshot.Owner{Name: pod.Namespace}}
			})
			return result, err
		},
	}
}

func namespaceColumns() columns {
	ofReserved := func(e *entry, r snapshot.Resource) table.Cell { return e.resources[r].ofReserved.percent() }
	measures := []measure{
		used(), reserved("request", "REQ", table.Primary),
		{name: "request-percent", header: "%REQ", show: table.Useful, cell: ofReserved},
		unused(table.Primary), limit(table.Secondary),
	}
	return slices.Concat(columns{nameColumn(), podsColumn()},
		grouped(snapshot.CPU, measures...), grouped(snapshot.Memory, measures...),
		restarts(table.Wide), podDataColumns())
}
