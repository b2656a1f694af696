package storage

import (
	"time"

	"github.com/metricsserver/metrics-server/internal/mono"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
)

const (
	// minWindow keeps the error from whole-second times within bounds.
	minWindow = 5 * time.Second
	// maxStandstill is how long a value is served while its sample does not move.
	maxStandstill = 10 * time.Minute
	// youngAge is the age up to which a container's start serves as a first point.
	youngAge = time.Minute
	// samplePeriod is the longest that a kubelet takes between two of its samples.
	samplePeriod = 30 * time.Second
	// maxWindowExcess is how far a window may exceed the time that passed for us
	// before we conclude that the kubelet's clock was set forward.
	maxWindowExcess = 2 * time.Minute
	// maxReordering is how far back a late sample may lie; samples that keep
	// advancing further back than this mean that the clock was set back.
	maxReordering = time.Minute
	// counterRounding absorbs what a counter loses by being written as a float.
	counterRounding = 1000
	// anyCounter, as a series' doubtFrom, doubts the anchor at the next counter above zero.
	anyCounter = 1
)

type point struct {
	time    sample.Time
	counter int64
}

// series follows one counter. The zero value has seen nothing.
//
// Invariant: anchor and latest come from one instance and one timeline, and
// anchor is not after latest, so that their difference is real usage.
type series struct {
	// anchor is where the next window begins.
	anchor point
	latest point
	// doubtFrom, if set, is the counter at or above which the next sample would
	// show that the anchor was a glitch and not a restart.
	doubtFrom int64
	// stray is the earliest time in a run of samples ignored for being in the past.
	stray sample.Time

	// What a reader needs lies together from here on, in as few cache lines as can be.
	start, valueTime               sample.Time
	firstSeen, anchorSeen, updated mono.Instant
	rate, workingSet, swap         int64
	windowMillis                   uint32

	// withheld says why there is no value; fault hides the value only while the
	// kubelet's entry is unusable.
	withheld, fault reason.Reason
	anchorExact     bool
	hasUID          bool
	kind            sample.Kind
}

// arrival is what all the samples of one reply have in common.
type arrival struct {
	now        mono.Instant
	machine    sample.Machine
	exactTimes bool
	// clockSettled is when the last sample stamped before a change of the
	// kubelet's clock has been replaced.
	clockSettled mono.Instant
}

// update is the one rule by which every window moves.
func (e *series) update(s sample.Sample, a *arrival) {
	e.hasUID, e.kind = s.Key.UID != 0, s.Kind
	if s.Kind == sample.Node && a.machine.Windows && !s.Empty() {
		// A Windows node's own counter grows at a tenth of the true rate.
		s.Counter = sample.Absent
	}
	if s.Kind == sample.Container && s.Counter == 0 && s.Rate > 0 {
		// Kubelets put a zero where the runtime gave no counter.
		s.Counter = sample.Absent
	}
	if e.fault = faultOf(&s, a); e.fault != reason.None {
		return
	}

	if e.start == 0 && s.Start <= e.anchor.time {
		e.start = s.Start
	}
	startChanged := e.start != 0 && s.Start != 0 && s.Start.Seconds() != e.start.Seconds()
	counted := s.Counter != sample.Absent && e.latest.counter != sample.Absent
	fell := counted && s.Counter < e.latest.counter-counterRounding
	rose := counted && s.Counter > e.latest.counter+counterRounding
	older := s.Time.Seconds() < e.latest.time.Seconds()
	newer := s.Time.Seconds() > e.latest.time.Seconds()

	switch {
	case e.latest.time == 0, e.start == 0 && s.Start != 0:
		e.begin(&s, a, true)
	case startChanged && s.Start > e.start:
		// If we saw the counter running after this start, and it went on, then
		// only the start time moved, and the counter did not begin at zero there.
		e.begin(&s, a, fell || s.Start.Seconds() >= e.latest.time.Seconds())
	case startChanged:
		e.ignoreUnlessLasting(&s, a, true)
	case older && rose:
		e.suspectClock(&s, a)
	case older:
		e.ignoreUnlessLasting(&s, a, e.latest.time.Sub(s.Time) > maxReordering)
	case !newer:
		e.stray = 0
	case fell:
		e.restartUnannounced(&s, a)
	case !counted || e.anchorInDoubt(&s, a):
		e.rebase(&s, a)
	default:
		e.extend(&s, a)
	}
}

// begin starts over with a new instance.
func (e *series) begin(s *sample.Sample, a *arrival, zeroAtStart bool) {
	e.start, e.firstSeen, e.withheld = s.Start, a.now, reason.WaitingForSecondSample
	age := s.Time.Sub(s.Start)
	young := s.Start != 0 && 0 <= age && age <= youngAge
	if !young || !zeroAtStart || s.Kind != sample.Container || s.Counter == sample.Absent || a.now < a.clockSettled ||
		exceedsCapacity(s.Counter, age, a.machine) {
		e.rebase(s, a)
		return
	}
	// The kubelet's own rate for a young container may cover under a second.
	e.anchor, e.anchorSeen, e.anchorExact, e.doubtFrom = point{time: s.Start}, a.now.Add(-age), a.exactTimes, 0
	e.extend(s, a)
}

