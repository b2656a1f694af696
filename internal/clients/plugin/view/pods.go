package view

import (
	"context"
	"slices"

	"github.com/metricsserver/metrics-server/internal/clients/plugin/snapshot"
	"github.com/metricsserver/metrics-server/internal/clients/plugin/table"
)

// Containers has a row for each container and sidecar, and for other containers while they run.
func Containers() View {
	return View{
		Columns: func(r Request) []table.Column { return containerColumns(r).definitions() },
		Read: func(ctx context.Context, source Source, r Request) (*Result, error) {
			all, total := containerColumns(r), &entry{}
			var rows []table.Row
			r.Throttling = true
			err := source.Pods(ctx, r.Query, func(pod *snapshot.Pod) {
				for _, c := range pod.Containers {
					e := &entry{namespace: pod.Namespace, pod: pod.Name, name: c.Name, node: pod.Node}
					e.kind = string(c.Type)
					alone := asPod(c, pod.Node)
					e.addOnlyPod(alone)
					total.addPod(alone)
					rows = append(rows, all.row(e, c.Reason))
				}
			})
			return resultOf(all, rows, total, "containers"), err
		},
	}
}

func containerColumns(r Request) columns {
	measures := []measure{
		used(), request(table.Secondary), utilization(table.Extra), limit(table.Useful), nearestLimit(table.Primary),
	}
	return slices.Concat(
		columns{namespaceColumn(r), text("pod", table.Always, func(e *entry) string { return e.pod }), nameColumn()},
		grouped(snapshot.CPU, measures...), columns{throttled(table.Useful)},
		grouped(snapshot.Memory, measures...), restarts(table.Primary),
		columns{text("type", table.Wide, func(e *entry) string { return e.kind }), nodeColumn()},
		columns{throttlingReasonColumn()}, podDataColumns(),
		grouped(snapshot.CPU, unused(table.Wide)), grouped(snapshot.Memory, unused(table.Wide)))
}

func nodeColumn() column {
	return text("node", table.Wide, func(e *entry) string { return e.node })
}

// Pods has a row for each pod that has not finished.
func Pods() View {
	return View{
		Columns: func(r Request) []table.Column { return podColumns(r).definitions() },
		Read: func(ctx context.Context, source Source, r Request) (*Result, error) {
			all, total := podColumns(r), &entry{}
			var rows []table.Row
			r.Throttling = true
			err := source.Pods(ctx, r.Query, func(pod *snapshot.Pod) {
				e := &entry{namespace: pod.Namespace, name: pod.Name, node: pod.Node}
				e.addOnlyPod(pod)
				total.addPod(pod)
				rows = append(rows, all.row(e, pod.Reason, e.failingNote()))
			})
			return resultOf(all, rows, total, "pods"), err
		},
	}
}

func podColumns(r Request) columns {
	measures := []measure{
		used(), request(table.Secondary), utilization(table.Useful), unused(table.Wide),
		limit(table.Extra), nearestLimit(table.Primary),
	}
	return slices.Concat(
		columns{namespaceColumn(r), nameColumn()},
		grouped(snapshot.CPU, measures...), columns{throttled(table.Useful)},
		grouped(snapshot.Memory, measures...), restarts(table.Primary),
		columns{
			nodeColumn(), text("nearest", table.Useful, nearestContainer),
			text("cpu-nearest", table.Never, func(e *entry) string { return e.nearestTo(snapshot.CPU) }),
			text("memory-nearest", table.Never, func(e *entry) string { return e.nearestTo(snapshot.Memory) }),
			throttlingReasonColumn(),
		},
		podDataColumns(), columns{failingColumn()})
}

// nearestContainer returns the name for the column NEAREST. That is a container in an OOM loop if there is one.
// Otherwise it is the container that is nearest to a limit, of CPU or of memory.
func nearestContainer(e *entry) string {
	if e.inOOMLoop != "" && !e.isTotal() {
		return e.inOOMLoop
	}
	if e.resources[snapshot.CPU].nearest.exceeds(e.resources[snapshot.Memory].nearest) {
		return e.nearestTo(snapshot.CPU)
	}
	return e.nearestTo(snapshot.Memory)
}

func (e *entry) nearestTo(r snapshot.Resource) string {
	if e.isTotal() {
		return ""
	}
	return e.resources[r].nearestName
}
