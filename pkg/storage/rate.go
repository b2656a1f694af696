package storage

import (
	"math"
	"time"

	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
)

const (
	core      = 1_000_000_000
	millicore = core / 1000

	// These limits are far above any real machine, and far below an overflow.
	maxCores       = 4096
	maxBytes       = 1 << 50
	maxTrafficRate = 1 << 40
	maxWindow      = 30 * 24 * time.Hour
)

// faultOf says why a sample cannot be used, if it cannot.
func faultOf(s *sample.Sample, a *arrival) reason.Reason {
	if s.Fault != reason.None {
		return s.Fault
	}
	if s.Kind == sample.Traffic {
		if s.Time == 0 || s.Counter == sample.Absent {
			return reason.InvalidSample
		}
		return reason.None
	}
	// A zero rate also means "unknown", and without a counter nothing tells which.
	isNode, noCPU := s.Kind == sample.Node, s.Counter == sample.Absent && s.Rate <= 0
	switch {
	case s.Empty():
		return reason.RuntimeReportsNothing
	case noCPU && isNode && a.machine.Windows:
		return reason.UnreliableCounter
	case noCPU, s.Time == 0, s.WorkingSet == sample.Absent, s.WorkingSet > maxBytes,
		isNode && (s.WorkingSet == 0 || s.Counter == 0):
		return reason.InvalidSample
	}
	return reason.None
}

// rateCeiling is the rate above which a counter must have jumped. It leaves wide
// room, since a node's stated capacity may be less than its hardware.
func rateCeiling(kind sample.Kind, machine sample.Machine) int64 {
	switch {
	case kind == sample.Traffic:
		return maxTrafficRate
	case machine.Cores <= 0 || machine.Cores > maxCores:
		return maxCores * core
	}
	return max(4*machine.Cores, 64) * core
}

// exceedsCapacity reports whether a counter is too high to have begun at zero age ago.
func exceedsCapacity(counter int64, age time.Duration, machine sample.Machine) bool {
	return machine.Cores > 0 && float64(counter)/core > float64(machine.Cores)*(age.Seconds()+1)
}

// kubeletRateIsKnown reports whether the kubelet's own rate can stand alone. A
// zero also means "unknown", so it needs a lifetime average near zero.
func kubeletRateIsKnown(s *sample.Sample) bool {
	if s.Rate != 0 {
		return s.Rate > 0
	}
	age := s.Time.Sub(s.Start)
	return s.Counter != sample.Absent && s.Start != 0 && age >= minWindow && float64(s.Counter)/age.Seconds() < millicore
}

// rateOver returns the growth per second. Whole-second times only bound it; the
// kubelet's own rate comes from exact times, and is better where it fits the bounds.
func rateOver(growth int64, window time.Duration, exactTimes bool, kubeletRate int64) int64 {
	amount, seconds := float64(growth), window.Seconds()
	if own := float64(kubeletRate); !exactTimes && amount/(seconds+1) <= own && own <= amount/(seconds-1) {
		return kubeletRate
	}
	return int64(math.Round(amount / seconds))
}
