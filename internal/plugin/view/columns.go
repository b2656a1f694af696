package view

import (
	"slices"
	"strings"

	"github.com/metricsserver/metrics-server/internal/plugin/snapshot"
	"github.com/metricsserver/metrics-server/internal/plugin/table"
)

// entry is the value behind a row. Each view sets the names that it has, and a total has none.
type entry struct {
	namespace, name, pod, kind, node string
	sum
	// nodes is for the view of nodes, in which sum has their pods.
	nodes nodeSum
}

func (e *entry) isTotal() bool { return e.name == "" }

// nearLimit is for a percentage of what cannot be exceeded.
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

// showNamespace leaves the column out of the text for one namespace, as in kubectl.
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
	// name follows that of the resource.
	name, header string
	show         table.Show
	gauge        table.Gauge
	cell         func(*entry, snapshot.Resource) table.Cell
}

// grouped gives the measures to one resource. Those with a header that begins with % are percentages.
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

// ofUsage is an amount that takes metrics, and so is missing, not zero, if no member has any.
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

// utilization is the HPA's. A total, which no HPA would compute, is a plain ratio.
func utilization(show table.Show) measure {
	return measure{"request-percent", "%REQ", show, table.Gauge{}, func(e *entry, r snapshot.Resource) table.Cell {
		if s := &e.resources[r]; e.isTotal() {
			return s.ofRequest.percent()
		} else if !s.partialRequest {
			return s.utilization.percent()
		}
		return table.Cell{}
	}}
}

// limit ends in + where some container has none.
func limit(show table.Show) measure {
	return measure{name: "limit", header: "LIM", show: show, cell: func(e *entry, r snapshot.Resource) table.Cell {
		if s := &e.resources[r]; s.limit > 0 && s.unlimited {
			return table.Number(s.limit).Marked("+")
		}
		return unlessZero(e.resources[r].limit)
	}}
}

// nearestLimit has no total, since limits are met one by one.
func nearestLimit(show table.Show) measure {
	return measure{"limit-percent", "%LIM", show, nearLimit(), func(e *entry, r snapshot.Resource) table.Cell {
		if e.isTotal() {
			return table.Cell{}
		}
		if r == snapshot.Memory && e.inOOMLoop != "" {
			// Its memory is low or missing only because it has just been killed.
			return e.resources[r].nearest.percent().Overruled(table.OOM)
		}
		return e.resources[r].nearest.percent()
	}}
}

// Throttled is the name of the column that only some servers fill.
const Throttled = "throttled"

// throttled is ? where a value should be and is not.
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
			case len(e.unthrottled) > 0:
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

// caveats give programs what the text has as notes and marks.
func caveats(lacking func(*entry) tally) columns {
	return columns{
		flag("cpu-unlimited", func(e *entry) bool { return e.resources[snapshot.CPU].unlimited }),
		flag("memory-unlimited", func(e *entry) bool { return e.resources[snapshot.Memory].unlimited }),
		count("without-metrics", table.Never, func(e *entry) int { return lacking(e).count() }),
		text("reason", table.Never, func(e *entry) string { return strings.Join(lacking(e).reasons(), " ") }),
	}
}

func podCaveats() columns { return caveats(func(e *entry) tally { return e.lacking }) }

// failingCaveat comes last, so that the older columns of CSV keep their places.
func failingCaveat() column {
	return text("failing", table.Never, func(e *entry) string { return strings.Join(e.failing.reasons(), ", ") })
}

func throttlingCaveat() column {
	return text("throttled-reason", table.Never, func(e *entry) string {
		return strings.Join(e.unthrottled.reasons(), " ")
	})
}

// resultOf ends a table of pods or containers with its total.
func resultOf(all columns, rows []table.Row, total *entry, members string) *Result {
	note := total.lacking.note(total.members, members)
	result := &Result{
		Table:   table.Table{Columns: all.definitions(), Rows: rows, Total: all.row(total, note)},
		Reasons: total.reasons(),
	}
	i := slices.IndexFunc(result.Columns, func(c table.Column) bool { return c.Name == Throttled })
	if i >= 0 && total.throttled == nil && len(total.unthrottled) == 0 {
		result.Columns[i].Show = table.Never
	}
	return result
}
