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
// Invariant: while counting or straying, anchor and latest come from one instance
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
	// strayTime is where the present run of strays began, while straying or adrift.
	strayTime sample.Time

	// The last rate and working set are also the next one's witness, so they are
	// kept while withheld.
	rate, workingSet, swap         int64
	valueTime, valueStart          sample.Time
	firstSeen, anchorSeen, updated sample.Instant
	memorySince                    sample.Instant
	windowMillis                   uint32

	state state
	// withheld says why there is no value; fault hides the value only while the
	// kubelet's entry is unusable.
	withheld, fault reason.Reason
	anchorStamp     stamp
	kind            sample.Kind
	hasUID          bool
}

func newSeries() series {
	return series{
		state: unseen, withheld: reason.WaitingForSecondSample,
		rate: sample.Absent, workingSet: sample.Absent, rateAcrossStart: sample.Absent,
	}
}

// update takes the reading of one response.
func (e *series) update(r reading) {
	e.hasUID, e.kind = r.Key.UID != 0, r.Kind
	if e.fault = r.fault(); e.fault == reason.None {
		e.apply(&r)
	}
}

func (e *series) apply(r *reading) {
	from := e.state
	if from == unseen {
		e.start, e.firstSeen = r.Start, r.now
	}
	e.dateMemory(r)
	m := moveFor(from, e.classify(r))
	e.state = cmp.Or(m.to, from)
	switch m.do {
	case ignore:
	case accept:
		e.accept(r)
	case sharpen:
		e.sharpen(r)
	case begin:
		e.begin(r)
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
	case noteStray:
		if from&(straying|adrift) == 0 || r.Time < e.strayTime {
			e.strayTime = r.Time
		}
	case forget:
		e.forget(r)
	}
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
	if witnessed := r.isYoung() && (byStatus && !carried || agree(r.Rate, r.lifetimeRate(), closely)); !witnessed {
		e.reanchor(r)
		return
	}
	// A young container's own rate may cover under a second, so count from its start.
	e.anchor, e.anchorSeen, e.anchorStamp = point{time: r.Start}, r.now.Add(-r.age()), r.stamp
	if e.accept(r); r.age() >= minWindow {
		e.closeWindow(r)
	}
}

// sharpen gives the next window an exact beginning, if /metrics/resource repeats the
// sample that the Summary dated only to the second.
func (e *series) sharpen(r *reading) {
	lower, higher := e.compareCounter(r)
	if e.anchorStamp == wholeSeconds && r.stamp == milliseconds && e.anchor == e.latest && r.Counter != sample.Absent && !lower && !higher {
		e.anchor.time, e.latest.time, e.anchorStamp = r.Time, r.Time, milliseconds
	}
}

func (e *series) closeWindow(r *reading) {
	window := r.Time.Sub(e.anchor.time)
	growth := max(r.Counter-e.anchor.counter, 0)
	rate := rateOver(growth, window, min(e.anchorStamp, r.stamp), r.Rate)
	unwitnessed := r.exceedsCapacity(rate) && !agree(rate, r.Rate, roughly) && !agree(rate, e.rate, roughly)
	if e.publish(r, rate, window); unwitnessed {
		e.withheld = reason.InvalidSample
	}
	e.moveAnchor(r)
}

// confirmFall closes the first window after a fall. If the fall was a glitch, so is the rate.
func (e *series) confirmFall(r *reading) {
	before := e.rate
	// What a millicore is to CPU, a kilobyte a second is to traffic.
	scale := int64(1)
	if r.ofBytes {
		scale = millicore / 1000
	}
	if e.closeWindow(r); e.withheld == reason.None && !agree(e.rate*scale, before*scale, closely) && !agree(e.rate, r.Rate, closely) {
		e.withheld = reason.WaitingForSecondSample
	}
}

// reanchor subtracts nothing. The last value stays, with its own time, unless
// the kubelet's rate can replace it.
func (e *series) reanchor(r *reading) {
	e.moveAnchor(r)
	witness := e.rate
	if e.withheld != reason.None {
		witness = r.lifetimeRate()
	}
	if r.ownRateAgreesWith(witness) {
		e.publish(r, r.Rate, sample.Period)
	}
}

func (e *series) takeRate(r *reading) {
	e.moveAnchor(r)
	witnessed := r.isWindowsNode() || agree(r.Rate, e.rate, roughly)
	if e.publish(r, r.Rate, sample.Period); !witnessed {
		e.withheld = reason.WaitingForSecondSample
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
	next.peak, next.hasUID, next.kind = e.latest.counter, e.hasUID, e.kind
	*e = next
	e.apply(r)
}

// accept makes r the latest sample.
func (e *series) accept(r *reading) {
	e.rateAcrossStart = sample.Absent
	if r.startShift(e.start) != 0 {
		e.start, e.rateAcrossStart = r.Start, r.rateSince(e.latest)
	}
	if e.start == 0 || r.Start == 0 {
		e.start = r.Start
	}
	e.latest = point{r.Time, r.Counter}
}

func (e *series) moveAnchor(r *reading) {
	e.accept(r)
	e.anchor, e.anchorSeen, e.anchorStamp = e.latest, r.now, r.stamp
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
func (e *series) reason(lastResponse sample.Instant) reason.Reason {
	switch {
	case e.fault != reason.None:
		return e.fault
	case lastResponse.Sub(e.anchorSeen) > maxStandstill+youngAge,
		e.withheld == reason.None && lastResponse.Sub(e.updated) > maxStandstill:
		return reason.StaleSample
	}
	return e.withheld
}

func (e *series) value(lastResponse sample.Instant) Value {
	return Value{
		Reason: e.reason(lastResponse),
		Time:   e.valueTime, Window: time.Duration(e.windowMillis) * time.Millisecond,
		Rate: e.rate, WorkingSet: e.workingSet, Swap: e.swap,
		Start: e.valueStart, HasUID: e.hasUID, FirstSeen: e.firstSeen, Updated: e.updated, MemorySince: e.memorySince,
	}
}
