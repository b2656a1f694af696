package storage

import (
	"github.com/metricsserver/metrics-server/internal/mono"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
)

// extras is what only the full Summary gives. It can fail while CPU and memory
// go on, so it ages by itself. The zero value holds nothing.
type extras struct {
	table
	// gauges is sorted by key.
	gauges     []gauge
	answeredAt mono.Instant
	// lacking is whether the last reply could not have held any.
	lacking bool
}

// splitExtras reorders samples into those of nodes and containers, and the rest.
func splitExtras(samples []sample.Sample) (usage, rest []sample.Sample) {
	n := 0
	for i := range samples {
		if kind := samples[i].Kind; kind == sample.Node || kind == sample.Container {
			samples[n], samples[i] = samples[i], samples[n]
			n++
		}
	}
	return samples[:n], samples[n:]
}

func (n *Node) recordExtras(report *sample.Report, samples []sample.Sample, a *arrival) (invalid int) {
	if n.extrasExpired(a.now) {
		n.extras = extras{}
	}
	if n.extras.lacking = report.LacksExtras; report.LacksExtras {
		return 0
	}
	n.extras.gauges, n.extras.answeredAt = nextGauges(n.extras.gauges, report.Gauges, a.now), a.now
	return n.extras.record(samples, a)
}

func (n *Node) extrasExpired(now mono.Instant) bool { return now.Sub(n.extras.answeredAt) > n.keepFor }

func (n *Node) extraAbsence(now mono.Instant) reason.Reason {
	if n.extras.lacking && n.failure == reason.None {
		return reason.NoFullSummary
	}
	return n.absence(now)
}

// Extra returns the value of a network counter or a system container.
func (n *Node) Extra(key sample.Key, now mono.Instant) Value {
	if n == nil {
		return Value{Reason: reason.WaitingForScrape}
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	e := n.extras.find(key)
	if e == nil || n.extrasExpired(now) {
		return Value{Reason: n.extraAbsence(now)}
	}
	return e.value(n.extras.answeredAt)
}
