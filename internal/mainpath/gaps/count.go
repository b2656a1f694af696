package gaps

import (
	"iter"
	"slices"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// maxExamples is how many pods a group names. A group names all its nodes, but keeps a detail only for this many.
const maxExamples = 20

// Count sorts nodes or pods by why they lack metrics. The zero value is empty, and takes no memory
// until something is missing.
type Count struct {
	served int
	// groups is in the order of reasons.
	groups []group
}

// group is the objects that lack metrics for one reason.
type group struct {
	why reason.Reason
	// count is the number of objects, and lasting the number of those that waiting is not expected to fix.
	count, lasting int
	// examples names some of the objects. If any are lasting, it names only those.
	examples []reason.Example
}

// Of counts the objects of a list.
func Of(objects iter.Seq2[*usage.Item, usage.Absence]) (c Count) {
	for item, absence := range objects {
		switch {
		case absence.Reason != reason.None:
			c.add(item, absence, absence.IsLasting())
		case item.IsNode() && item.ScrapeFailure != reason.None:
			// The node still has values, but it will lose them unless the next scrape works.
			c.add(item, usage.Absence{Reason: item.ScrapeFailure}, false)
		default:
			c.served++
		}
	}
	return c
}

func (c *Count) add(item *usage.Item, absence usage.Absence, lasting bool) {
	// A pod in which nothing runs has nothing to measure.
	if absence.Reason == reason.NotRunning {
		return
	}
	i, found := c.find(absence.Reason)
	if !found {
		c.groups = slices.Insert(c.groups, i, group{why: absence.Reason})
	}
	g := &c.groups[i]
	g.count++
	if lasting {
		if g.lasting == 0 {
			g.examples = nil // None of the earlier examples is lasting.
		}
		g.lasting++
	}
	if !lasting && g.lasting > 0 {
		return
	}
	example := reason.Example{Namespace: item.Namespace, Name: item.Name, Node: absence.Node}
	if len(g.examples) < maxExamples {
		example.Detail = absence.Detail
	} else if !item.IsNode() {
		return
	}
	g.examples = append(g.examples, example)
}

func (c *Count) find(why reason.Reason) (int, bool) {
	return slices.BinarySearchFunc(c.groups, why, func(g group, why reason.Reason) int { return int(g.why) - int(why) })
}

// of returns an empty group if nothing has that reason.
func (c *Count) of(why reason.Reason) group {
	if i, found := c.find(why); found {
		return c.groups[i]
	}
	return group{why: why}
}

// unwanted returns the groups, largest first, without the objects that --node-selector excludes on purpose.
func (c *Count) unwanted() []group {
	groups := slices.DeleteFunc(slices.Clone(c.groups), func(g group) bool { return g.why == reason.OutsideSelector })
	slices.SortStableFunc(groups, func(a, b group) int { return b.count - a.count })
	return groups
}

func (c *Count) isLarge() bool { return c.served+total(c.groups) > largeCluster }

func total(groups []group) (objects int) {
	for _, g := range groups {
		objects += g.count
	}
	return objects
}

// Report answers a list with report=gaps. It reveals nothing that a get of each object would not reveal.
func (c *Count) Report() reason.Report {
	report := reason.Report{Kind: reason.ReportKind, Served: c.served}
	for _, g := range c.unwanted() {
		report.Gaps = append(report.Gaps, reason.Gap{
			Reason: g.why.String(), Cause: g.why.Cause(), Advice: g.why.Advice(),
			Count: g.count, Lasting: g.lasting, Examples: g.examples,
		})
	}
	return report
}
