// Package sample holds what a kubelet said, as plain numbers, whatever the format in which it said it.
//
// A [Sample] is one measurement of the CPU and memory of a node or a container. A [Report] is one response of a
// kubelet, with all its samples. A [Value] is what storage makes of two samples, and is what the API serves.
//
// There are two clocks. A [Time] is on a kubelet's clock, and an [Instant] is on ours.
package sample

import (
	"cmp"
	"math"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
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

// maxStartDelay is the usual limit on the time from a container's creation to its start.
const maxStartDelay = 10 * time.Second

// IsSameStart reports whether a sample's start time and one in a pod's status are of the same instance. The kubelet's
// stats give the container's creation as its start, so they are a little earlier.
func IsSameStart(inSample, inStatus Time) bool {
	return inSample != 0 && inSample.Seconds() <= inStatus.Seconds() && inStatus.Sub(inSample) <= maxStartDelay
}

// Absent stands in for a number that the kubelet did not give.
const Absent = -1

// NoCounter stands in for a CPU counter that the kubelet did not give.
const NoCounter uint64 = math.MaxUint64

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
	// StatusStart is when the container started according to its pod's status, or zero.
	StatusStart Time
	// Counter is the CPU time used so far, in nanoseconds, or NoCounter. A large node passes 2^63 within a year.
	Counter uint64
	// Rate is the kubelet's own value for the counter's growth per second: usageNanoCores.
	Rate       int64
	WorkingSet int64
	Swap       int64
	Kind       Kind
	// Fault is set when the entry could not be read.
	Fault reason.Reason
	// HasTwin is set if /metrics/resource has another line of this name, which may be of a newer instance.
	HasTwin bool
}

// Blank returns a sample with every number absent.
func Blank(kind Kind) Sample {
	return Sample{Kind: kind, Counter: NoCounter, Rate: Absent, WorkingSet: Absent, Swap: Absent}
}

// Empty reports whether the sample holds only zeros, which kubelets make up
// when the runtime gives them nothing.
func (s *Sample) Empty() bool { return !s.hasUsedCPU() && s.Rate <= 0 && s.WorkingSet <= 0 }

// HasUsage reports whether the sample has both CPU and memory. Some providers give CPU only as a rate.
func (s *Sample) HasUsage() bool {
	hasCPU := s.hasUsedCPU() || s.Rate > 0 || s.Rate == 0 && s.Counter == NoCounter
	return s.Fault == reason.None && hasCPU && s.WorkingSet > 0
}

func (s *Sample) hasUsedCPU() bool { return s.Counter != 0 && s.Counter != NoCounter }
