package storage

import (
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

const (
	// minWindow limits the error that times in whole seconds cause.
	minWindow = 5 * time.Second
	// minWholeSecondWindow takes its place if the kubelet's rate cannot make up for whole seconds. The error is then
	// at most 11%.
	minWholeSecondWindow = 9 * time.Second
	// maxWindowExcess is how much longer a window can be than the time that has passed on our clock. A sample can be
	// one period old when it arrives.
	maxWindowExcess = sample.Period + 5*time.Second
	// counterRounding is what a counter can lose when it is written as a floating-point number, in nanoseconds.
	counterRounding = 4000
	// startJitter is how much a start time can vary if the kubelet works it out from an uptime.
	startJitter = 2 * time.Second
)

// Decision is what a series does with a sample.
type Decision uint8

// The decisions.
const (
	// Divided is the usual one: the rate is the counter's growth since the previous sample.
	Divided Decision = iota

	// After these, the series keeps its previous sample.

	Unusable
	SameSample
	OlderSample
	TooSoon
	CounterStalled

	// After these, the series starts again, and withholds its last value.

	FirstSample
	Restarted
	CounterDecreased

	// After these, a new window starts, and the last value stays until there is a new one.

	SourceChanged
	ClockJumped
	ResponseDelayed
	NoCounter
)

// String describes the decision for the log.
func (d Decision) String() string {
	return [...]string{
		Divided:          "divided",
		Unusable:         "withheld: the sample is unusable",
		SameSample:       "ignored: the same sample as before",
		OlderSample:      "ignored: older than the previous sample",
		TooSoon:          "ignored: too soon after the previous sample",
		CounterStalled:   "ignored: the counter has not moved, but the kubelet's rate shows use",
		FirstSample:      "started: the first sample",
		Restarted:        "started again: the container restarted",
		CounterDecreased: "started again: the counter decreased",
		SourceChanged:    "new window: the source changed",
		ClockJumped:      "new window: the node's clock jumped",
		ResponseDelayed:  "new window: the sample has no time, and the response time changed",
		NoCounter:        "no window: a sample has no usable counter",
	}[d]
}

// decide says what to do with a sample. It changes nothing. The first case that holds wins.
func (s *series) decide(r *reading) Decision {
	switch {
	case r.fault != reason.None:
		return Unusable
	case s.isOlder(r):
		return OlderSample
	case r.Time.Seconds() == s.previous.time.Seconds():
		return SameSample
	case r.onlyRate:
		return NoCounter
	case s.previous.time == 0:
		return FirstSample
	case s.hasRestarted(r):
		return Restarted
	case s.counterDecreased(r):
		return CounterDecreased
	case s.previous.counter == sample.NoCounter:
		return NoCounter
	case s.clockJumped(r):
		return ClockJumped
	case r.precision != s.precision:
		return SourceChanged
	case r.precision == timeOfResponse && r.delayChanged:
		return ResponseDelayed
	case s.isTooSoon(r):
		return TooSoon
	case !s.counterGrew(r) && r.Rate >= millicore:
		// Dividing would serve 0m for a container that is busy.
		return CounterStalled
	}
	return Divided
}

// isOlder reports whether a sample is out of order (kubernetes-sigs/metrics-server#750).
//
// An earlier time can also mean that the clock was set back (kubernetes/kubernetes#113081). That shows in a counter
// that has grown, or in older samples that advance.
func (s *series) isOlder(r *reading) bool {
	if r.Time.Seconds() >= s.previous.time.Seconds() {
		return false
	}
	if s.counterGrew(r) && !s.startChanged(r) {
		return false
	}
	return s.olderTime == 0 || r.Time.Seconds() <= s.olderTime.Seconds()
}

func (s *series) counterDecreased(r *reading) bool {
	return s.hasBothCounters(r) && r.Counter < s.previous.counter && s.previous.counter-r.Counter > counterRounding
}

func (s *series) counterGrew(r *reading) bool {
	return s.hasBothCounters(r) && r.Counter > s.previous.counter && r.Counter-s.previous.counter > counterRounding
}

func (s *series) hasBothCounters(r *reading) bool {
	return r.Counter != sample.NoCounter && s.previous.counter != sample.NoCounter
}

// hasRestarted needs the counter or the pod's status to confirm a new start time. The start time alone can jump while
// the container runs on (google/cadvisor#2905).
func (s *series) hasRestarted(r *reading) bool {
	if !s.startChanged(r) {
		return false
	}
	return s.counterDecreased(r) || r.Start > s.start && sample.IsSameStart(r.Start, r.StatusStart)
}

func (s *series) startChanged(r *reading) bool {
	if r.Start == 0 || r.Start.Seconds() == s.start.Seconds() {
		return false
	}
	// No container is sampled before it starts.
	if r.Start > s.start && r.Start.Seconds() >= s.previous.time.Seconds() {
		return true
	}
	return s.start != 0 && r.Start.Sub(s.start).Abs() >= startJitter
}

// clockJumped reports whether the clock may have been set between the previous sample and this one. If the previous
// sample came in the response that showed the jump, it may still have been taken before the jump.
func (s *series) clockJumped(r *reading) bool {
	window := r.Time.Sub(s.previous.time)
	return s.previousSeen <= r.clockJump.seenAt || window < 0 || window > r.now.Sub(s.previousSeen)+maxWindowExcess
}

func (s *series) isTooSoon(r *reading) bool {
	window := r.Time.Sub(s.previous.time)
	if r.precision == wholeSeconds && s.counterGrew(r) && !s.kubeletRateFits(r) {
		return window < minWholeSecondWindow
	}
	return window < minWindow
}
