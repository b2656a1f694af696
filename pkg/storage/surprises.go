package storage

import (
	"strings"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// Surprises is a set of things about a value that are more likely a fault of the kubelet than true. A value with a
// surprise is served only if the previous sample had that surprise too.
type Surprises uint8

const (
	// A node can have more CPU or memory than it states (kubernetes-sigs/metrics-server#652).
	cpuAboveCapacity Surprises = 1 << iota
	memoryAboveCapacity
	// Kubelets write a zero if they cannot read the memory stats, but it can be true
	// (kubernetes-sigs/metrics-server#1598).
	noWorkingSet
	// A new start time can be a restart that the pod's status does not show yet, or mean nothing
	// (google/cadvisor#2905).
	newStartTime
	// A counter can be far too low in one sample (google/cadvisor#3199). The window that starts there is too high.
	counterJumped
)

// String describes the surprises for the log.
func (s Surprises) String() string {
	var found []string
	for bit, text := range []string{
		"more CPU than the node has", "more memory than the node has", "a working set of zero", "a new start time",
		"the previous counter may have been too low",
	} {
		if s&(1<<bit) != 0 {
			found = append(found, text)
		}
	}
	return strings.Join(found, ", ")
}

func (s *series) findSurprises(r *reading, decision Decision, measured measurement) (found Surprises) {
	// The margin allows for the error of a short window.
	const margin = 1.25
	if cores := r.machine.Cores; cores > 0 && float64(measured.rate)/core > margin*float64(cores) {
		found |= cpuAboveCapacity
	}
	if memory := r.machine.Memory; memory > 0 && float64(r.WorkingSet) > margin*float64(memory) {
		found |= memoryAboveCapacity
	}
	if r.WorkingSet == 0 {
		found |= noWorkingSet
	}
	if decision == Divided && s.startChanged(r) && !s.isConfirmed(r, measured.rate) {
		found |= newStartTime
	}
	if decision == Divided && s.mayHaveStartedTooLow(r, measured.rate) {
		found |= counterJumped
	}
	return found
}

// isConfirmed reports whether a rate is within 2% of the last value, or close to the kubelet's rate.
func (s *series) isConfirmed(r *reading, rate int64) bool {
	isAsBefore := max(rate-s.rate, s.rate-rate) < s.rate/50
	return isAsBefore || agreeClosely(rate, r.Rate)
}

// mayHaveStartedTooLow judges the first window of a series. In any later one, a counter that is too low shows as a
// decrease.
func (s *series) mayHaveStartedTooLow(r *reading, rate int64) bool {
	switch s.decision {
	case CounterDecreased:
		return !s.isConfirmed(r, rate)
	case FirstSample, Restarted:
		usual := min(max(r.lifetimeAverage(), r.Rate, s.kubeletRate), maxRate)
		if r.Rate > 0 {
			return rate > usual+usual/4+millicore
		}
		// The lifetime average alone says little about the present load.
		return usual != sample.Absent && rate > 4*usual+100*millicore
	default:
		return false
	}
}
