package storage

import (
	"testing"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// scrapeStep is one response with one container, and what must be served after it. Scrapes are 15 s apart.
//
// The container has used 250m from its start until second 0. By default it started long ago, as its pod's status says.
type scrapeStep struct {
	// second is the sample's time, and usedMillis the CPU time since second 0.
	second, usedMillis int64
	// kubeletRate is in millicores. Zero leaves it out.
	kubeletRate int64
	// change makes any other change to the sample.
	change func(*sample.Sample)
	// fromResource makes the response one of /metrics/resource, and clockMoved one that shows a jump of the clock.
	fromResource, clockMoved bool
	// onRequest makes the sample as new as its request. Otherwise it is 5 s older.
	onRequest bool

	// wantMillicores and wantSeconds are the value and its window, unless withheld is set.
	wantMillicores, wantSeconds int64
	withheld                    reason.Reason
}

const waits = reason.WaitingForSecondSample

// startedAt makes a sample one of an instance that started at a second, and whose counter is only usedMillis.
func startedAt(second int64) func(*sample.Sample) {
	return func(s *sample.Sample) {
		s.Start, s.Counter = at(second), s.Counter-lifetime*millicore
	}
}

// confirmedStartAt is startedAt, with a pod status that says the same.
func confirmedStartAt(second int64) func(*sample.Sample) {
	return func(s *sample.Sample) {
		startedAt(second)(s)
		s.StatusStart = at(second)
	}
}

func claimsStartAt(second int64) func(*sample.Sample) {
	return func(s *sample.Sample) { s.Start = at(second) }
}

func withoutCounter(s *sample.Sample) { s.Counter = sample.NoCounter }
func withZeroRate(s *sample.Sample)   { s.Rate = 0 }
func withOnlyZeros(s *sample.Sample)  { s.Counter, s.Rate, s.WorkingSet = 0, 0, 0 }

// firstValue is a first step that gives 250m at once.
func firstValue() scrapeStep {
	return scrapeStep{kubeletRate: 250, wantMillicores: 250, wantSeconds: 30}
}

// keepsFirstValue returns a step after which the value is still that of firstValue.
func keepsFirstValue(step scrapeStep) scrapeStep {
	step.wantMillicores, step.wantSeconds = 250, 30
	return step
}

func runSteps(t *testing.T, cases map[string][]scrapeStep) {
	t.Helper()
	for name, steps := range cases {
		t.Run(name, func(t *testing.T) {
			k := newKubelet()
			for i, step := range steps {
				got := k.takes(step)
				isRight := got.Rate == step.wantMillicores*millicore &&
					got.Window == time.Duration(step.wantSeconds)*time.Second
				if got.Reason != step.withheld || step.withheld == reason.None && !isRight {
					t.Fatalf("step %d: got %s, %dn over %s; want %s, %dm over %ds", i, got.Reason, got.Rate,
						got.Window, step.withheld, step.wantMillicores, step.wantSeconds)
				}
			}
		})
	}
}

func (k *kubelet) takes(step scrapeStep) sample.Value {
	s := old(step.second, step.usedMillis, none)
	s.StatusStart = s.Start
	if step.kubeletRate != 0 {
		s.Rate = step.kubeletRate * millicore
	}
	if step.change != nil {
		step.change(&s)
	}
	report := sample.Report{
		Samples: []sample.Sample{s}, Sent: s.Time + 5000, ExactTimes: step.fromResource, ClockMoved: step.clockMoved,
	}
	report.Received = report.Sent
	if step.onRequest {
		report.Sent = s.Time
	}
	k.responds(report)
	return k.node.Value(s.Key, k.now)
}

func TestTheRule(t *testing.T) {
	runSteps(t, map[string][]scrapeStep{
		"a later sample is divided": {
			{withheld: waits},
			{second: 10, usedMillis: 1000, wantMillicores: 100, wantSeconds: 10},
		},
		"the same sample is ignored": {firstValue(), keepsFirstValue(scrapeStep{kubeletRate: 900})},
		"an older sample is ignored, however often it is repeated": {
			firstValue(),
			keepsFirstValue(scrapeStep{second: -60, usedMillis: -15000}),
			keepsFirstValue(scrapeStep{second: -60, usedMillis: -15000}),
			{second: 40, usedMillis: 4000, wantMillicores: 100, wantSeconds: 40},
		},
		"a sample of an earlier instance is ignored": {
			firstValue(),
			keepsFirstValue(scrapeStep{second: longAgo - 5, usedMillis: 9e6, change: claimsStartAt(2 * longAgo)}),
			{second: 30, usedMillis: 3000, wantMillicores: 100, wantSeconds: 30},
		},
		"a restart withholds the last value": {
			firstValue(),
			{second: 15, usedMillis: 1000, change: startedAt(5), withheld: waits},
			{second: 25, usedMillis: 3000, change: startedAt(5), wantMillicores: 200, wantSeconds: 10},
		},
		"a restart shows in the pod's status, even if the new counter is higher": {
			{second: 10, usedMillis: 100, change: confirmedStartAt(0), wantMillicores: 10, wantSeconds: 10},
			{second: 25, usedMillis: 9000, change: confirmedStartAt(15), withheld: waits},
			{second: 35, usedMillis: 18000, change: confirmedStartAt(15), wantMillicores: 900, wantSeconds: 10},
		},
		"a new UID is a new series": {
			firstValue(),
			{second: 15, usedMillis: 3000, change: func(s *sample.Sample) { s.Key.UID++ }, withheld: waits},
		},
		"a change of source starts a new window, and the last value stays": {
			firstValue(),
			keepsFirstValue(scrapeStep{second: 15, usedMillis: 3000, fromResource: true}),
			{second: 25, usedMillis: 4000, fromResource: true, wantMillicores: 100, wantSeconds: 10},
		},
		"the other source's exact time for the same sample starts the window": {
			firstValue(),
			keepsFirstValue(scrapeStep{fromResource: true}),
			{second: 6, usedMillis: 600, fromResource: true, wantMillicores: 100, wantSeconds: 6},
		},
		"no window spans a jump of the clock, or starts at the sample that came with it": {
			firstValue(),
			keepsFirstValue(scrapeStep{second: 14, usedMillis: 1400, clockMoved: true}),
			keepsFirstValue(scrapeStep{second: 21, usedMillis: 2900}),
			{second: 36, usedMillis: 4400, wantMillicores: 100, wantSeconds: 15},
		},
		"a jump forward shows without a Date header": {
			firstValue(),
			keepsFirstValue(scrapeStep{second: 3600, usedMillis: 1500}),
			{second: 3610, usedMillis: 3500, wantMillicores: 200, wantSeconds: 10},
		},
		"a jump back shows in a counter that has grown": {
			firstValue(),
			keepsFirstValue(scrapeStep{second: -3600, usedMillis: 1500}),
			{second: -3590, usedMillis: 3500, wantMillicores: 200, wantSeconds: 10},
		},
		"the last value is withheld at the third sample that gives none": {
			firstValue(),
			keepsFirstValue(scrapeStep{second: 12, usedMillis: 3000, clockMoved: true}),
			keepsFirstValue(scrapeStep{second: 24, usedMillis: 6000, clockMoved: true}),
			{second: 36, usedMillis: 9000, clockMoved: true, withheld: waits},
		},
	})
}

func TestExceptionASampleThatCannotBeTrue(t *testing.T) {
	runSteps(t, map[string][]scrapeStep{
		"zeros withhold the value, and the window goes on": {
			firstValue(),
			{second: 15, change: withOnlyZeros, withheld: reason.RuntimeReportsNothing},
			{second: 30, usedMillis: 6000, wantMillicores: 200, wantSeconds: 30},
		},
		"a counter of zero beside a working set": {
			{change: func(s *sample.Sample) { s.Counter = 0 }, withheld: reason.ZeroCPUCounter},
		},
		"no working set": {
			{change: func(s *sample.Sample) { s.WorkingSet = none }, withheld: reason.InvalidSample},
		},
		"neither a counter nor a rate": {{change: withoutCounter, withheld: reason.InvalidSample}},
		"a node with a working set of zero": {{
			change:   func(s *sample.Sample) { s.Key, s.Kind, s.WorkingSet = sample.Key{}, sample.Node, 0 },
			withheld: reason.ZeroWorkingSet,
		}},
	})
}

func TestExceptionASampleThatIsIgnoredForNow(t *testing.T) {
	runSteps(t, map[string][]scrapeStep{
		"a window needs 5 s": {
			{fromResource: true, withheld: waits},
			{second: 4, usedMillis: 400, fromResource: true, withheld: waits},
			{second: 5, usedMillis: 500, fromResource: true, wantMillicores: 100, wantSeconds: 5},
		},
		"a window in whole seconds needs 9 s": {
			{withheld: waits},
			{second: 8, usedMillis: 800, withheld: waits},
			{second: 9, usedMillis: 900, wantMillicores: 100, wantSeconds: 9},
		},
		"a counter that stands still beside a rate is withheld after 30 s": {
			firstValue(),
			keepsFirstValue(scrapeStep{second: 15, kubeletRate: 250}),
			keepsFirstValue(scrapeStep{second: 30, kubeletRate: 250}),
			{second: 45, kubeletRate: 250, withheld: reason.ConflictingSample},
			{second: 60, usedMillis: 15000, wantMillicores: 250, wantSeconds: 60},
		},
		"a counter that stands still beside a rate of zero is idle": {
			firstValue(),
			{second: 15, change: withZeroRate, wantSeconds: 15},
		},
	})
}

func TestExceptionAValueWithoutAWindow(t *testing.T) {
	runSteps(t, map[string][]scrapeStep{
		"a young container is measured from its start": {
			{second: 10, usedMillis: 1000, change: confirmedStartAt(0), wantMillicores: 100, wantSeconds: 10},
		},
		"a young container is not if the status does not confirm the start": {
			{second: 10, usedMillis: 1000, change: startedAt(0), withheld: waits},
		},
		"a young container is not before it is 5 s old": {
			{second: 4, usedMillis: 400, change: confirmedStartAt(0), withheld: waits},
		},
		"a young container is not if the kubelet's rate is far higher": {
			{second: 30, usedMillis: 300, kubeletRate: 200, change: confirmedStartAt(0), withheld: waits},
		},
		"a young container is not just after a jump of the clock": {
			{second: 10, usedMillis: 1000, change: confirmedStartAt(0), clockMoved: true, withheld: waits},
		},
		"a first rate from cAdvisor needs to be near the lifetime average": {
			{kubeletRate: 400, wantMillicores: 400, wantSeconds: 30},
		},
		"a first rate that is far from the lifetime average is not served": {{kubeletRate: 1900, withheld: waits}},
		"a first rate that may cover only the last second needs to be very near": {
			{kubeletRate: 400, onRequest: true, withheld: waits},
		},
		"a first rate of zero is unknown, if the container has been busy": {{change: withZeroRate, withheld: waits}},
		"a first sample from before the start in the pod's status is not served": {
			{kubeletRate: 250, change: func(s *sample.Sample) { s.StatusStart = at(20) }, withheld: waits},
		},
		"after a jump of the clock, the kubelet's rate is served if the counter confirms it": {
			firstValue(),
			{second: 12, usedMillis: 13500, kubeletRate: 900, clockMoved: true, wantMillicores: 900, wantSeconds: 30},
			{second: 24, usedMillis: 15000, kubeletRate: 950, clockMoved: true, wantMillicores: 900, wantSeconds: 30},
		},
		"a rate with no counter is served however it varies": {
			{kubeletRate: 100, change: withoutCounter, wantMillicores: 100, wantSeconds: 30},
			{second: 15, kubeletRate: 3900, change: withoutCounter, wantMillicores: 3900, wantSeconds: 30},
		},
		"a rate with no counter must fit the machine, however often it is repeated": {
			{kubeletRate: 4300, change: withoutCounter, withheld: reason.InvalidSample},
			{second: 15, kubeletRate: 4300, change: withoutCounter, withheld: reason.InvalidSample},
		},
		"a rate of zero is unknown when the counter has just gone missing": {
			firstValue(),
			keepsFirstValue(scrapeStep{
				second: 15, change: func(s *sample.Sample) { s.Counter, s.Rate = sample.NoCounter, 0 },
			}),
		},
	})
}

func TestExceptionASurpriseCostsOneSample(t *testing.T) {
	runSteps(t, map[string][]scrapeStep{
		"more CPU than the node has": {
			firstValue(),
			keepsFirstValue(scrapeStep{second: 10, usedMillis: 80_000, kubeletRate: 8001}),
			{second: 20, usedMillis: 280_000, wantMillicores: 20_000, wantSeconds: 10},
		},
		"more CPU than any machine has is never served": {
			firstValue(),
			keepsFirstValue(scrapeStep{second: 10, usedMillis: 1e9}),
			keepsFirstValue(scrapeStep{second: 20, usedMillis: 2e9}),
			{second: 30, usedMillis: 3e9, withheld: waits},
		},
		"a start time that jumps once": {
			firstValue(),
			keepsFirstValue(scrapeStep{second: 15, usedMillis: 3000, change: claimsStartAt(9)}),
			{second: 30, usedMillis: 6000, change: claimsStartAt(9), wantMillicores: 200, wantSeconds: 15},
		},
		"a start time that jumps is no surprise if the load is as before": {
			firstValue(),
			{second: 15, usedMillis: 3750, change: claimsStartAt(9), wantMillicores: 250, wantSeconds: 15},
		},
		"a start time that moves with every sample": {
			firstValue(),
			keepsFirstValue(scrapeStep{second: 15, usedMillis: 3000, change: claimsStartAt(15)}),
			{second: 30, usedMillis: 6000, change: claimsStartAt(30), wantMillicores: 200, wantSeconds: 15},
		},
		"a start time that varies by a second is no surprise": {
			firstValue(),
			{second: 15, usedMillis: 3000, change: claimsStartAt(longAgo + 1), wantMillicores: 200, wantSeconds: 15},
		},
		"a window from a counter that decreased": {
			firstValue(),
			{second: 15, usedMillis: -9000, withheld: waits},
			{second: 30, usedMillis: 7500, withheld: waits},
			{second: 40, usedMillis: 8500, wantMillicores: 100, wantSeconds: 10},
		},
		"a window from a counter that decreased is no surprise if the load is as before": {
			firstValue(),
			{second: 15, usedMillis: -9000, withheld: waits},
			{second: 25, usedMillis: -6500, wantMillicores: 250, wantSeconds: 10},
		},
		"a first window above the kubelet's rate": {
			firstValue(),
			keepsFirstValue(scrapeStep{second: 15, usedMillis: 6000, kubeletRate: 250}),
		},
		"a first window far above the lifetime average": {
			{withheld: waits},
			{second: 10, usedMillis: 30_000, withheld: waits},
			{second: 20, usedMillis: 60_000, wantMillicores: 3000, wantSeconds: 10},
		},
	})
}

func TestExceptionOlderSamplesThatAdvance(t *testing.T) {
	runSteps(t, map[string][]scrapeStep{
		"the container restarted after the clock was set back": {
			firstValue(),
			keepsFirstValue(scrapeStep{second: -3590, usedMillis: 2000, change: startedAt(-3600)}),
			{second: -3575, usedMillis: 5000, change: startedAt(-3600), withheld: waits},
			{second: -3560, usedMillis: 8000, change: startedAt(-3600), wantMillicores: 200, wantSeconds: 15},
		},
	})
}

func TestTheKubeletsRateMakesUpForWholeSeconds(t *testing.T) {
	runSteps(t, map[string][]scrapeStep{
		"it is served if it fits the window": {
			{withheld: waits},
			{second: 15, usedMillis: 3000, kubeletRate: 210, wantMillicores: 210, wantSeconds: 15},
		},
		"it is not served if it is more than a second off": {
			{withheld: waits},
			{second: 15, usedMillis: 3000, kubeletRate: 215, wantMillicores: 200, wantSeconds: 15},
		},
		"it is not served if it may cover only a part of the window": {
			firstValue(),
			{second: 25, usedMillis: 5000, kubeletRate: 207, wantMillicores: 200, wantSeconds: 25},
		},
		"it is served for a long window if it has not changed": {
			{kubeletRate: 207, wantMillicores: 207, wantSeconds: 30},
			{second: 25, usedMillis: 5000, kubeletRate: 207, wantMillicores: 207, wantSeconds: 25},
		},
		"a rate over a whole number of seconds is chance once, and the kubelet's rounding twice": {
			{withheld: waits},
			{second: 15, usedMillis: 4800, kubeletRate: 300, wantMillicores: 300, wantSeconds: 15},
			{second: 30, usedMillis: 9600, kubeletRate: 300, wantMillicores: 320, wantSeconds: 15},
		},
	})
}

func TestARateDividedByWholeSecondsAddsNoBias(t *testing.T) {
	k, sum, count := newKubelet(), 0.0, 0.0
	for scrape := range int64(400) {
		// Samples lie 9.99 s apart, and the provider divides by 9.
		millis := scrape * resolution.Milliseconds() / 9990 * 9990
		s := old(millis/1000, 0, none)
		s.Counter, s.Rate = s.Counter+uint64(250_000*millis), 250_000*9990/9
		if got := k.says(s); got.Reason == reason.None {
			sum, count = sum+float64(got.Rate)/millicore, count+1
		}
	}
	if mean := sum / count; count < 399 || mean < 247.5 || mean > 252.5 {
		t.Errorf("%.0f values average %.1fm, want 250m within 1%%", count, mean)
	}
}

func TestASampleWithoutATimeTakesItsResponses(t *testing.T) {
	k := newKubelet()
	give := func(s sample.Sample, received sample.Time) sample.Value {
		k.responds(sample.Report{Samples: []sample.Sample{s}, Sent: received, Received: received})
		return k.node.Value(appKey(), k.now)
	}
	untimed := func(used int64) sample.Sample { return with(old(0, used, none), func(s *sample.Sample) { s.Time = 0 }) }
	give(old(-15, -3750, none), at(-1))
	if got := give(untimed(0), at(0)); got.Reason != reason.WaitingForSecondSample {
		t.Errorf("a window ran from a sample's time to a response's: %+v", got)
	}
	if got := give(untimed(3850), at(15)+400); got.Reason != reason.None || got.Rate != 250*millicore ||
		got.Time != at(15)+400 {
		t.Errorf("got %+v", got)
	}
	inSeconds := with(untimed(7500), func(s *sample.Sample) { s.Time = origin + 30 })
	if got := give(inSeconds, at(30)); got.Reason != reason.None || got.Rate != 250*millicore {
		t.Errorf("with a time in the wrong unit, got %+v", got)
	}
}

func TestASlowResponseDoesNotDistortAWindowWithoutTimes(t *testing.T) {
	// The sample is taken as the request begins, or as it ends.
	for _, takenLate := range []int64{0, 1} {
		k := newKubelet()
		for i, took := range []int64{7, 0, 0, 4, 0, 0, 2, 2} {
			sent := int64(i) * 15
			s := with(old(0, 250*(sent+takenLate*took), none), func(s *sample.Sample) { s.Time = 0 })
			k.responds(sample.Report{Samples: []sample.Sample{s}, Sent: at(sent), Received: at(sent + took)})
			got := k.node.Value(appKey(), k.now)
			if i >= 2 && got.Reason != reason.None || got.Reason == reason.None && got.Rate != 250*millicore {
				t.Errorf("response %d gave %+v", i, got)
			}
		}
	}
}
