package view

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/metricsserver/metrics-server/internal/plugin/snapshot"
	"github.com/metricsserver/metrics-server/internal/plugin/table"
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

// groupPods adds pods up by key, and leaves out those whose key has no name.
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
		notes := []string{e.lacking.note(e.members, "pods")}
		// A namespace has no kind, and too many containers to name.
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

const reservedRemark = "UNUSED also counts what init containers, overhead, claims or a resize reserve beyond REQ: " +
	"see RESERVED in -o wide."

// Workloads has a row for each owner of pods, and for each pod without one.
func Workloads() View {
	return View{
		Columns: func(r Request) []table.Column { return workloadColumns(r).definitions() },
		Read: func(ctx context.Context, source Source, r Request) (*Result, error) {
			name := r.Name
			r.Name, r.Throttling = "", true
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
		grouped(snapshot.Memory, measures...), restarts(table.Wide), columns{throttlingCaveat()}, podCaveats(),
		columns{failingCaveat()})
}

// Namespaces has a row for each namespace that has pods.
func Namespaces() View {
	return View{
		Columns: func(Request) []table.Column { return namespaceColumns().definitions() },
		Read: func(ctx context.Context, source Source, r Request) (*Result, error) {
			r.Namespace, r.Name = cmp.Or(r.Name, r.Namespace), ""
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
		grouped(snapshot.CPU, measures...), grouped(snapshot.Memory, measures...), restarts(table.Wide), podCaveats())
}
