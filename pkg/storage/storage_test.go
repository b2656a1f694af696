package storage

import (
	"testing"
	"time"

	"github.com/metricsserver/metrics-server/internal/ident"
	"github.com/metricsserver/metrics-server/internal/mono"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
)

const (
	resolution = 15 * time.Second
	// origin is second 0 of a test on the kubelet's clock.
	origin  = 1_800_000_000
	longAgo = -100_000
	none    = sample.Absent
)

func appKey() sample.Key { return sample.Key{Pod: 1, Item: 2, UID: 3} }

func at(second int64) sample.Time { return sample.Time((origin + second) * 1000) }

// reading makes a container's sample from seconds, core-milliseconds and millicores.
func reading(start, second, used, rate int64) sample.Sample {
	s := sample.Sample{Key: appKey(), Start: at(start), Time: at(second), Counter: used * millicore, Rate: none, WorkingSet: 1 << 20, Swap: none}
	if rate != none {
		s.Rate = rate * millicore
	}
	return s
}

func with(s sample.Sample, change func(*sample.Sample)) sample.Sample {
	change(&s)
	return s
}

// kubelet scrapes a node once a resolution.
type kubelet struct {
	node    *Node
	machine sample.Machine
	now     mono.Instant
}

func newKubelet() *kubelet {
	return &kubelet{node: New(resolution).Add("n"), machine: sample.Machine{Cores: 4}}
}

func (k *kubelet) reply(report sample.Report) {
	k.now = k.now.Add(resolution)
	k.node.Record(&report, k.machine, k.now)
}

func (k *kubelet) says(samples ...sample.Sample) Value {
	key := samples[0].Key
	k.reply(sample.Report{Samples: samples})
	return k.node.Value(key, k.now)
}

// step is a sample and what must be served after it.
type step struct {
	sample             sample.Sample
	millicores, window int64
	why                reason.Reason
}

func serves(s sample.Sample, millicores, window int64) step {
	return step{sample: s, millicores: millicores, window: window}
}
func withholds(s sample.Sample, why reason.Reason) step { return step{sample: s, why: why} }
func waits(s sample.Sample) step                        { return withholds(s, reason.WaitingForSecondSample) }

