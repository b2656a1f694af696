// Package sample holds what a kubelet said, as plain numbers, whatever the
// format in which it said it.
package sample

import (
	"cmp"
	"slices"
	"time"

	"github.com/metricsserver/metrics-server/internal/ident"
	"github.com/metricsserver/metrics-server/internal/reason"
)

// Time is a moment on a kubelet's clock, in Unix milliseconds. Zero is unknown.
type Time int64

// TimeOf converts t. A time that no working clock shows becomes zero.
func TimeOf(t time.Time) Time {
	if seconds := t.Unix(); seconds <= 0 || seconds >= MaxSeconds {
		return 0
	}
	return Time(t.UnixMilli())
}

// MaxSeconds is the year 2200, where believable times end.
const MaxSeconds = 7_258_118_400

// Seconds returns t in whole Unix seconds, the precision that all sources share.
func (t Time) Seconds() int64 { return int64(t) / 1000 }

// Sub returns the time from earlier to t.
func (t Time) Sub(earlier Time) time.Duration { return time.Duration(t-earlier) * time.Millisecond }

// Absent stands in for a number that the kubelet did not give.
const Absent = -1

// Key says what a sample or gauge describes. The node's own have no Pod.
type Key struct {
	Pod ident.Key
	// Item is a container's name, or comes from Figure.Of.
	Item ident.Key
	// UID tells apart pods of one name. It is zero if the source has none.
	UID ident.Key
}

// Compare orders keys so that those differing only in UID are adjacent.
func (k Key) Compare(other Key) int {
	if k.Pod != other.Pod {
		return cmp.Compare(k.Pod, other.Pod)
	}
	if k.Item != other.Item {
		return cmp.Compare(k.Item, other.Item)
	}
	return cmp.Compare(k.UID, other.UID)
}

// Kind says what sort of counter a sample carries.
type Kind uint8

// The kinds of sample.
const (
	Container Kind = iota
	Node
	SystemContainer
	// Traffic counts bytes, and has no memory figures.
	Traffic
)

// Sample is one reading of a counter, with the memory figures taken beside it.
type Sample struct {
	Key Key
	// Time and Start are zero if the kubelet gave none.
	Time, Start Time
	// Counter is CPU nanoseconds, or bytes for Traffic.
	Counter int64
	// Rate is the kubelet's own figure for the counter's growth per second.
	Rate       int64
	WorkingSet int64
	Swap       int64
	Kind       Kind
	// Fault is set when the entry could not be read.
	Fault reason.Reason
}

// Blank returns a sample with every number absent.
func Blank(kind Kind) Sample {
	return Sample{Kind: kind, Counter: Absent, Rate: Absent, WorkingSet: Absent, Swap: Absent}
}

// Empty reports whether the sample holds only zeros, which kubelets make up
// when the runtime gives them nothing.
func (s *Sample) Empty() bool { return s.Counter <= 0 && s.Rate <= 0 && s.WorkingSet <= 0 }

// Complete reports whether the sample has both a counter and a working set.
func (s *Sample) Complete() bool { return s.Fault == reason.None && s.Counter > 0 && s.WorkingSet > 0 }

// Gauge is a figure that needs no second reading.
type Gauge struct {
	Key   Key
	Time  Time
	Value float64
}

// Machine is what the Node object says that bears on its samples.
type Machine struct {
	// Cores is the CPU capacity, or zero if unknown.
	Cores   int64
	Boot    ident.Key
	Windows bool
	HasSwap bool
}

// Report is one reply of one kubelet. Keys may repeat, in any order.
type Report struct {
	Samples []Sample
	Gauges  []Gauge
	// Origin names the endpoint, if it is not the kubelet's own. Counters of
	// different origins have nothing to do with each other.
	Origin ident.Key
	// OtherNode is the node that the reply names, if that is not the one that was asked.
	OtherNode string
	// OtherMachine is set if earlier replies came from something else at another address.
	OtherMachine bool
	// Sent and Received are the request's times on the kubelet's clock, to within a second.
	Sent, Received Time
	// StartedAt returns when a container started by its pod's status, or zero. It may be nil.
	StartedAt func(Key) Time
	// ListsPods is set if the reply names any pod, with or without containers.
	ListsPods bool
	// LacksExtras is set if the reply is not the full Summary, which was wanted.
	LacksExtras bool
	// ExactTimes is false if times are cut to whole seconds.
	ExactTimes bool
	// ClockMoved is set if the kubelet's clock was set since its last reply.
	ClockMoved bool
	// BadEntries counts the entries that could not be read.
	BadEntries int
}

// Reset empties the report and keeps its memory.
func (r *Report) Reset() { *r = Report{Samples: r.Samples[:0], Gauges: r.Gauges[:0]} }

// DisownNode withholds what a report says of the node itself, since another node gave it.
func (r *Report) DisownNode() {
	r.Samples = slices.DeleteFunc(r.Samples, func(s Sample) bool { return s.Key.Pod == 0 })
	r.Gauges = slices.DeleteFunc(r.Gauges, func(g Gauge) bool { return g.Key.Pod == 0 })
	node := Blank(Node)
	node.Fault = reason.WrongNode
	r.Samples = append(r.Samples, node)
}
