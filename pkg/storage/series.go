package storage

import (
	"cmp"
	"time"

	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
)

const (
	// minWindow keeps the error from whole-second times within bounds.
	minWindow = 5 * time.Second
	// minCoarseWindow holds where no rate of the kubelet's refines them.
	minCoarseWindow = 9 * time.Second
	// maxStandstill is how long a value is served while its sample does not move.
	maxStandstill = 10 * time.Minute
)

type point struct {
	time    sample.Time
	counter int64
}

// series follows one counter, by the moves in moves.go. Its user locks it. The
// zero value is not usable; see newSeries.
//
// Invariant: while starting, counting or outOfOrder, anchor and latest come from one instance
// and one clock, and anchor is not after latest, so that their difference is real use.
type series struct {
	// anchor is where the next window begins, and latest the last sample that was taken.
	anchor, latest point
	// peak is the counter from before the last fall. If the counter regains it,
	// the fall may have been a glitch, and the growth is no use.
	peak int64
	// start is the last start time that the kubelet gave, or zero.
	start sample.Time
	// rateAcrossStart is the rate up to the latest sample if that moved the start
	// time, and otherwise sample.Absent.
	rateAcrossStart int64
	// runBegan is the earliest time of the present run of samples that are out of order, if there is one.
	runBegan sample.Time

	// ownRate is the kubelet's at the latest sample.
	ownRate int64

	// The last rate and working set also cross-check the next ones, so they are
	// kept while withheld.
	rate, workingSet, swap         int64
	valueTime, valueStart          sample.Time
	firstSeen, anchorSeen, updated sample.Instant
	memorySince, waitingSince      sample.Instant
	windowMillis                   uint32
	anchorCut                      cut

	state state
	// withheld says why there is no value; fault hides the value only while the
	// kubelet's entry is unusable.
	withheld, fault reason.Reason
	anchorStamp     stamp
	kind            sample.Kind
	hasUID          bool
	// idles is whether the kubelet's rate has confirmed a counter that stood still.
	idles bool
	// exactOwnRate is whether the kubelet's rate has come from exact times. One window of whole seconds is then chance.
	exactOwnRate bool
	// precision is the last window's. inexactWindows and startMoves count how many
	// windows in a row were not exact, and how many samples in a row moved the start.
	precision                  precision
	inexactWindows, startMoves uint8
}

func newSeries() series {
	return series{
		state: unseen, withheld: reason.WaitingForSecondSample,
		rate: sample.Absent, ownRate: sample.Absent, workingSet: sample.Absent, rateAcrossStart: sample.Absent,
	}
}

// update takes the reading of one response, and returns the move that it made.
func (e *series) update(r *reading) move {
	e.hasUID, e.kind, e.fault = r.Key.UID != 0, r.Kind, reason.None
	if e.state == unseen || e.withheld != reason.WaitingForSecondSample {
		e.waitingSince = r.now
	}
	return e.apply(r)
}

func (e *series) apply(r *reading) move {
	m := moveFor(e.state, e.classify(r))
	if e.state = cmp.Or(m.to, e.state); m.do != hide {
		e.dateMemory(r)
	}
	switch m.do {
	case ignore:
	case hide:
		e.fault = cmp.Or(r.fault, reason.InvalidSample)
	case accept:
		e.accept(r)
	case sharpen:
		e.sharpen(r)
	case begin:
		e.firstSeen = r.now
		e.begin(r)
	case beginWithRate:
		e.firstSeen = r.now
		e.takeRate(r)
	case closeWindow:
		e.closeWindow(r)
	case confirmFall:
		e.confirmFall(r)
	case reanchor:
		e.reanchor(r)
	case takeRate:
		e.takeRate(r)
	case distrust:
		e.distrust(r)
	case conflict:
		e.withheld = reason.ConflictingSample
	case beginRun:
		e.runBegan = r.Time
	case extendRun:
		e.runBegan = min(e.runBegan, r.Time)
	case forget:
		e.forget(r)
	}
	return m
}

// dateMemory notes since when the working set has been zero, or has not. Even a sample
// that gives no value shows whether the kubelet could read memory at that time.
func (e *series) dateMemory(r *reading) {
	switch {
	case e.workingSet == sample.Absent:
		// Just before, so that first values from one response overlap.
		e.memorySince = r.now.Add(-time.Nanosecond)
	case (e.workingSet == 0) != (r.WorkingSet == 0):
		e.memorySince = r.now
	}
}

func (e *series) begin(r *reading) {
	byStatus := r.statusDatesStart()
	// Some providers carry a counter over a restart.
	carried := e.peak <= r.Counter && e.peak > r.Counter/10
	if byStatus {
		e.peak = 0
	}
	if confirmed := r.isYoung() &&
		(byStatus && !carried && !r.rateExceedsCounter() || agree(r.Rate, r.lifetimeRate(), closely)); !confirmed {
		e.reanchor(r)
		return
	}
	// A young container's own rate may cover under a second, so count from its start.
	e.anchor, e.anchorSeen, e.anchorStamp, e.anchorCut = point{time: r.Start}, r.now.Add(-r.age()), r.stamp, r.cut()
	if e.accept(r); r.age() >= minWindow {
		e.closeWindow(r)
	}
}

// sharpen gives the next window an exact beginning, if /metrics/resource repeats the
// sample that the Summary dated only to the second.
func (e *series) sharpen(r *reading) {
	lower, higher := e.compareCounter(r)
	if e.anchorStamp == wholeSeconds && r.stamp == milliseconds && e.anchor == e.latest &&
		r.Counter != sample.Absent && !lower && !higher {
		e.anchor.time, e.latest.time, e.anchorStamp, e.anchorCut = r.Time, r.Time, milliseconds, cut{}
	}
}