func TestTheUpdateRule(t *testing.T) {
	old := func(second, used, rate int64) sample.Sample { return reading(longAgo, second, 1e6+used, rate) }
	for name, steps := range map[string][]step{
		"a first sample is served from its own rate": {serves(old(0, 0, 250), 250, 30)},
		"its own rate refines a window":              {serves(old(0, 0, 9), 9, 30), serves(old(15, 3000, 210), 210, 15)},
		"its own rate is dropped outside the bounds": {serves(old(0, 0, 9), 9, 30), serves(old(15, 3000, 215), 200, 15)},
		"an absent or zero rate uses the counter":    {waits(old(0, 0, none)), serves(old(10, 1000, 0), 100, 10)},
		"a zero rate needs an idle life":             {waits(old(0, 0, 0)), serves(old(10, 0, 0), 0, 10)},
		"a zero rate is believed after an idle life": {serves(reading(longAgo, 0, 30, 0), 0, 30)},
		"a young container counts from its start":    {serves(reading(0, 10, 1000, 900), 100, 10)},
		"but not before five seconds":                {waits(reading(0, 4, 400, 900)), serves(reading(0, 8, 1600, none), 200, 8)},
		"repeated, older and close samples move nothing": {
			waits(old(0, 0, none)), serves(old(10, 1000, none), 100, 10), serves(old(10, 1000, none), 100, 10), serves(old(5, 100, none), 100, 10),
			serves(old(-3600, -9000, none), 100, 10), serves(old(14, 5000, none), 100, 10), serves(old(20, 6000, none), 500, 10),
		},
		"a restart with a new start": {serves(old(0, 0, 500), 500, 30), serves(reading(5, 15, 1000, none), 100, 10)},
		"a restart whose counter overtakes the old": {
			serves(reading(0, 10, 100, none), 10, 10), serves(reading(15, 25, 9000, none), 900, 10),
		},
		"a restart under the same start": {
			serves(old(0, 0, 500), 500, 30), waits(reading(longAgo, 15, 1000, 99000)), serves(reading(longAgo, 25, 2000, none), 100, 10),
		},
		"a restart within the shortest window": {
			waits(reading(longAgo, 0, 100, none)), waits(reading(longAgo, 3, 900, none)), waits(reading(longAgo, 6, 500, none)),
		},
		"a start that moves without a restart": {serves(old(0, 0, 500), 500, 30), waits(reading(-10, 15, 1e6+1000, none))},
		"a dip in the counter is no baseline": {
			serves(old(0, 0, 100), 100, 30), waits(reading(longAgo, 15, 9e5, none)), waits(old(30, 3000, none)), serves(old(40, 4000, none), 100, 10),
		},
		"a made-up zero is no baseline": {waits(reading(longAgo, 0, 0, none)), waits(reading(longAgo, 15, 9e4, none))},
		"a leap in the counter is refused": {
			serves(old(0, 0, 100), 100, 30), withholds(old(15, 1e9, none), reason.InvalidSample), serves(old(25, 1e9+1000, none), 100, 10),
		},
		"an earlier instance is passed over": {serves(reading(0, 10, 1000, none), 100, 10), serves(old(20, 0, 900), 100, 10)},
		"a clock set back": {
			serves(old(0, 0, 100), 100, 30), serves(old(-3600, 1500, none), 100, 30), serves(old(-3590, 3000, none), 100, 30), serves(old(-3580, 5000, none), 200, 10),
		},
		"an older sample with a higher counter": {
			serves(old(0, 0, 100), 100, 30), serves(old(-5, 9000, 900), 100, 30), serves(old(10, 9500, none), 100, 30), serves(old(20, 11500, none), 200, 10),
		},
		"a lasting zero is no baseline": {
			waits(reading(longAgo, 0, 0, none)), serves(reading(longAgo, 15, 0, none), 0, 15), serves(reading(longAgo, 30, 9e4, 300), 300, 30),
		},
		"a zero counter beside a rate is no counter": {serves(reading(0, 10, 0, 300), 300, 30), serves(reading(0, 25, 0, 400), 400, 30)},
		"a start that appears within the window": {
			waits(with(reading(0, 0, 100, none), func(s *sample.Sample) { s.Start = 0 })), serves(reading(5, 15, 9000, none), 900, 10),
		},
		"a start that appears, then changes": {
			waits(with(reading(0, 0, 100, none), func(s *sample.Sample) { s.Start = 0 })), serves(reading(longAgo, 10, 200, none), 10, 10), serves(reading(15, 25, 9000, none), 900, 10),
		},
		"a young container cannot have used more than the node has": {waits(reading(0, 10, 3e5, none))},
		"a zero rate without a counter is unknown": {
			serves(with(old(0, 0, 100), func(s *sample.Sample) { s.Counter = none }), 100, 30),
			withholds(with(old(15, 0, 0), func(s *sample.Sample) { s.Counter = none }), reason.InvalidSample),
		},
		"a clock set forward": {serves(old(0, 0, 100), 100, 30), serves(old(3600, 1500, none), 100, 30), serves(old(3610, 3500, none), 200, 10)},
		"a restart after the clock was set back": {
			serves(reading(0, 10, 1000, none), 100, 10), serves(reading(-3600, -3590, 2000, 200), 100, 10), serves(reading(-3600, -3575, 5000, 200), 200, 30),
		},
		"zeros hide the value but keep the window": {
			serves(old(0, 0, 100), 100, 30),
			withholds(with(reading(longAgo, 15, 0, 0), func(s *sample.Sample) { s.WorkingSet = 0 }), reason.RuntimeReportsNothing),
			serves(old(30, 6000, none), 200, 30),
		},
		"a zero working set is a value": {serves(with(old(0, 0, 100), func(s *sample.Sample) { s.WorkingSet = 0 }), 100, 30)},
		"no working set is not":         {withholds(with(old(0, 0, 100), func(s *sample.Sample) { s.WorkingSet = none }), reason.InvalidSample)},
		"a rate without a counter":      {serves(with(old(0, 0, 100), func(s *sample.Sample) { s.Counter = none }), 100, 30)},
		"a new UID is a new pod":        {serves(old(0, 0, 100), 100, 30), waits(with(old(15, 3000, none), func(s *sample.Sample) { s.Key.UID++ }))},
		"a change of source keeps the window": {
			serves(old(0, 0, 100), 100, 30), serves(with(old(15, 3000, none), func(s *sample.Sample) { s.Key.UID, s.Start = 0, s.Start+123 }), 200, 15),
		},
	} {
		t.Run(name, func(t *testing.T) {
			k := newKubelet()
			for i, want := range steps {
				got := k.says(want.sample)
				if got.Reason != want.why || want.why == reason.None && (got.Rate != want.millicores*millicore || got.Window != time.Duration(want.window)*time.Second) {
					t.Fatalf("step %d: got %s, %dn over %s; want %s, %dm over %ds", i, got.Reason, got.Rate, got.Window, want.why, want.millicores, want.window)
				}
			}
		})
	}
}

