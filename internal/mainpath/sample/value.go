package sample

import (
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

// Value is what the samples of one node or container come to. If Reason is set,
// no other field means anything, except Updated and PodIsEmpty.
type Value struct {
	Reason reason.Reason
	// Time ends the window. The rate covers nothing before Time minus Window.
	Time   Time
	Window time.Duration
	// Rate is in nanocores.
	Rate int64
	// Counter is the CPU time used between Start and about Time, in nanoseconds. It may be Absent.
	Counter    int64
	WorkingSet int64
	// Swap may be Absent.
	Swap int64
	// Start is when the container was created, if the kubelet said.
	Start Time
	// FirstSeen is when this instance was first reported. Updated is when the sample behind this value arrived, or
	// the response that lacked one.
	FirstSeen, Updated Instant
	// HasUID is false if the sample was not matched to a pod, because the pods had not been listed yet.
	HasUID bool
	// PodIsEmpty is set beside the reason NotReported if the kubelet lists the pod, but none of its containers.
	PodIsEmpty bool
}

// Throughput is what the readings of one network counter come to. If Reason is
// set, no other field means anything.
type Throughput struct {
	Reason         reason.Reason
	Time           Time
	Window         time.Duration
	BytesPerSecond int64
}