// rebase makes s the anchor without subtracting anything from it. An earlier
// value stays unless the kubelet's own rate can replace it.
func (e *series) rebase(s *sample.Sample, a *arrival) {
	e.moveAnchor(s, a)
	if kubeletRateIsKnown(s) {
		e.publish(s, a, s.Rate, samplePeriod)
	}
}

// restartUnannounced handles a counter that fell under the same start time. The
// kubelet's own rate may span the fall, so it is not used either.
func (e *series) restartUnannounced(s *sample.Sample, a *arrival) {
	before := e.latest.counter
	e.moveAnchor(s, a)
	e.doubtFrom, e.firstSeen, e.withheld = before, a.now, reason.WaitingForSecondSample
}

// suspectClock handles a sample that is later by the counter and earlier by the
// clock. Either it is garbage or the clock was set back; no window may span it.
func (e *series) suspectClock(s *sample.Sample, a *arrival) {
	switch {
	case a.now < a.clockSettled, e.straysAdvance(s):
		e.rebase(s, a)
	case e.beginsStrays(s):
		e.stray, e.doubtFrom = s.Time, anyCounter
	}
}

// ignoreUnlessLasting passes over a sample from the past or from an earlier
// instance. If such samples keep advancing, they are the present after all.
func (e *series) ignoreUnlessLasting(s *sample.Sample, a *arrival, mayBePresent bool) {
	switch {
	case mayBePresent && e.straysAdvance(s):
		e.begin(s, a, false)
	case e.beginsStrays(s):
		e.stray = s.Time
	}
}

func (e *series) beginsStrays(s *sample.Sample) bool { return e.stray == 0 || s.Time < e.stray }

func (e *series) straysAdvance(s *sample.Sample) bool {
	return e.stray != 0 && s.Time.Sub(e.stray) >= minWindow
}

func (e *series) anchorInDoubt(s *sample.Sample, a *arrival) bool {
	return e.doubtFrom != 0 && s.Counter >= e.doubtFrom ||
		e.anchorSeen < a.clockSettled ||
		s.Time.Sub(e.anchor.time) > a.now.Sub(e.anchorSeen)+maxWindowExcess
}

// extend closes the window at s, if it is long enough.
func (e *series) extend(s *sample.Sample, a *arrival) {
	e.latest, e.stray = point{s.Time, s.Counter}, 0
	window := s.Time.Sub(e.anchor.time)
	if window < minWindow {
		return
	}
	growth := max(s.Counter-e.anchor.counter, 0)
	e.publish(s, a, rateOver(growth, window, e.anchorExact && a.exactTimes, s.Rate), window)
	e.moveAnchor(s, a)
}

func (e *series) moveAnchor(s *sample.Sample, a *arrival) {
	e.anchor = point{s.Time, s.Counter}
	e.latest, e.anchorSeen, e.anchorExact = e.anchor, a.now, a.exactTimes
	e.doubtFrom, e.stray = 0, 0
	if s.Counter == 0 && s.Kind != sample.Traffic {
		// A zero may be made up, and the next counter would then read as a spike.
		e.doubtFrom = anyCounter
	}
}

func (e *series) publish(s *sample.Sample, a *arrival, rate int64, window time.Duration) {
	if rate > rateCeiling(s.Kind, a.machine) || window > maxWindow {
		e.withheld = reason.InvalidSample
		return
	}
	e.withheld, e.valueTime, e.updated = reason.None, s.Time, a.now
	e.rate, e.workingSet, e.swap, e.windowMillis = rate, s.WorkingSet, s.Swap, uint32(window.Milliseconds())
}

// reason says why the series has no value, if it has none. A sample can only be
// seen to stand still in a reply, so its age counts up to the last one.
func (e *series) reason(lastReply mono.Instant) reason.Reason {
	switch {
	case e.fault != reason.None:
		return e.fault
	case lastReply.Sub(e.anchorSeen) > maxStandstill+youngAge,
		e.withheld == reason.None && lastReply.Sub(e.updated) > maxStandstill:
		return reason.StaleSample
	}
	return e.withheld
}

func (e *series) value(lastReply mono.Instant) Value {
	return Value{
		Reason: e.reason(lastReply),
		Time:   e.valueTime, Window: time.Duration(e.windowMillis) * time.Millisecond,
		Rate: e.rate, WorkingSet: e.workingSet, Swap: e.swap,
		Start: e.start, HasUID: e.hasUID, FirstSeen: e.firstSeen, Updated: e.updated,
	}
}