func TestNoWindowSpansAStepOfTheClock(t *testing.T) {
	k := newKubelet()
	k.says(reading(longAgo, 0, 1e6, 100))
	// The clock lost 8 s just after the sample that this reply still carries.
	k.reply(sample.Report{ClockMoved: true, Samples: []sample.Sample{reading(longAgo, 14, 1e6+1400, none)}})
	for second := int64(29); second < 120; second += 15 {
		if got := k.says(reading(longAgo, second-8, 1e6+second*100, none)); got.Reason != reason.None || got.Rate != 100*millicore {
			t.Fatalf("at second %d: got %+v", second, got)
		}
	}
	if got := k.node.Value(appKey(), k.now); got.Time != at(111) {
		t.Errorf("windows did not resume: %+v", got)
	}
}

func TestRivalInstances(t *testing.T) {
	live, ended := reading(-1000, 0, 1e5, 100), reading(longAgo, 0, 1e6, 900)
	twin, blank := reading(-1000, 0, 2e5, 900), with(live, func(s *sample.Sample) { s.Counter, s.Rate, s.WorkingSet = 0, 0, 0 })
	for _, c := range []struct {
		rival sample.Sample
		want  reason.Reason
	}{{ended, reason.None}, {live, reason.None}, {blank, reason.None}, {twin, reason.AmbiguousSample}} {
		for _, got := range []Value{newKubelet().says(live, c.rival), newKubelet().says(c.rival, live)} {
			if got.Reason != c.want || c.want == reason.None && got.Rate != 100*millicore {
				t.Errorf("beside %+v: got %+v, want %s", c.rival, got, c.want)
			}
		}
	}
}

func nodeReading(second, used, rate int64) sample.Sample {
	return with(reading(longAgo, second, used, rate), func(s *sample.Sample) { s.Key, s.Kind = sample.Key{}, sample.Node })
}

func TestAWindowsNodeUsesItsOwnRate(t *testing.T) {
	k := newKubelet()
	k.machine.Windows = true
	k.says(nodeReading(0, 1e6, 1000))
	if got := k.says(nodeReading(10, 1e6+2000, 2000)); got.Reason != reason.None || got.Rate != 2*core {
		t.Errorf("got %+v, want 2 cores", got)
	}
	if got := k.says(nodeReading(20, 1e6+4000, none)); got.Reason != reason.UnreliableCounter {
		t.Errorf("without a rate, got %+v", got)
	}
}

func TestNoWindowSpansAReboot(t *testing.T) {
	k := newKubelet()
	k.machine.Boot = ident.Of("first")
	k.says(nodeReading(0, 1000, none))
	k.machine.Boot = ident.Of("second")
	if got := k.says(nodeReading(15, 9000, none)); got.Reason != reason.WaitingForSecondSample {
		t.Errorf("got %+v", got)
	}
}

func TestValuesOutliveFailuresForThreeResolutions(t *testing.T) {
	k := newKubelet()
	gauge := sample.Gauge{Key: appKey(), Time: at(0), Value: 7}
	k.reply(sample.Report{Samples: []sample.Sample{reading(longAgo, 0, 1e6, 100)}, Gauges: []sample.Gauge{gauge}})
	k.node.Fail(reason.KubeletTimeout, "", k.now.Add(resolution))
	for age, want := range map[time.Duration]reason.Reason{3 * resolution: reason.None, 3*resolution + 1: reason.KubeletTimeout} {
		_, gaugeReason := k.node.Gauge(appKey(), k.now.Add(age))
		if got := k.node.Value(appKey(), k.now.Add(age)); got.Reason != want || gaugeReason != want {
			t.Errorf("after %s: got %s and %s, want %s", age, got.Reason, gaugeReason, want)
		}
	}
}

