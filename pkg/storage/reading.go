package storage

import (
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

const (
	// maxAge is older than any container or sample.
	maxAge = 20 * 365 * 24 * time.Hour
	// maxBytes is far above any real machine, and far below an overflow.
	maxBytes = 1 << 50
)

// precision says how well a sample's time is known.
type precision uint8

const (
	wholeSeconds precision = iota
	milliseconds
	// timeOfResponse is for a sample that had no time.
	timeOfResponse
)

// response is what all the samples of one response have in common.
type response struct {
	report    *sample.Report
	machine   sample.Machine
	now       sample.Instant
	clockJump clockJump
	// delayChanged is whether this response took much more or much less time than the one before.
	delayChanged bool
}

// reading is a sample in which each field means what its name says, or is absent.
type reading struct {
	sample.Sample
	*response
	precision precision
	// onlyRate is set if the counter is missing or cannot be used.
	onlyRate bool
	// fault says why the sample cannot be used, if it cannot.
	fault reason.Reason
}

// read corrects what kubelets are known to leave out or get wrong.
func (from *response) read(s sample.Sample) reading {
	r := reading{Sample: s, response: from}
	switch received := from.report.Received; {
	case r.Time == 0 || received.Sub(r.Time) > maxAge:
		// KWOK's /metrics/resource has no times.
		r.Time, r.precision = received, timeOfResponse
	case from.report.ExactTimes || !r.Time.IsWholeSecond():
		r.precision = milliseconds
	}
	if r.age() > maxAge {
		// KWOK's published configuration gives the pod's age as its start time.
		r.Start = 0
	}
	if r.Counter == 0 && r.Rate > 0 {
		// Kubelets write a zero if the runtime gave no counter.
		r.Counter = sample.NoCounter
	}
	// A Windows node's own counter grows at a tenth of the true rate (kubernetes/kubernetes#124734).
	r.onlyRate = r.Counter == sample.NoCounter || r.isWindowsNode()
	r.fault = r.findFault()
	return r
}

func (r *reading) findFault() reason.Reason {
	switch {
	case r.Fault != reason.None:
		return r.Fault
	case r.Empty():
		return reason.RuntimeReportsNothing
	case r.isWindowsNode() && r.Rate == sample.Absent:
		return reason.UnreliableCounter
	case r.onlyRate && !r.rateFitsMachine():
		return reason.InvalidSample
	case r.Time == 0, r.WorkingSet == sample.Absent, r.WorkingSet > maxBytes:
		return reason.InvalidSample
	case r.Counter == 0 && !r.onlyRate:
		return reason.ZeroCPUCounter
	case r.WorkingSet == 0 && r.Kind != sample.Container:
		return reason.ZeroWorkingSet
	}
	return reason.None
}

// rateFitsMachine is the only check for a rate that has no counter to confirm it. Windows can give an impossible
// rate (kubernetes/kubernetes#134253), so repeating it confirms nothing.
func (r *reading) rateFitsMachine() bool {
	if r.Rate == sample.Absent || r.Rate >= maxRate {
		return false
	}
	return r.machine.Cores <= 0 || float64(r.Rate)/core <= 1.05*float64(r.machine.Cores)
}

func (r *reading) isWindowsNode() bool { return r.Kind == sample.Node && r.machine.Windows }

func (r *reading) age() time.Duration { return r.Time.Sub(r.Start) }

// markPodsWithoutMemory gives a fault to the containers of each pod in which none has a working set: the kubelet could
// not measure that pod's memory (kubernetes-sigs/metrics-server#1036).
func markPodsWithoutMemory(samples []sample.Sample) {
	var hasMemory map[sample.Key]bool
	for i := range samples {
		s := &samples[i]
		if s.Kind != sample.Container || s.WorkingSet != 0 || s.Fault != reason.None || s.Empty() {
			continue
		}
		if hasMemory == nil {
			hasMemory = podsWithMemory(samples)
		}
		if !hasMemory[s.Key.In(0)] {
			s.Fault = reason.ZeroWorkingSet
		}
	}
}

func podsWithMemory(samples []sample.Sample) map[sample.Key]bool {
	pods := map[sample.Key]bool{}
	for i := range samples {
		if samples[i].WorkingSet > 0 {
			pods[samples[i].Key.In(0)] = true
		}
	}
	return pods
}
