package storage

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// faultyNode runs one container. Each instance has a constant load, far from the
// last one's, and a working set of its own, so that a value shows where it came from.
type faultyNode struct {
	*kubelet
	random *rand.Rand
	exact  bool
	// loads has the nanocores of each instance, whose working set is its index plus one.
	loads []int64
	// clock is the true time, and skew what the node's clock adds to it.
	clock, start, skew sample.Time
	// history has a blank, and then the true samples so far.
	history []sample.Sample
	// unreported counts the restarts that the status lacks.
	unreported int
}

// fault spoils one response. It reports false if there is none.
type fault func(*faultyNode, *sample.Report) bool

func spoil(change func(n *faultyNode, s *sample.Sample)) fault {
	return func(n *faultyNode, r *sample.Report) bool { change(n, &r.Samples[0]); return true }
}

func beside(rival func(s sample.Sample) sample.Sample) fault {
	return func(_ *faultyNode, r *sample.Report) bool {
		r.Samples = append(r.Samples, rival(r.Samples[0]))
		return true
	}
}

func earlierInstance(s sample.Sample) sample.Sample {
	s.Start, s.Time, s.Counter, s.Rate, s.WorkingSet = s.Start-3_600_000, s.Start-60_000, 9000*core, 3*core, 1<<40
	return s
}

type namedFault struct {
	name  string
	apply fault
}

func allFaults() []namedFault {
	return []namedFault{
		{"no response", func(*faultyNode, *sample.Report) bool { return false }},
		{"not listed", func(_ *faultyNode, r *sample.Report) bool { r.Samples = nil; return true }},
		{"garbage", spoil(func(_ *faultyNode, s *sample.Sample) { s.Fault = reason.InvalidSample })},
		{"all zeros", spoil(func(_ *faultyNode, s *sample.Sample) { s.Counter, s.Rate, s.WorkingSet = 0, 0, 0 })},
		{"zero CPU", spoil(func(_ *faultyNode, s *sample.Sample) { s.Counter, s.Rate = 0, 0 })},
		{"zero counter", spoil(func(_ *faultyNode, s *sample.Sample) { s.Counter = 0 })},
		{"no counter", spoil(func(_ *faultyNode, s *sample.Sample) { s.Counter = sample.NoCounter })},
		{"zero rate", spoil(func(_ *faultyNode, s *sample.Sample) { s.Rate = 0 })},
		{"no rate", spoil(func(_ *faultyNode, s *sample.Sample) { s.Rate = none })},
		{"a rate over the last second", spoil(func(_ *faultyNode, s *sample.Sample) { s.Rate = 30 * core })},
		{"no memory", spoil(func(_ *faultyNode, s *sample.Sample) { s.WorkingSet = none })},
		{"no start", spoil(func(_ *faultyNode, s *sample.Sample) { s.Start = 0 })},
		{"an age as the start", spoil(func(_ *faultyNode, s *sample.Sample) { s.Start = s.Time - s.Start + 1000 })},
		{"a start that jumps", spoil(func(n *faultyNode, s *sample.Sample) {
			if s.Time-s.Start > 30_000 {
				s.Start = s.Time - 1000*sample.Time(n.random.IntN(12))
			}
		})},
		{"no time", func(n *faultyNode, r *sample.Report) bool {
			r.Samples[0].Time, r.Samples[0].Counter = 0, n.truthAt(n.clock).Counter
			return true
		}},
		{"a dip", spoil(func(n *faultyNode, s *sample.Sample) {
			// Only a fall shows a dip. With nothing to fall from, it is a counter like any other.
			i, found := n.node.usage.find(appKey())
			if !found || n.node.history.expired(n.now.Add(resolution)) {
				return
			}
			known := &n.node.usage.series[i]
			if before := known.previous.counter; before != sample.NoCounter && before > s.Counter/100+core &&
				known.start == s.Start {
				s.Counter = s.Counter/100 + 1
			}
		})},
		{
			"a leap", spoil(func(_ *faultyNode, s *sample.Sample) {
				s.Counter += 1e6 * core * uint64(s.Time.Seconds()%1000+1)
			}),
		},
		{"an earlier sample", spoil(func(n *faultyNode, s *sample.Sample) {
			*s = n.history[max(len(n.history)-2-n.random.IntN(3), 1)]
		})},
		{"a dead instance beside it", beside(earlierInstance)},
		{"a twin of zeros", beside(func(s sample.Sample) sample.Sample {
			s.Start, s.Counter, s.Rate, s.WorkingSet = s.Start+1000, 0, 0, 0
			return s
		})},
		{"the clock is set", func(n *faultyNode, r *sample.Report) bool {
			n.skew += 1000 * sample.Time(n.random.IntN(7200)-3600)
			// No sample from before the step is given later than this.
			r.ClockMoved, n.history = true, []sample.Sample{{}, n.history[len(n.history)-1]}
			return true
		}},
		{"a restart", func(n *faultyNode, r *sample.Report) bool {
			n.restart(true)
			r.Samples[0] = n.sample()
			return true
		}},
		{"a restart, with the status behind", func(n *faultyNode, r *sample.Report) bool {
			n.restart(false)
			r.Samples[0] = n.sample()
			return true
		}},
	}
}

