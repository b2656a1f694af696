package gaps

import (
	"fmt"
	"strings"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// These bound a warning on nodes to about 1.5 KiB.
const (
	warnedReasons = 3
	warnedNames   = 3
	warnedName    = 63
)

// AddListed counts an object that a list selects, whether or not it has metrics.
//
// A pod that has just started does not count as a gap, unless its kubelet fails. Otherwise most lists would warn.
func (c *Count) AddListed(item *usage.Item, absence usage.Absence) {
	switch {
	case absence.Reason == reason.None:
		c.served++
	case item.IsNode(), absence.IsLasting() && (!absence.IsNew || absence.Reason == item.ScrapeFailure):
		c.add(item, absence, absence.IsLasting())
	}
}

// NodeWarning says how many nodes a list lacks, which, why, and what to do. It is empty if there are none.
func (c *Count) NodeWarning() string {
	groups := c.unwanted()
	if len(groups) == 0 {
		return ""
	}
	return fmt.Sprintf("no metrics for %d of %d nodes: %s", total(groups), total(groups)+c.served, nameNodes(groups))
}

// PodWarning says how many pods a list lacks, the main reason, and the command that says more. It is empty if
// there are none. It names no node and no address, because the user may have access to only one namespace.
func (c *Count) PodWarning() string {
	groups := c.unwanted()
	if len(groups) == 0 && c.served == 0 {
		// If --node-selector excludes every pod, say so. Otherwise the list would be empty with no explanation.
		groups = c.groups
	}
	if len(groups) == 0 {
		return ""
	}
	main, missing, share := groups[0], total(groups), ""
	if main.count < missing {
		share = fmt.Sprintf(", %d of them for one reason", main.count)
	}
	return fmt.Sprintf("no metrics for %d of %d pods%s [%s]: %s; for the fix, run kubectl top pod -n %s %s",
		missing, missing+c.served, share, main.why, main.why.Cause(), main.examples[0].Namespace, main.examples[0].Name)
}

// OldValuesWarning names the nodes that still have values after a failed scrape. It is empty if there are none.
func OldValuesWarning(served ...*usage.Item) string {
	var failing Count
	named := map[inventory.Name]bool{}
	for _, item := range served {
		if item.ScrapeFailure != reason.None && !named[item.Node] {
			named[item.Node] = true
			node := usage.Item{Position: inventory.Position{Name: item.Node.Value()}}
			failing.add(&node, usage.Absence{Reason: item.ScrapeFailure}, false)
		}
	}
	if len(named) == 0 {
		return ""
	}
	return "serving old values, since the last scrape failed for " + nameNodes(failing.unwanted())
}

func nameNodes(groups []group) string {
	var sentences []string
	for _, g := range groups[:min(len(groups), warnedReasons)] {
		var names []string
		for _, node := range g.examples[:min(len(g.examples), warnedNames)] {
			names = append(names, reason.Printable(node.Name, warnedName))
		}
		which := strings.Join(names, ", ")
		if more := g.count - len(names); more > 0 {
			which += fmt.Sprintf(" and %d more", more)
		}
		sentences = append(sentences, fmt.Sprintf("%s [%s]: %s; %s.", which, g.why, g.why.Cause(), g.why.Advice()))
	}
	if len(groups) > warnedReasons {
		sentences = append(sentences, fmt.Sprintf("%d more for other reasons; kubectl top node NAME explains each.",
			total(groups[warnedReasons:])))
	}
	return strings.Join(sentences, " ")
}