func (e *series) closeWindow(r *reading) {
	got := e.estimate(r)
	rate := got.rate
	if e.precision = got.precision; e.precision == exact {
		e.inexactWindows = 0
	} else {
		e.inexactWindows = min(e.inexactWindows+1, maxInexactWindows)
	}
	e.exactOwnRate = e.hasExactOwnRate(r)
	e.idles = e.idles || rate == 0 && r.Rate != sample.Absent
	// Only a second rate above the node's capacity shows that it has more than it says.
	confirmed := r.exceedsCapacity(e.rate) || r.exceedsCapacity(r.Rate) && agree(rate, r.Rate, roughly)
	if e.publish(r, rate, r.Time.Sub(e.anchor.time)); r.exceedsCapacity(rate) && !confirmed {
		e.withheld = reason.InvalidSample
	}
	e.moveAnchor(r)
	e.anchorCut = got.end
}

// confirmFall closes the first window after a fall. If the fall was a glitch, so is the rate.
func (e *series) confirmFall(r *reading) {
	before := e.rate
	// What a millicore is to CPU, a kilobyte a second is to traffic.
	scale := int64(1)
	if r.ofBytes {
		scale = millicore / 1000
	}
	if e.closeWindow(r); e.withheld == reason.None && !agree(e.rate*scale, before*scale, closely) &&
		!agree(e.rate, r.Rate, closely) {
		e.withheld = reason.WaitingForSecondSample
	}
}

// reanchor subtracts nothing. The last value stays, with its own time, unless
// the kubelet's rate can replace it.
func (e *series) reanchor(r *reading) {
	e.moveAnchor(r)
	expected := e.rate
	if e.withheld != reason.None {
		expected = r.lifetimeRate()
	}
	if r.ownRateAgreesWith(expected) && (r.fitsMachine(r.Rate) || !r.fitsMachine(expected)) {
		e.publish(r, r.Rate, sample.Period)
	}
}

// takeRate has nothing to confirm a rate with. A load may vary, so the rate need only be possible.
func (e *series) takeRate(r *reading) {
	if e.moveAnchor(r); r.fitsMachine(r.Rate) {
		e.publish(r, r.Rate, sample.Period)
	} else {
		e.withheld = reason.InvalidSample
	}
}

// distrust does not use the kubelet's own rate either, since that may span the fall.
func (e *series) distrust(r *reading) {
	e.peak = e.latest.counter
	e.moveAnchor(r)
	e.firstSeen, e.withheld = r.now, reason.WaitingForSecondSample
}

func (e *series) forget(r *reading) {
	next := newSeries()
	next.peak, next.hasUID, next.kind, next.waitingSince = e.latest.counter, e.hasUID, e.kind, e.waitingSince
	*e = next
	e.apply(r)
}

// accept makes r the latest sample.
func (e *series) accept(r *reading) {
	if e.knownStartShift(r) != 0 {
		e.start, e.rateAcrossStart, e.startMoves = r.Start, r.rateSince(e.latest), min(e.startMoves+1, 2)
	} else {
		e.rateAcrossStart, e.startMoves = sample.Absent, 0
	}
	if e.start == 0 || r.Start == 0 {
		e.start = r.Start
	}
	e.latest, e.ownRate = point{r.Time, r.Counter}, r.Rate
}

func (e *series) moveAnchor(r *reading) {
	e.accept(r)
	e.anchor, e.anchorSeen, e.anchorStamp, e.anchorCut = e.latest, r.now, r.stamp, r.cut()
}

func (e *series) publish(r *reading, rate int64, window time.Duration) {
	switch {
	case rate > r.rateCeiling() || window > maxWindow:
		e.withheld = reason.InvalidSample
		return
	case r.WorkingSet == 0 && e.workingSet > 0:
		// Kubelets also write a zero when they could not read the memory stats.
		e.withheld = reason.ZeroWorkingSet
	default:
		e.withheld = reason.None
	}
	e.valueTime, e.valueStart, e.updated = r.Time, e.start, r.now
	e.rate, e.workingSet, e.swap, e.windowMillis = rate, r.WorkingSet, r.Swap, uint32(window.Milliseconds())
}

// reason says why the series has no value, if it has none. A sample can only be
// seen to stand still in a response, so its age counts up to the last one.
// Waiting for longer than maxWait has not helped, and becomes another reason.
func (e *series) reason(lastResponse sample.Instant, maxWait time.Duration) reason.Reason {
	waitedInVain := e.withheld == reason.WaitingForSecondSample && lastResponse.Sub(e.waitingSince) > maxWait
	switch standstill := lastResponse.Sub(e.anchorSeen); {
	case e.fault != reason.None:
		return e.fault
	case standstill > maxStandstill+youngAge, waitedInVain && standstill > maxWait/2,
		e.withheld == reason.None && lastResponse.Sub(e.updated) > maxStandstill:
		return reason.StaleSample
	case waitedInVain:
		return reason.UnstableCounter
	}
	return e.withheld
}

func (e *series) value(lastResponse sample.Instant, maxWait time.Duration) sample.Value {
	return sample.Value{
		Reason: e.reason(lastResponse, maxWait),
		Time:   e.valueTime, Window: time.Duration(e.windowMillis) * time.Millisecond,
		Rate: e.rate, Counter: e.anchor.counter, WorkingSet: e.workingSet, Swap: e.swap,
		Start: e.valueStart, HasUID: e.hasUID, FirstSeen: e.firstSeen, Updated: e.updated, MemorySince: e.memorySince,
	}
}
