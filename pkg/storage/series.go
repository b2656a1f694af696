package storage

import (
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

const (
	// maxSamplesBehind is the number of samples in a row that give no value, at which the last value is withheld.
	maxSamplesBehind = 3
	// unstableAfter is the number of such samples after which waiting has not helped: about 2 minutes.
	unstableAfter = 8
	// maxStandstill is how long a value is served while the kubelet takes no new sample.
	maxStandstill = 10 * time.Minute
)

// point is a counter at a time.
type point struct {
	time    sample.Time
	counter uint64
}

// series follows one container or node. Its user locks it. The zero value is not usable: see newSeries.
//
// It holds no pointer, so that the garbage collector has nothing to follow.
type series struct {
	// previous is the sample at which the next window starts, and previousSeen is when it arrived.
	previous     point
	previousSeen sample.Instant
	// kubeletRate is usageNanoCores of the previous sample, or sample.Absent.
	kubeletRate int64
	// start is the last start time that the kubelet gave, or zero.
	start sample.Time
	// olderTime is the time of the last sample if that was ignored as older, and otherwise zero.
	olderTime sample.Time
	firstSeen sample.Instant

	// These are the last value. updated is when its sample arrived.
	rate, workingSet, swap int64
	time                   sample.Time
	updated                sample.Instant
	windowMillis           uint32
	// withheld says why the last value is not served. It is reason.None if the value is served.
	withheld reason.Reason
	// samplesBehind counts the samples since the last value that have not given one.
	samplesBehind uint8

	// These describe the previous sample.
	precision precision
	decision  Decision
	surprises Surprises
	// dividedByWholeSeconds is whether the kubelet seemed to have divided by whole seconds: see kubeletRateFits.
	dividedByWholeSeconds bool
}

func newSeries(now sample.Instant) series {
	return series{
		withheld: reason.WaitingForSecondSample, firstSeen: now, rate: sample.Absent, kubeletRate: sample.Absent,
	}
}

// Explanation says what one sample did to its series.
type Explanation struct {
	Key      sample.Key
	Decision Decision
	// Surprises has what kept a value from being served, if anything did.
	Surprises Surprises
	// NewValue is whether the sample gave a value.
	NewValue bool
	// Withheld is why the series has no value now, or reason.None.
	Withheld reason.Reason

	accuracy accuracy
}

// update gives the series its next sample.
func (s *series) update(r *reading) Explanation {
	result := Explanation{Key: r.Key, Decision: s.decide(r)}
	if s.withheld != reason.None {
		// The reason may be a fault of the last sample, which says nothing of this one.
		s.withheld = reason.WaitingForSecondSample
	}
	s.olderTime = 0

	switch result.Decision {
	case Unusable:
		s.withheld = r.fault
		s.surprises = 0
	case OlderSample:
		s.olderTime = r.Time
	case SameSample:
		s.takePrecision(r)
	case TooSoon:
	case CounterStalled:
		if r.Time.Sub(s.previous.time) > sample.Period {
			s.withheld = reason.ConflictingSample
		}
	default:
		s.advance(r, &result)
	}
	result.Withheld = s.withheld
	return result
}

// takePrecision lets the next window start here, if the other source has repeated the previous sample.
func (s *series) takePrecision(r *reading) {
	if r.precision != s.precision && s.hasBothCounters(r) && !s.counterDecreased(r) {
		s.previous = point{r.Time, r.Counter}
		s.precision = r.precision
	}
}

// advance takes a value from the sample if it can, and makes it the previous sample.
func (s *series) advance(r *reading, result *Explanation) {
	measured := s.measure(r, result.Decision)
	surprises := s.findSurprises(r, result.Decision, measured)
	result.Surprises = surprises &^ s.surprises
	result.NewValue = measured.window > 0 && result.Surprises == 0
	if result.Surprises == 0 {
		result.accuracy = r.judgeAccuracy(measured)
	}

	if result.Decision == Restarted || result.Decision == CounterDecreased {
		s.withheld = reason.WaitingForSecondSample
		s.firstSeen = r.now
		s.start = 0
	}
	if result.Decision == Restarted {
		s.rate = sample.Absent
	}
	if result.NewValue {
		s.setValue(r, measured)
	} else {
		s.fallBehind()
	}

	s.dividedByWholeSeconds = result.Decision == Divided && s.isDividedByWholeSeconds(r)
	s.previous = point{r.Time, r.Counter}
	s.previousSeen = r.now
	s.kubeletRate = r.Rate
	s.precision = r.precision
	s.decision = result.Decision
	s.surprises = surprises
	if r.Start != 0 {
		s.start = r.Start
	}
}

func (s *series) setValue(r *reading, measured measurement) {
	s.rate = measured.rate
	s.windowMillis = uint32(measured.window.Milliseconds())
	s.workingSet = r.WorkingSet
	s.swap = r.Swap
	s.time = r.Time
	s.updated = r.now
	s.withheld = reason.None
	s.samplesBehind = 0
}

func (s *series) fallBehind() {
	s.samplesBehind = min(s.samplesBehind+1, unstableAfter)
	if s.samplesBehind >= maxSamplesBehind {
		s.withheld = reason.WaitingForSecondSample
	}
}

// reason says why the series has no value, if it has none. Only a response can show that the kubelet takes no new
// samples, so that time counts up to the last response. Once waiting has not helped, the reason says what is wrong.
func (s *series) reason(lastResponse sample.Instant, maxWait time.Duration) reason.Reason {
	switch {
	case s.withheld == reason.None && lastResponse.Sub(s.updated) > maxStandstill:
		return reason.StaleSample
	case s.withheld != reason.WaitingForSecondSample:
		return s.withheld
	case lastResponse.Sub(s.previousSeen) > maxWait:
		return reason.StaleSample
	case s.samplesBehind < unstableAfter:
		return reason.WaitingForSecondSample
	case s.decision == ClockJumped:
		return reason.UnstableClock
	}
	return reason.UnstableCounter
}

func (s *series) value(lastResponse sample.Instant, maxWait time.Duration) sample.Value {
	return sample.Value{
		Reason: s.reason(lastResponse, maxWait),
		Time:   s.time, Window: time.Duration(s.windowMillis) * time.Millisecond,
		Rate: s.rate, WorkingSet: s.workingSet, Swap: s.swap,
		// This makes sample.NoCounter sample.Absent.
		Counter: max(int64(s.previous.counter), sample.Absent),
		Start:   s.start, FirstSeen: s.firstSeen, Updated: s.updated,
	}
}
