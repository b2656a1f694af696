package view

import (
	"slices"
	"strings"

	"github.com/metricsserver/metrics-server/internal/clients/plugin/snapshot"
	"github.com/metricsserver/metrics-server/internal/clients/plugin/table"
)

// entry holds the numbers of one row. Each view sets only the names that it shows. The total has no names.
type entry struct {
	namespace, name, pod, kind, node string
	sum
	// nodes is used only by the nodes view. There, sum holds the pods of those nodes.
	nodes nodeSum
}

func (e *entry) isTotal() bool { return e.name == "" }

// nearLimit returns the colours for a percentage that cannot go above 100.
func nearLimit() table.Gauge { return table.Gauge{Warn: 75, Alarm: 90} }

func text[E any](name string, show table.Show, value func(*E) string) columnOf[E] {
	return columnOf[E]{
		table.Column{Name: name, Header: strings.ToUpper(name), Show: show},
		func(e *E) table.Cell { return table.String(value(e)) },
	}
}

func count[E any](name string, show table.Show, value func(*E) int) columnOf[E] {
	return columnOf[E]{
		table.Column{Name: name, Header: strings.ToUpper(name), Unit: table.Count, Show: show},
		func(e *E) table.Cell { return table.Number(value(e)) },
	}
}

func flag[E any](name string, value func(*E) bool) columnOf[E] {
	return columnOf[E]{
		table.Column{Name: name, Unit: table.Flag, Show: table.Never},
		func(e *E) table.Cell { return table.Bool(value(e)) },
	}
}

func nameColumn() column {
	return text("name", table.Always, func(e *entry) string { return e.name })
}

// showNamespace hides the column if the user asked for one namespace, as kubectl does.
func showNamespace(request Request) table.Show {
	if request.Namespace != "" {
		return table.Never
	}
	return table.Always
}

func namespaceColumn(request Request) column {
	return text("namespace", showNamespace(request), func(e *entry) string { return e.namespace })
}

func unitOf(r snapshot.Resource) table.Unit {
	if r == snapshot.CPU {
		return table.Millicores
	}
	return table.Bytes
}

// measure is a column that CPU and memory both have.
type measure struct {
	// name is added to the name of the resource: "request" gives the column cpu-request.
	name, header string
	show         table.Show
	gauge        table.Gauge
	cell         func(*entry, snapshot.Resource) table.Cell
}

// grouped returns the columns of the measures for one resource. A header that begins with % marks a percentage.
func grouped(r snapshot.Resource, measures ...measure) (all columns) {
	for _, m := range measures {
		unit := unitOf(r)
		if strings.HasPrefix(m.header, "%") {
			unit = table.Percent
		}
		all = append(all, column{
			table.Column{
				Name:  strings.TrimSuffix(r.String()+"-"+m.name, "-"),
				Group: strings.ToUpper(r.String()), Header: m.header,
				Unit: unit, Show: m.show, Gauge: m.gauge,
			},
			func(e *entry) table.Cell { return m.cell(e, r) },
		})
	}
	return all
}

// ofUsage returns a measure that needs metrics. If no member has metrics, its cell is empty and not zero.
func ofUsage(name, header string, show table.Show, amount func(*resourceSum) float64) measure {
	return measure{name: name, header: header, show: show, cell: func(e *entry, r snapshot.Resource) table.Cell {
		if e.measured == 0 {
			return table.Cell{}
		}
		return table.Number(amount(&e.resources[r]))
	}}
}

func used() measure {
	return ofUsage("", "USED", table.Primary, func(s *resourceSum) float64 { return s.used })
}

func unused(show table.Show) measure {
	return ofUsage("unused", "UNUSED", show, func(s *resourceSum) float64 { return s.unused })
}

func unlessZero(amount float64) table.Cell {
	if amount == 0 {
		return table.Cell{}
	}
	return table.Number(amount)
}

func request(show table.Show) measure {
	return measure{name: "request", header: "REQ", show: show, cell: func(e *entry, r snapshot.Resource) table.Cell {
		return unlessZero(e.resources[r].request)
	}}
}

func reserved(name, header string, show table.Show) measure {
	return measure{name: name, header: header, show: show, cell: func(e *entry, r snapshot.Resource) table.Cell {
		return unlessZero(e.resources[r].reserved)
	}}
}

