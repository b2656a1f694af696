package sample

import (
	"slices"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

// Machine is what the Node object says that bears on its samples.
type Machine struct {
	// Cores and Memory are the capacity, or zero if unknown.
	Cores, Memory int64
	Boot          Hash
	Windows       bool
	HasSwap       bool
}

// Report is one response of one kubelet. Keys may repeat, in any order. The zero
// value is empty.
type Report struct {
	Samples []Sample
	Traffic []Traffic
	Gauges  []Gauge
	// Origin names the endpoint, if it is not the kubelet's own. Counters of
	// different origins have nothing to do with each other.
	Origin Hash
	// OtherNode is the node that the response names, if that is not the one that was asked.
	OtherNode string
	// Sent and Received are the request's times on the kubelet's clock, to within a second.
	Sent, Received Time
	// EmptyPods has the pods that the response names without any container.
	EmptyPods []Hash
	// ListsPods is set if the response names any pod, with or without containers.
	ListsPods bool
	// ExactTimes is false if a time with no fraction of a second may have been cut.
	ExactTimes bool
	// ClockMoved is set if the kubelet's clock was set since its last response.
	ClockMoved bool
	// BadEntries counts the entries that could not be read.
	BadEntries int
}

// Reset empties the report and keeps its memory.
func (r *Report) Reset() {
	*r = Report{Samples: r.Samples[:0], Traffic: r.Traffic[:0], Gauges: r.Gauges[:0], EmptyPods: r.EmptyPods[:0]}
}

// Sort orders the samples by key.
func (r *Report) Sort() {
	slices.SortFunc(r.Samples, func(a, b Sample) int { return a.Key.Compare(b.Key) })
}

// Deduplicate orders the samples by key, and leaves only the live instance of each key.
func (r *Report) Deduplicate() {
	r.Sort()
	rest, kept := r.Samples, r.Samples[:0]
	for len(rest) > 0 {
		n := 1
		for n < len(rest) && rest[n].Key == rest[0].Key {
			n++
		}
		kept = append(kept, Live(rest[:n], 0))
		rest = rest[n:]
	}
	r.Samples = kept
}

// DisownNode withholds what a report says of the node itself, since another node gave it.
func (r *Report) DisownNode() {
	r.Samples = slices.DeleteFunc(r.Samples, func(s Sample) bool { return s.Key.Pod == 0 })
	r.Traffic = slices.DeleteFunc(r.Traffic, func(t Traffic) bool { return t.Key.Of.Pod == 0 })
	r.Gauges = slices.DeleteFunc(r.Gauges, func(g Gauge) bool { return g.Key.Of.Pod == 0 })
	node := Blank(Node)
	node.Fault = reason.WrongNode
	r.Samples = append(r.Samples, node)
}
