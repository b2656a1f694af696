package storage

import (
	"cmp"
	"slices"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

type gauge struct {
	sample.Gauge
	updated   sample.Instant
	ambiguous bool
}

func findGauge(gauges []gauge, key sample.StatKey) *gauge {
	i, found := slices.BinarySearchFunc(gauges, key,
		func(g gauge, key sample.StatKey) int { return g.Key.Compare(key) })
	if !found {
		return nil
	}
	return &gauges[i]
}

// nextGauges returns the reported gauges, sorted, each with the moment at which
// its time last moved.
func nextGauges(previous []gauge, reported []sample.Gauge, now sample.Instant) []gauge {
	if len(reported) == 0 {
		return nil
	}
	slices.SortFunc(reported, func(a, b sample.Gauge) int { return a.Key.Compare(b.Key) })
	next := make([]gauge, 0, len(reported))
	for _, g := range reported {
		if n := len(next); n > 0 && next[n-1].Key == g.Key {
			next[n-1].ambiguous = next[n-1].ambiguous || next[n-1].Value != g.Value
			continue
		}
		updated := now
		if old := findGauge(previous, g.Key); old != nil && old.Time == g.Time {
			updated = old.updated
		}
		next = append(next, gauge{Gauge: g, updated: updated})
	}
	return next
}

// Gauge returns a stat that needs no window, or the reason why there is none.
func (n *Node) Gauge(key sample.StatKey, now sample.Instant) (sample.Gauge, reason.Reason) {
	if n == nil {
		return sample.Gauge{}, reason.WaitingForScrape
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	if !n.hasExtras(now) {
		return sample.Gauge{}, n.extraAbsence(now)
	}
	g := cmp.Or(findGauge(n.extras.gauges, key), findGauge(n.extras.gauges, withoutUID(key)))
	switch {
	case g == nil:
		why := n.extraAbsence(now)
		if why == reason.NotReported && key.Stat.IsPressure() &&
			!slices.ContainsFunc(n.extras.gauges, func(g gauge) bool { return g.Key.Stat.IsPressure() }) {
			why = reason.PressureOff
		}
		return sample.Gauge{}, why
	case g.ambiguous:
		return sample.Gauge{}, reason.AmbiguousSample
	case n.extras.history.answeredAt.Sub(g.updated) > maxStandstill:
		return sample.Gauge{}, reason.StaleSample
	}
	return g.Gauge, reason.None
}