// utilization is usage over requests, as the HPA computes it. No HPA would compute the total, so that is a plain ratio.
func utilization(show table.Show) measure {
	cell := func(e *entry, r snapshot.Resource) table.Cell {
		s := &e.resources[r]
		switch {
		case e.isTotal():
			return s.ofRequest.percent()
		case s.partialRequest:
			return table.Cell{}
		}
		return s.utilization.percent()
	}
	return measure{name: "request-percent", header: "%REQ", show: show, cell: cell}
}

// limit is the sum of the limits. It ends in "+" if some container has no limit.
func limit(show table.Show) measure {
	return measure{name: "limit", header: "LIM", show: show, cell: func(e *entry, r snapshot.Resource) table.Cell {
		if s := &e.resources[r]; s.limit > 0 && s.unlimited {
			return table.Number(s.limit).Marked("+")
		}
		return unlessZero(e.resources[r].limit)
	}}
}

// nearestLimit is the percentage of the container that is nearest to its limit. It has no total, because each limit
// applies to one container.
func nearestLimit(show table.Show) measure {
	return measure{"limit-percent", "%LIM", show, nearLimit(), func(e *entry, r snapshot.Resource) table.Cell {
		if e.isTotal() {
			return table.Cell{}
		}
		if r == snapshot.Memory && e.inOOMLoop != "" {
			// The container's memory is low or missing only because it has just been killed.
			return e.resources[r].nearest.percent().Urgent(table.OOM)
		}
		return e.resources[r].nearest.percent()
	}}
}

// Throttled is the name of the column %THR. Only a server with --enable-throttling can fill it.
const Throttled = "throttled"

// throttled shows "?" if a container has a CPU limit, but its throttled ratio is missing.
func throttled(show table.Show) column {
	return column{
		table.Column{
			Name: Throttled, Group: "CPU", Header: "%THR", Unit: table.Percent, Show: show,
			Gauge: table.Gauge{Warn: 5, Alarm: 25},
		},
		func(e *entry) table.Cell {
			switch {
			case e.isTotal():
				return table.Cell{}
			case len(e.withoutThrottling) > 0:
				return table.Cell{}.Marked("?")
			case e.throttled == nil:
				return table.Cell{}
			}
			return table.Number(100 * *e.throttled)
		},
	}
}

func restarts(show table.Show) columns {
	return columns{
		{table.Column{Name: "restarts", Header: "RESTARTS", Unit: table.Count, Show: show}, func(e *entry) table.Cell {
			if e.oomKilled && !e.isTotal() {
				return table.Number(e.restarts).Marked(table.OOM)
			}
			return table.Number(e.restarts)
		}},
		flag("oom-killed", func(e *entry) bool { return e.oomKilled }),
	}
}

// dataColumns are only in the data. They hold what the text shows as notes and marks.
func dataColumns(withoutMetrics func(*entry) tally) columns {
	return columns{
		flag("cpu-unlimited", func(e *entry) bool { return e.resources[snapshot.CPU].unlimited }),
		flag("memory-unlimited", func(e *entry) bool { return e.resources[snapshot.Memory].unlimited }),
		count("without-metrics", table.Never, func(e *entry) int { return withoutMetrics(e).count() }),
		text("reason", table.Never, func(e *entry) string { return strings.Join(withoutMetrics(e).reasons(), " ") }),
	}
}

func podDataColumns() columns { return dataColumns(func(e *entry) tally { return e.withoutMetrics }) }

func failingColumn() column {
	return text("failing", table.Never, func(e *entry) string { return strings.Join(e.failing.reasons(), ", ") })
}

func throttlingReasonColumn() column {
	return text("throttled-reason", table.Never, func(e *entry) string {
		return strings.Join(e.withoutThrottling.reasons(), " ")
	})
}

// resultOf returns a table of pods or containers, with its total. It hides %THR if throttling is not measured.
func resultOf(all columns, rows []table.Row, total *entry, members string) *Result {
	note := total.withoutMetrics.note(total.members, members)
	result := &Result{
		Table:   table.Table{Columns: all.definitions(), Rows: rows, Total: all.row(total, note)},
		Reasons: total.reasons(),
	}
	i := slices.IndexFunc(result.Columns, func(c table.Column) bool { return c.Name == Throttled })
	if i >= 0 && total.throttled == nil && len(total.withoutThrottling) == 0 {
		result.Columns[i].Show = table.Never
	}
	return result
}
