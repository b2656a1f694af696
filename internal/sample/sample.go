// Package sample holds what a kubelet said, as plain numbers, whatever the
// format in which it said it. A [Report] is one response, and a [Value] is what
// storage makes of two.
package sample

import (
	"cmp"
	"time"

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

// IsWholeSecond reports whether t has no fraction of a second.
func (t Time) IsWholeSecond() bool { return t%1000 == 0 }

// Sub returns the time from earlier to t.
func (t Time) Sub(earlier Time) time.Duration { return time.Duration(t-earlier) * time.Millisecond }

// Absent stands in for a number that the kubelet did not give.
const Absent = -1

// Key names a container, or with no Container, a pod. The zero Key names the node,
// and one with only a Container names one of the node's system containers.
type Key struct {
	Pod, Container Hash
	// UID tells apart pods of one name. It is zero if the source has none.
	UID Hash
}

// In returns the key of one of the pod's containers.
func (k Key) In(container Hash) Key { return Key{Pod: k.Pod, Container: container, UID: k.UID} }

// SameName reports whether two keys differ at most in their UIDs.
func (k Key) SameName(other Key) bool { return k.Pod == other.Pod && k.Container == other.Container }

// Compare orders keys so that those differing only in UID are adjacent.
func (k Key) Compare(other Key) int {
	if k.Pod != other.Pod {
		return cmp.Compare(k.Pod, other.Pod)
	}
	if k.Container != other.Container {
		return cmp.Compare(k.Container, other.Container)
	}
	return cmp.Compare(k.UID, other.UID)
}

// Kind says what a sample describes.
type Kind uint8

// The kinds of sample.
const (
	Container Kind = iota
	Node
	// SystemContainer is the kubelet, the runtime, or all pods together.
	SystemContainer
)

// Sample is one reading of the CPU and memory of a node or a container.
type Sample struct {
	Key Key
	// Time and Start are zero if the kubelet gave none.
	Time, Start Time
	// Counter is the CPU time used so far, in nanoseconds.
	Counter int64
	// Rate is the kubelet's own value for the counter's growth per second.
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
