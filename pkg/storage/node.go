package storage

import (
	"slices"
	"sync"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// Node holds all that one kubelet has reported. It is safe for concurrent use. It is given plain data, so it calls
// nothing else while it holds its lock. A nil Node has not been scraped yet, and says so to Value, Extra, Gauge and
// Failure.
type Node struct {
	mu      sync.RWMutex
	history responseHistory
	usage   table
	// emptyPods are those that the last response listed without containers.
	emptyPods []sample.Hash
	// firstAnsweredAt is when the first response came, or the first after the values had expired.
	firstAnsweredAt sample.Instant

	failure       reason.Reason
	failureDetail string

	// extras is nil until the full Summary has been asked for.
	extras *extras
}

// Outcome is what one response did to a node.
type Outcome struct {
	// InvalidSamples counts the samples that could be read, but cannot be true.
	InvalidSamples int
	// Judged counts the new samples that show how exact the Summary is. Of those, Estimated ended a window that had
	// another sample within it, and BadKubeletRates had no kubelet's rate that fits.
	Judged, Estimated, BadKubeletRates int
	// Explanations has what happened to each series that did not simply advance, if the caller asked for that.
	Explanations []Explanation
}

// Record stores the CPU and memory of a response. It changes the report's samples, and keeps no part of it.
func (n *Node) Record(report *sample.Report, machine sample.Machine, now sample.Instant) Outcome {
	return n.record(report, machine, now, false)
}

// RecordAndExplain is Record, and also fills Outcome.Explanations.
func (n *Node) RecordAndExplain(report *sample.Report, machine sample.Machine, now sample.Instant) Outcome {
	return n.record(report, machine, now, true)
}

func (n *Node) record(report *sample.Report, machine sample.Machine, now sample.Instant, explain bool) Outcome {
	report.Samples = slices.DeleteFunc(report.Samples, isSystemContainer)
	report.Deduplicate()
	markPodsWithoutMemory(report.Samples)

	n.mu.Lock()
	defer n.mu.Unlock()
	if n.history.expired(now) {
		n.firstAnsweredAt = now
	}
	if !n.history.continues(report, machine, now) {
		n.usage = table{}
	}
	from := n.history.add(report, machine, now)
	n.failure, n.failureDetail = reason.None, ""
	n.emptyPods = append(n.emptyPods[:0], report.EmptyPods...)

	var outcome Outcome
	n.usage.follow(report.Samples, now)
	for i := range report.Samples {
		r := from.read(report.Samples[i])
		result := n.usage.series[i].update(&r)
		outcome.count(&r, result.accuracy)
		if explain && (result.Decision != Divided || !result.NewValue) {
			outcome.Explanations = append(outcome.Explanations, result)
		}
	}
	return outcome
}

func isSystemContainer(s sample.Sample) bool { return s.Kind == sample.SystemContainer }

func (o *Outcome) count(r *reading, a accuracy) {
	if r.fault == reason.InvalidSample && r.Fault == reason.None {
		o.InvalidSamples++
	}
	if a != notJudged {
		o.Judged++
	}
	if a == estimated {
		o.Estimated++
	}
	if a == badKubeletRate {
		o.BadKubeletRates++
	}
}

// Fail notes a failed scrape. The detail may name the node's address.
func (n *Node) Fail(why reason.Reason, detail string, now sample.Instant) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.failure, n.failureDetail = why, detail
	// A panic may have left a response half recorded.
	if n.history.expired(now) || why == reason.InternalError {
		n.usage = table{}
	}
}

// Forget drops all values, because they came from another machine than the node.
func (n *Node) Forget() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.history = newResponseHistory(n.history.keepFor)
	n.usage, n.extras = table{}, nil
}

// Value returns the CPU and memory of a container, or of the node.
func (n *Node) Value(key sample.Key, now sample.Instant) sample.Value {
	if n == nil {
		return sample.Value{Reason: reason.WaitingForScrape}
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	if key.Pod == 0 && key.Container != 0 {
		return n.systemContainer(key, now)
	}
	i, found := n.usage.find(key)
	if !found || n.history.expired(now) {
		return sample.Value{
			Reason: n.absence(now), Updated: n.history.answeredAt, PodIsEmpty: slices.Contains(n.emptyPods, key.Pod),
		}
	}
	value := n.usage.series[i].value(n.history.answeredAt, n.history.maxWait())
	value.HasUID = n.usage.keys[i].UID != 0
	if value.Swap == sample.Absent {
		value.Swap = n.swapOf(key, value.Start, now)
	}
	return value
}

// absence says why something has no series. The caller holds the lock.
func (n *Node) absence(now sample.Instant) reason.Reason {
	switch {
	case n.failure != reason.None:
		return n.failure
	case n.history.answeredAt == sample.LongAgo:
		return reason.WaitingForScrape
	case n.history.expired(now):
		// No scrape has failed, so none has been made.
		return reason.OutOfResources
	}
	if i, found := n.usage.find(sample.Key{}); found && n.usage.series[i].withheld == reason.WrongNode {
		return reason.WrongNode
	}
	return reason.NotReported
}

// Reports says whether the last response held the container under exactly that UID.
func (n *Node) Reports(key sample.Key) bool {
	n.mu.RLock()
	defer n.mu.RUnlock()
	_, found := n.usage.search(key)
	return found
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
	// Warming counts those of the first response, or the first after an outage, that still need a second sample.
	Warming int
	// NodeWarming is whether the node's own is among them.
	NodeWarming bool
}

// Tally counts the node's series as they are at this moment.
func (n *Node) Tally(now sample.Instant) Tally {
	n.mu.RLock()
	defer n.mu.RUnlock()
	var tally Tally
	if n.history.expired(now) {
		return tally
	}
	for i := range n.usage.series {
		s, isNode := &n.usage.series[i], n.usage.keys[i].Pod == 0
		switch why := s.reason(n.history.answeredAt, n.history.maxWait()); {
		case why == reason.WaitingForSecondSample && s.firstSeen == n.firstAnsweredAt && s.time == 0:
			tally.Warming++
			tally.NodeWarming = tally.NodeWarming || isNode
		case why == reason.None && isNode:
			tally.Nodes++
		case why == reason.None:
			tally.Containers++
		}
	}
	return tally
}
