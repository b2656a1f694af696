package storage

import (
	"slices"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// ExtrasInterval is the number of resolutions between two reads of a node's full Summary.
const ExtrasInterval = 2

// extras is what only the full Summary gives.
type extras struct {
	history          responseHistory
	systemContainers table
	traffic          map[sample.StatKey]*trafficSeries
	// gauges is sorted by key.
	gauges []gauge
	// swap has each container's, on a node with swap. Before Kubernetes 1.36, with containerd, only the full Summary
	// has true values.
	swap map[sample.Key]containerSwap
	// failed is whether the last request failed.
	failed bool
}

type containerSwap struct {
	start sample.Time
	bytes int64
}

func (n *Node) newExtras() *extras {
	return &extras{history: newResponseHistory(ExtrasInterval * n.history.keepFor)}
}

// RecordExtras stores all that a full Summary gives beyond the CPU and memory of the node and its pods. It changes the
// report, and keeps no part of it.
func (n *Node) RecordExtras(report *sample.Report, machine sample.Machine, now sample.Instant) {
	report.Deduplicate()
	swap := map[sample.Key]containerSwap{}
	for _, s := range report.Samples {
		if s.Kind == sample.Container && s.Swap != sample.Absent && s.HasUsage() {
			swap[s.Key] = containerSwap{s.Start, s.Swap}
		}
	}
	report.Samples = slices.DeleteFunc(report.Samples, func(s sample.Sample) bool { return !isSystemContainer(s) })

	n.mu.Lock()
	defer n.mu.Unlock()
	if n.extras == nil || !n.extras.history.continues(report, machine, now) {
		n.extras = n.newExtras()
	}
	e := n.extras
	from := e.history.add(report, machine, now)
	e.failed = false
	e.swap = swap
	e.gauges = nextGauges(e.gauges, report.Gauges, now)
	e.traffic = nextTraffic(e.traffic, &from)
	e.systemContainers.follow(report.Samples, now)
	for i := range report.Samples {
		r := from.read(report.Samples[i])
		e.systemContainers.series[i].update(&r)
	}
}

// FailExtras notes that the full Summary could not be read.
func (n *Node) FailExtras(now sample.Instant) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.hasExtras(now) {
		n.extras = n.newExtras()
	}
	n.extras.failed = true
}

// hasExtras reports whether a full Summary has been read recently. The caller holds the lock.
func (n *Node) hasExtras(now sample.Instant) bool {
	return n.extras != nil && !n.extras.history.expired(now)
}

// extraAbsence says why an extra is not there. The caller holds the lock.
func (n *Node) extraAbsence(now sample.Instant) reason.Reason {
	// A fault of the whole node says more than a fault of the full Summary.
	if why := n.absence(now); why != reason.NotReported && why != reason.WaitingForScrape {
		return why
	}
	switch {
	case n.extras == nil:
		return reason.WaitingForScrape
	case n.extras.failed || !n.hasExtras(now):
		return reason.NoFullSummary
	}
	return reason.NotReported
}

// swapOf returns the swap that the full Summary gave for an instance of a container, or sample.Absent. The caller holds
// the lock.
func (n *Node) swapOf(key sample.Key, start sample.Time, now sample.Instant) int64 {
	if n.hasExtras(now) {
		if swap, found := n.extras.swap[key]; found && swap.start.Seconds() == start.Seconds() {
			return swap.bytes
		}
	}
	return sample.Absent
}

// systemContainer is the part of Value for keys that have no pod. The caller holds the lock.
func (n *Node) systemContainer(key sample.Key, now sample.Instant) sample.Value {
	if n.hasExtras(now) {
		e := n.extras
		if i, found := e.systemContainers.find(key); found {
			return e.systemContainers.series[i].value(e.history.answeredAt, e.history.maxWait())
		}
	}
	return sample.Value{Reason: n.extraAbsence(now)}
}

// withoutUID is where a stat is found if the kubelet gave its pod no UID.
func withoutUID(key sample.StatKey) sample.StatKey {
	key.Of.UID = 0
	return key
}