func (n *faultyNode) restart(inStatus bool) {
	n.history = n.history[:len(n.history)-1] // the old instance did not live to give this one
	n.start = (n.clock - 1000 - sample.Time(n.random.IntN(4000))) / 1000 * 1000
	n.loads = append(n.loads, [...]int64{20, 100, 500, 2500}[len(n.loads)%4]*millicore)
	n.unreported++
	if inStatus || n.unreported > 1 {
		n.started, n.unreported = n.start+n.skew, 0
	}
}

func (n *faultyNode) truthAt(when sample.Time) sample.Sample {
	load := n.loads[len(n.loads)-1]
	s := sample.Sample{
		Key: appKey(), Time: when + n.skew,
		Counter: uint64(load / 1000 * int64(when-n.start)), Rate: none, WorkingSet: int64(len(n.loads)), Swap: none,
	}
	if !n.exact {
		s.Time, s.Rate = s.Time/1000*1000, load
	}
	return s
}

// sample takes the next true sample, some time since the last scrape.
func (n *faultyNode) sample() sample.Sample {
	s := n.truthAt(max(n.clock-sample.Time(n.random.IntN(9000)), n.start+500))
	if s.Start = n.start + n.skew; n.history[len(n.history)-1].WorkingSet == s.WorkingSet {
		s.Start = n.history[len(n.history)-1].Start
	}
	n.history = append(n.history, s)
	return s
}

func (n *faultyNode) scrape(apply fault) sample.Value {
	n.clock += sample.Time(resolution.Milliseconds())
	report := sample.Report{
		ExactTimes: n.exact, Samples: []sample.Sample{n.sample()}, Sent: n.clock + n.skew, Received: n.clock + n.skew,
	}
	if apply != nil && !apply(n, &report) {
		n.now = n.now.Add(resolution)
		n.node.Fail(reason.KubeletUnreachable, "", n.now)
		return n.node.Value(appKey(), n.now)
	}
	n.responds(report)
	return n.node.Value(appKey(), n.now)
}

// judge allows what whole-second times can cost.
func (n *faultyNode) judge(v sample.Value) error {
	if v.WorkingSet < 1 || v.WorkingSet > int64(len(n.loads)) {
		return fmt.Errorf("no instance had the working set %d", v.WorkingSet)
	}
	load, slack := float64(n.loads[v.WorkingSet-1]), 1e-6
	if !n.exact {
		slack = 1 / (v.Window.Seconds() - 1)
	}
	if math.Abs(float64(v.Rate)/load-1) > slack {
		return fmt.Errorf("it reads %dm over %s for a load of %.0fm", v.Rate/millicore, v.Window, load/millicore)
	}
	return nil
}

func TestAnySequenceOfFaultsGivesARightValueOrNone(t *testing.T) {
	// Samples out of order are believed at the second, a clock settles in two, and a window takes one more.
	const recovery = 4
	faults, served, asked := allFaults(), 0, 0
	for seed := range uint64(3000) {
		n := &faultyNode{
			kubelet: newKubelet(), random: rand.New(rand.NewPCG(seed, 2)), exact: seed%2 == 0, clock: at(0),
			loads: []int64{250 * millicore},
		}
		n.start = at(-10 - n.random.Int64N([]int64{100, 100_000}[seed/2%2]))
		n.started, n.history = n.start, []sample.Sample{{}}
		var story []string
		check := func(name string, apply fault) sample.Value {
			story = append(story, name)
			v := n.scrape(apply)
			asked++
			if v.Reason == reason.None {
				served++
				if err := n.judge(v); err != nil {
					t.Fatalf("seed %d, after %q: %v", seed, story[max(len(story)-8, 0):], err)
				}
			}
			return v
		}
		check("none", nil)
		for range 4 {
			for range 1 + n.random.IntN(8) {
				f := faults[n.random.IntN(len(faults))]
				for range 1 + n.random.IntN(2)*n.random.IntN(4) {
					check(f.name, f.apply)
				}
			}
			var v sample.Value
			n.started = n.history[len(n.history)-1].Start
			for range recovery {
				v = check("none", nil)
			}
			if age := (n.clock + n.skew).Sub(v.Time); v.Reason != reason.None || v.WorkingSet != int64(len(n.loads)) ||
				age > 2*resolution+time.Second {
				t.Fatalf("seed %d, after %q: no current value: %s, %s old", seed,
					story[max(len(story)-10, 0):], v.Reason, age)
			}
		}
	}
	if served < asked/2 {
		t.Errorf("only %d of %d reads had a value", served, asked)
	}
}
