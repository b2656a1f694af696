package storage

import (
	"slices"
	"sync"
	"time"

	"github.com/metricsserver/metrics-server/internal/ident"
	"github.com/metricsserver/metrics-server/internal/mono"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
)

// Node holds all that one kubelet has reported. It is safe for concurrent use. A
// nil Node can be read, and has not been scraped yet.
type Node struct {
	keepFor time.Duration

	mu sync.RWMutex
	// keys is sorted, and says what each of series is. It stands apart so that a
	// search touches little memory.
	keys   []sample.Key
	series []series
	// gauges is sorted by key.
	gauges []gauge
	boot   ident.Key

	firstAnsweredAt, answeredAt, clockMovedAt mono.Instant

	failure       reason.Reason
	failureDetail string
}

// Record takes a kubelet's reply. It reorders the report, and keeps no part of it.
func (n *Node) Record(report *sample.Report, machine sample.Machine, now mono.Instant) {
	samples := distinct(report.Samples)

	n.mu.Lock()
	defer n.mu.Unlock()
	if n.answeredAt == mono.LongAgo {
		n.firstAnsweredAt = now
	}
	if rebooted := n.boot != 0 && machine.Boot != 0 && n.boot != machine.Boot; rebooted || n.expired(now) {
		n.dropValues()
	}
	if report.ClockMoved {
		n.clockMovedAt = now
	}
	n.boot, n.answeredAt, n.failure, n.failureDetail = machine.Boot, now, reason.None, ""

	n.alignSeries(samples)
	a := arrival{now: now, machine: machine, exactTimes: report.ExactTimes, clockSettled: n.clockMovedAt.Add(samplePeriod)}
	for i := range samples {
		n.series[i].update(samples[i], &a)
	}
	n.gauges = nextGauges(n.gauges, report.Gauges, now)
}

// alignSeries makes n.series[i] the series of samples[i], and drops all others.
func (n *Node) alignSeries(samples []sample.Sample) {
	if slices.EqualFunc(n.keys, samples, func(key sample.Key, s sample.Sample) bool { return key == s.Key }) {
		return
	}
	keys, aligned := make([]sample.Key, len(samples)), make([]series, len(samples))
	for i := range samples {
		keys[i] = samples[i].Key
		if known := n.find(samples[i].Key); known != nil {
			aligned[i] = *known
		}
	}
	n.keys, n.series = keys, aligned
}

// find returns the series of that key. A missing UID, on either side, matches
// any UID as long as the name is unique.
func (n *Node) find(key sample.Key) *series {
	i, exact := slices.BinarySearchFunc(n.keys, key, sample.Key.Compare)
	if exact {
		return &n.series[i]
	}
	named := func(i int) bool {
		return 0 <= i && i < len(n.keys) && n.keys[i].Pod == key.Pod && n.keys[i].Item == key.Item
	}
	switch {
	case key.UID == 0 && named(i) && !named(i+1):
		return &n.series[i]
	case named(i-1) && n.keys[i-1].UID == 0 && !named(i):
		return &n.series[i-1]
	}
	return nil
}

func (n *Node) dropValues() { n.keys, n.series, n.gauges = nil, nil, nil }

// Fail notes a failed scrape. The detail may name the node's address.
func (n *Node) Fail(why reason.Reason, detail string, now mono.Instant) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.failure, n.failureDetail = why, detail
	if n.expired(now) {
		n.dropValues()
	}
}

func (n *Node) expired(now mono.Instant) bool { return now.Sub(n.answeredAt) > n.keepFor }

// absence says why something that has no series has none.
func (n *Node) absence(now mono.Instant) reason.Reason {
	switch {
	case n.failure != reason.None:
		return n.failure
	case n.expired(now):
		return reason.WaitingForScrape
	}
	return reason.NotReported
}

// Value returns the value under key. The zero key is the node's own.
func (n *Node) Value(key sample.Key, now mono.Instant) Value {
	if n == nil {
		return Value{Reason: reason.WaitingForScrape}
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	e := n.find(key)
	if e == nil || n.expired(now) {
		return Value{Reason: n.absence(now)}
	}
	return e.value(now)
}

// Failure returns why the last scrape failed, or reason.None.
func (n *Node) Failure() (why reason.Reason, detail string) {
	if n == nil {
		return reason.None, ""
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.failure, n.failureDetail
}

// Tally counts a node's series.
type Tally struct {
	// Nodes and Containers count the series that have a value.
	Nodes, Containers int
	// Warming counts those of the first reply that still need a second sample.
	Warming int
}

// Tally counts the node's series as they are at this moment.
func (n *Node) Tally(now mono.Instant) Tally {
	n.mu.RLock()
	defer n.mu.RUnlock()
	var tally Tally
	if n.expired(now) {
		return tally
	}
	for i := range n.series {
		e := &n.series[i]
		switch why := e.reason(now); {
		case e.kind != sample.Node && e.kind != sample.Container:
		case why == reason.WaitingForSecondSample && e.firstSeen == n.firstAnsweredAt:
			tally.Warming++
		case why == reason.None && e.kind == sample.Node:
			tally.Nodes++
		case why == reason.None:
			tally.Containers++
		}
	}
	return tally
}