func TestASampleThatStandsStillIsServedForTenMinutes(t *testing.T) {
	k := newKubelet()
	k.says(reading(longAgo, 0, 1e6, none))
	for age := time.Duration(0); age <= 11*time.Minute; age += resolution {
		k.reply(sample.Report{Samples: []sample.Sample{reading(longAgo, 10, 1e6+1000, none)}, Gauges: []sample.Gauge{{Key: appKey(), Time: at(10)}}})
		got, want := k.node.Value(appKey(), k.now), reason.None
		if age > 10*time.Minute {
			want = reason.StaleSample
		}
		if _, gaugeReason := k.node.Gauge(appKey(), k.now); got.Reason != want || gaugeReason != want || got.Time != at(10) || got.Window != 10*time.Second {
			t.Fatalf("after %s: got %+v and %s, want %s", age, got, gaugeReason, want)
		}
	}
	if got := k.says(reading(longAgo, 700, 1e6+70000, none)); got.Reason != reason.None || got.Rate != 100*millicore {
		t.Errorf("once it moves again, got %+v", got)
	}
}

func TestALongResolutionIsNoStandstill(t *testing.T) {
	node := New(time.Hour).Add("n")
	node.Record(&sample.Report{Samples: []sample.Sample{reading(longAgo, 0, 1e6, 100)}}, sample.Machine{}, 0)
	if got := node.Value(appKey(), mono.Instant(0).Add(59*time.Minute)); got.Reason != reason.None {
		t.Errorf("got %s", got.Reason)
	}
}

func TestNoWindowSpansTwoEndpoints(t *testing.T) {
	k := newKubelet()
	k.says(nodeReading(0, 1000, none))
	k.reply(sample.Report{Origin: ident.Of("/elsewhere"), Samples: []sample.Sample{nodeReading(15, 9000, none)}})
	if got := k.node.Value(sample.Key{}, k.now); got.Reason != reason.WaitingForSecondSample {
		t.Errorf("got %+v", got)
	}
}

func TestExtrasOutliveAFailingFullSummaryForThreeResolutions(t *testing.T) {
	k, key := newKubelet(), sample.Key{Item: sample.NetworkSent.Own()}
	for second := range int64(2) {
		traffic := with(reading(longAgo, second*10, second, none), func(s *sample.Sample) { s.Key, s.Kind = key, sample.Traffic })
		k.reply(sample.Report{Samples: []sample.Sample{traffic}, Gauges: []sample.Gauge{{Key: key, Time: at(0)}}})
	}
	for i, want := range []reason.Reason{reason.None, reason.None, reason.None, reason.NoFullSummary} {
		k.reply(sample.Report{LacksExtras: true, Samples: []sample.Sample{nodeReading(int64(i)*15, 1e6, 100)}})
		_, gaugeReason := k.node.Gauge(key, k.now)
		if got := k.node.Extra(key, k.now); got.Reason != want || gaugeReason != want || k.node.Value(sample.Key{}, k.now).Reason != reason.None {
			t.Errorf("after %d reduced replies: got %s and %s, want %s", i+1, got.Reason, gaugeReason, want)
		}
	}
}

func TestAnotherNodesReplyExplainsThePodsToo(t *testing.T) {
	k := newKubelet()
	k.says(with(nodeReading(0, 1e6, 100), func(s *sample.Sample) { s.Fault = reason.WrongNode }))
	if got := k.node.Value(appKey(), k.now); got.Reason != reason.WrongNode {
		t.Errorf("got %s", got.Reason)
	}
}

func TestAnImpossibleSampleIsCounted(t *testing.T) {
	report := sample.Report{Samples: []sample.Sample{with(reading(longAgo, 0, 1e6, 100), func(s *sample.Sample) { s.WorkingSet = 1 << 60 })}}
	if newKubelet().node.Record(&report, sample.Machine{}, 0); report.BadEntries != 1 {
		t.Errorf("got %d bad entries", report.BadEntries)
	}
}

func steadyNode(containers int) (record func()) {
	k, second, report := newKubelet(), int64(0), sample.Report{Samples: make([]sample.Sample, containers)}
	return func() {
		second += 15
		for i := range report.Samples {
			report.Samples[i] = reading(longAgo, second, 1e6+second*100, 100)
			report.Samples[i].Key.Pod = ident.Key(i*7919%containers + 1)
		}
		k.reply(report)
	}
}

func TestRecordingASteadyNodeDoesNotAllocate(t *testing.T) {
	if allocations := testing.AllocsPerRun(10, steadyNode(60)); allocations > 0 {
		t.Errorf("got %.0f allocations", allocations)
	}
}

func BenchmarkRecord(b *testing.B) {
	record := steadyNode(60)
	b.ReportAllocs()
	for b.Loop() {
		record()
	}
}
