package api

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/warning"

	"github.com/metricsserver/metrics-server/internal/reason"
)

// These bound the warning to about 1.5 KiB.
const (
	warnedReasons = 3
	warnedNames   = 3
	warnedName    = 63
)

// missingNodes groups by reason the nodes that a list lacks.
type missingNodes []missingGroup

type missingGroup struct {
	why   reason.Reason
	count int
	names []string
}

func (m *missingNodes) add(name string, why reason.Reason) {
	i := slices.IndexFunc(*m, func(g missingGroup) bool { return g.why == why })
	if i < 0 {
		i, *m = len(*m), append(*m, missingGroup{why: why})
	}
	group := &(*m)[i]
	if group.count++; group.count <= warnedNames {
		group.names = append(group.names, reason.Printable(name, warnedName))
	}
}

// warn tells the client how many nodes are missing, which, why, and what to do.
func (m missingNodes) warn(ctx context.Context, served int) {
	if len(m) == 0 {
		return
	}
	slices.SortStableFunc(m, func(a, b missingGroup) int { return b.count - a.count })
	var sentences []string
	total, unexplained := 0, 0
	for i, group := range m {
		total += group.count
		if i >= warnedReasons {
			unexplained += group.count
			continue
		}
		which := strings.Join(group.names, ", ")
		if more := group.count - len(group.names); more > 0 {
			which += fmt.Sprintf(" and %d more", more)
		}
		sentences = append(sentences, fmt.Sprintf("%s [%s]: %s; %s.", which, group.why, group.why.Cause(), group.why.Advice()))
	}
	if unexplained > 0 {
		sentences = append(sentences, fmt.Sprintf("%d more for other reasons; kubectl top node NAME explains each.", unexplained))
	}
	warning.AddWarning(ctx, "", fmt.Sprintf("no metrics for %d of %d nodes: %s", total, total+served, strings.Join(sentences, " ")))
}
