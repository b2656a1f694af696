package storage

import (
	"testing"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

const (
	resolution = 15 * time.Second
	// origin is second 0 of a test on the kubelet's clock.
	origin  = 1_800_000_000
	longAgo = -100_000
	none    = sample.Absent
)

func appKey() sample.Key { return sample.Key{Pod: 1, Container: 2, UID: 3} }

func at(second int64) sample.Time { return sample.Time((origin + second) * 1000) }

// sampleAt makes a container's sample from seconds, core-milliseconds and millicores.
func sampleAt(start, second, used, rate int64) sample.Sample {
	s := sample.Sample{
		Key: appKey(), Start: at(start), Time: at(second), Counter: uint64(used) * millicore, Rate: none,
		WorkingSet: 1 << 20, Swap: none,
	}
	if rate != none {
		s.Rate = rate * millicore
	}
	return s
}

// lifetime is what old has used by second 0, at 250m.
const lifetime = -longAgo * 250

// old makes a sample of a container that started long ago. used is counted from second 0.
func old(second, used, rate int64) sample.Sample {
	return sampleAt(longAgo, second, lifetime+used, rate)
}

func with(s sample.Sample, change func(*sample.Sample)) sample.Sample {
	change(&s)
	return s
}

// kubelet scrapes a node once a resolution.
type kubelet struct {
	node    *Node
	machine sample.Machine
	now     sample.Instant
	// lag is how old the first sample of a response is, and started what the pod's status says.
	lag     time.Duration
	started sample.Time
}

func newKubelet() *kubelet {
	return &kubelet{node: New(resolution).Add("n"), machine: sample.Machine{Cores: 4}, lag: 5 * time.Second}
}

func (k *kubelet) responds(report sample.Report) Outcome {
	k.now = k.now.Add(resolution)
	if report.Sent == 0 && len(report.Samples) > 0 {
		report.Sent = report.Samples[0].Time + sample.Time(k.lag.Milliseconds())
	}
	for i := range report.Samples {
		if s := &report.Samples[i]; s.StatusStart == 0 {
			s.StatusStart = k.started
		}
	}
	return k.node.Record(&report, k.machine, k.now)
}

// givesExtras records a full Summary, two resolutions after the last response.
func (k *kubelet) givesExtras(report sample.Report) {
	k.now = k.now.Add(ExtrasInterval * resolution)
	k.node.Record(&sample.Report{}, k.machine, k.now)
	k.node.RecordExtras(&report, k.machine, k.now)
}

func (k *kubelet) says(samples ...sample.Sample) sample.Value {
	key := samples[0].Key
	k.responds(sample.Report{
		Samples: samples, Sent: max(samples[0].Time, samples[len(samples)-1].Time) + sample.Time(k.lag.Milliseconds()),
	})
	return k.node.Value(key, k.now)
}

// With the first one's start, the value would pass for that of an earlier pod of the name, for good.
func TestAnInstanceThatFollowsAtOnceHasItsOwnStart(t *testing.T) {
	for _, used := range []int64{100, 1500} {
		k := newKubelet()
		k.says(sampleAt(0, 1, 500, none))
		k.says(sampleAt(1, 7, used, none))
		k.says(sampleAt(1, 17, used+2000, none))
		if got := k.says(sampleAt(1, 27, used+4000, none)); got.Start != at(1) || got.Rate != 200*millicore {
			t.Errorf("after a counter of %d: got %+v", used, got)
		}
	}
}

func TestRivalInstances(t *testing.T) {
	live := sampleAt(-1000, 0, 1e5, 100)
	blank := func(s sample.Sample) sample.Sample { s.Counter, s.Rate, s.WorkingSet = 0, 0, 0; return s }
	for name, c := range map[string]struct {
		rival sample.Sample
		want  reason.Reason
	}{
		"an earlier instance":      {sampleAt(longAgo, 0, 1e6, 900), reason.None},
		"the same entry":           {live, reason.None},
		"zeros":                    {blank(live), reason.None},
		"zeros that started later": {blank(sampleAt(-999, 5, 0, 0)), reason.None},
		"garbage that started later": {
			with(sampleAt(-999, 5, 1, 1), func(s *sample.Sample) { s.Fault = reason.InvalidSample }), reason.None,
		},
		"an earlier sample of its cgroup": {sampleAt(-1000, -8, 1e5-800, 120), reason.None},
		"a long dead one of its start":    {sampleAt(-1000, -40, 2e5, 900), reason.None},
		"a twin":                          {sampleAt(-1000, 0, 2e5, 900), reason.AmbiguousSample},
		"a twin that is sampled in turn":  {sampleAt(-1000, -8, 2e5, 900), reason.AmbiguousSample},
	} {
		for _, got := range []sample.Value{newKubelet().says(live, c.rival), newKubelet().says(c.rival, live)} {
			if got.Reason != c.want || c.want == reason.None && got.Rate != 100*millicore {
				t.Errorf("beside %s: got %+v, want %s", name, got, c.want)
			}
		}
	}
}

func nodeReading(second, used, rate int64) sample.Sample {
	return with(sampleAt(longAgo, second, used, rate),
		func(s *sample.Sample) { s.Key, s.Kind = sample.Key{}, sample.Node })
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

func TestWhatTheMachineCannotProduceIsNeverServed(t *testing.T) {
	k := newKubelet()
	k.machine = sample.Machine{Cores: 2, Memory: 1 << 30, Windows: true}
	for i, rate := range []int64{22000, 22000, 1500, 22000, 22000, 22000} {
		if got := k.says(nodeReading(int64(i)*15, 1e6, rate)); (got.Reason == reason.None) != (rate == 1500) {
			t.Errorf("a rate of %dm gave %+v", rate, got)
		}
	}
}

func TestWaitingThatHasNotHelpedBecomesAnotherReason(t *testing.T) {
	for want, next := range map[reason.Reason]func(second int64) scrapeStep{
		reason.StaleSample: func(int64) scrapeStep { return scrapeStep{} },
		reason.UnstableCounter: func(second int64) scrapeStep {
			return scrapeStep{second: second, usedMillis: -second}
		},
		reason.UnstableClock: func(second int64) scrapeStep {
			return scrapeStep{second: second, usedMillis: second, clockMoved: true}
		},
	} {
		k := newKubelet()
		for second := int64(0); second < 600; second += 15 {
			got := k.takes(next(second)).Reason
			if second <= 90 && got != reason.WaitingForSecondSample || second > 120 && got != want {
				t.Fatalf("after %d s, got %s; want %s in the end", second, got, want)
			}
		}
		if got := k.node.Value(appKey(), k.now.Add(time.Hour)).Reason; got != reason.OutOfResources {
			t.Errorf("with no scrape for an hour, got %s", got)
		}
	}
}

func TestNoWindowSpansAReboot(t *testing.T) {
	k := newKubelet()
	k.machine.Boot = sample.HashOf("first")
	k.says(nodeReading(0, 1000, none))
	k.machine.Boot = sample.HashOf("second")
	if got := k.says(nodeReading(15, 9000, none)); got.Reason != reason.WaitingForSecondSample {
		t.Errorf("got %+v", got)
	}
}

func TestValuesOutliveFailuresForThreeResolutions(t *testing.T) {
	k := newKubelet()
	k.says(sampleAt(longAgo, 0, 1e7, 100))
	k.node.Fail(reason.KubeletTimeout, "", k.now.Add(resolution))
	for age, want := range map[time.Duration]reason.Reason{
		3 * resolution: reason.None, 3*resolution + 1: reason.KubeletTimeout,
	} {
		if got := k.node.Value(appKey(), k.now.Add(age)); got.Reason != want {
			t.Errorf("after %s: got %s, want %s", age, got.Reason, want)
		}
	}
}

func TestASampleThatStandsStillIsServedForTenMinutes(t *testing.T) {
	k := newKubelet()
	k.says(sampleAt(longAgo, 0, 1e6, none))
	for age := time.Duration(0); age <= 11*time.Minute; age += resolution {
		k.says(sampleAt(longAgo, 10, 1e6+1000, none))
		gauges := sample.Report{Gauges: []sample.Gauge{{Key: sample.StatKey{Of: appKey()}, Time: at(10)}}}
		k.node.RecordExtras(&gauges, k.machine, k.now)
		got, want := k.node.Value(appKey(), k.now), reason.None
		if age > 10*time.Minute {
			want = reason.StaleSample
		}
		if _, gaugeReason := k.node.Gauge(sample.StatKey{Of: appKey()}, k.now); got.Reason != want ||
			gaugeReason != want || got.Time != at(10) || got.Window != 10*time.Second {
			t.Fatalf("after %s: got %+v and %s, want %s", age, got, gaugeReason, want)
		}
	}
	if got := k.says(sampleAt(longAgo, 700, 1e6+70000, none)); got.Reason != reason.None || got.Rate != 100*millicore {
		t.Errorf("once it moves again, got %+v", got)
	}
}

func TestALongResolutionIsNoStandstill(t *testing.T) {
	node := New(time.Hour).Add("n")
	node.Record(&sample.Report{Samples: []sample.Sample{sampleAt(longAgo, 0, 1e7, 100)}}, sample.Machine{}, 0)
	if got := node.Value(appKey(), sample.Instant(0).Add(59*time.Minute)); got.Reason != reason.None {
		t.Errorf("got %s", got.Reason)
	}
}

func TestNoWindowSpansTwoEndpoints(t *testing.T) {
	k := newKubelet()
	k.says(nodeReading(0, 1000, none))
	k.responds(sample.Report{
		Origin: sample.HashOf("/elsewhere"), Samples: []sample.Sample{nodeReading(15, 9000, none)},
	})
	if got := k.node.Value(sample.Key{}, k.now); got.Reason != reason.WaitingForSecondSample {
		t.Errorf("got %+v", got)
	}
}

func TestExtrasOutliveThreeFailuresOfTheFullSummary(t *testing.T) {
	k, key := newKubelet(), sample.StatKey{Stat: sample.NetworkSent}
	for second := range int64(2) {
		k.givesExtras(sample.Report{
			Traffic: []sample.Traffic{{Key: key, Time: at(second * 10), Bytes: second * 1000}},
			Gauges:  []sample.Gauge{{Key: key, Time: at(0)}},
		})
	}
	for i, want := range []reason.Reason{reason.None, reason.None, reason.None, reason.NoFullSummary} {
		k.says(nodeReading(int64(i)*30, 1e7+int64(i)*3000, 100))
		k.says(nodeReading(int64(i)*30+15, 1e7+int64(i)*3000+1500, 100))
		k.node.FailExtras(k.now)
		_, gaugeReason := k.node.Gauge(key, k.now)
		if got := k.node.Extra(key, k.now); got.Reason != want || gaugeReason != want ||
			k.node.Value(sample.Key{}, k.now).Reason != reason.None {
			t.Errorf("after %d failures: got %s and %s, want %s", i+1, got.Reason, gaugeReason, want)
		}
	}
}

func TestTheFullSummaryGivesTheSwapThatTheOtherSourcesLack(t *testing.T) {
	k := newKubelet()
	k.says(old(0, 0, 250))
	swapping := with(old(0, 0, 250), func(s *sample.Sample) { s.Swap = 7 })
	k.node.RecordExtras(&sample.Report{Samples: []sample.Sample{swapping}}, k.machine, k.now)
	if got := k.says(old(15, 3750, 250)); got.Swap != 7 {
		t.Errorf("got %+v", got)
	}
	if got := k.says(sampleAt(20, 30, 2500, 250)); got.Reason != reason.None || got.Swap != sample.Absent {
		t.Errorf("after a restart, got %+v", got)
	}
}

func TestNoWindowSpansAChangeOfInterfaces(t *testing.T) {
	k, key := newKubelet(), sample.StatKey{Stat: sample.NetworkSent}
	for i, step := range []struct {
		interfaces sample.Hash
		twin       int64
		want       reason.Reason
	}{
		{1, 0, reason.WaitingForSecondSample}, {1, 0, reason.None}, {2, 0, reason.WaitingForSecondSample},
		{2, 0, reason.None}, {2, 9, reason.AmbiguousSample},
	} {
		traffic := sample.Traffic{
			Key: key, Interfaces: step.interfaces, Time: at(int64(i) * 15),
			Bytes: int64(i)*1500 + int64(step.interfaces)*1e9,
		}
		twin := traffic
		twin.Bytes += step.twin
		k.givesExtras(sample.Report{Traffic: []sample.Traffic{traffic, twin}})
		if got := k.node.Extra(key, k.now); got.Reason != step.want ||
			step.want == reason.None && got.BytesPerSecond != 100 {
			t.Errorf("step %d: got %+v, want %s", i, got, step.want)
		}
	}
}

func TestAFallOfTrafficIsCrossCheckedToo(t *testing.T) {
	k, key := newKubelet(), sample.StatKey{Stat: sample.NetworkSent}
	for i, bytes := range []int64{9_000_000, 9_001_500, 10, 6_000_000} {
		k.givesExtras(sample.Report{Traffic: []sample.Traffic{{Key: key, Time: at(int64(i) * 15), Bytes: bytes}}})
		if got := k.node.Extra(key, k.now); got.Reason == reason.None && got.BytesPerSecond != 100 {
			t.Errorf("step %d: got %+v", i, got)
		}
	}
}

func TestAnotherNodesResponseExplainsThePodsToo(t *testing.T) {
	k := newKubelet()
	k.says(with(nodeReading(0, 1e6, 100), func(s *sample.Sample) { s.Fault = reason.WrongNode }))
	if got := k.node.Value(appKey(), k.now); got.Reason != reason.WrongNode {
		t.Errorf("got %s", got.Reason)
	}
}

func TestAnImpossibleSampleIsCounted(t *testing.T) {
	report := sample.Report{
		Samples: []sample.Sample{
			with(sampleAt(longAgo, 0, 1e7, 100), func(s *sample.Sample) { s.WorkingSet = 1 << 60 }),
		},
	}
	if got := newKubelet().responds(report).InvalidSamples; got != 1 {
		t.Errorf("got %d invalid samples", got)
	}
}

func steadyNode(containers int) (record func()) {
	k, second, report := newKubelet(), int64(0), sample.Report{Samples: make([]sample.Sample, containers)}
	return func() {
		second += 15
		for i := range report.Samples {
			report.Samples[i] = sampleAt(longAgo, second, 1e7+second*100, 100)
			report.Samples[i].Key.Pod = sample.Hash(i*7919%containers + 1)
		}
		k.responds(report)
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
