package storage

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// truth is one sample that a simulated container really had.
type truth struct {
	instance    int
	start, time sample.Time
	counter     int64
	// rate is over the time since the instance's previous sample.
	rate int64
}

// randomLife returns the samples of a container whose load changes and which
// restarts now and then. Each has a working set of its index plus one.
func randomLife(random *rand.Rand, announceRestarts bool) []truth {
	now := at(0) + sample.Time(random.Int64N(7_200_000)-3_600_000)
	state := truth{start: now - 5_000_000, time: now, counter: 5000 * core}
	var life []truth
	for range 200 {
		// Without a new start time, only a counter that stays lower shows a restart.
		if random.IntN(15) == 0 && (announceRestarts || state.instance == 0) {
			born := state.time + 1000 + sample.Time(random.Int64N(20_000))
			state.instance, state.time, state.counter = state.instance+1, born, 0
			if announceRestarts {
				state.start = born
			}
		}
		elapsed := 10_000 + random.Int64N(10_000)
		state.rate = random.Int64N(core)
		state.time, state.counter = state.time+sample.Time(elapsed), state.counter+state.rate*elapsed/1000
		life = append(life, state)
	}
	return life
}

func (t truth) as(index int, exact bool) sample.Sample {
	s := sample.Sample{
		Key: appKey(), Start: t.start, Time: t.time, Counter: uint64(t.counter), Rate: none,
		WorkingSet: int64(index) + 1, Swap: none,
	}
	if !exact {
		s.Start, s.Time, s.Rate = t.start/1000*1000, t.time/1000*1000, t.rate
	}
	return s
}

// isTrue reports whether a value is what one instance used over a window that
// ends at the sample whose working set it carries.
func isTrue(v sample.Value, life []truth, exact bool) bool {
	index := int(v.WorkingSet - 1)
	end := life[index]
	if v.Time != end.as(index, exact).Time {
		return false
	}
	if !exact && v.Rate == end.rate && v.Window == sample.Period {
		return true
	}
	for _, begin := range append([]truth{{instance: end.instance, time: end.start}}, life[:index]...) {
		if begin.instance != end.instance || v.Window != v.Time.Sub(begin.as(0, exact).Time) || v.Window < minWindow {
			continue
		}
		used, seconds := float64(end.counter-begin.counter), end.time.Sub(begin.time).Seconds()
		// Whole seconds leave the window open by under a second either way.
		low, high := used/(v.Window.Seconds()+1), used/(v.Window.Seconds()-1)
		if exact && math.Abs(float64(v.Rate)-used/seconds) <= 1 ||
			!exact && low <= float64(v.Rate) && float64(v.Rate) <= high {
			return true
		}
	}
	return false
}

func TestSearchFindsWhatABinarySearchDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		shift := random.IntN(2) * 60
		randomKey := func() sample.Key {
			return sample.Key{Pod: sample.Hash(random.Uint64() >> shift), Container: sample.Hash(random.IntN(3))}
		}
		var known table
		for range random.IntN(100) {
			known.keys = append(known.keys, randomKey())
		}
		slices.SortFunc(known.keys, sample.Key.Compare)
		for _, key := range append(slices.Clone(known.keys), randomKey(), randomKey(), sample.Key{}) {
			want, wantFound := slices.BinarySearchFunc(known.keys, key, sample.Key.Compare)
			if got, found := known.search(key); got != want || found != wantFound {
				t.Fatalf("%v in %v: got %d, %t; want %d, %t", key, known.keys, got, found, want, wantFound)
			}
		}
	}
}

func TestEveryValueOfARandomHistoryIsTrue(t *testing.T) {
	served, asked := 0, 0
	for seed := range uint64(400) {
		random, exact := rand.New(rand.NewPCG(seed, 1)), seed%2 == 0
		life, k := randomLife(random, seed%4 < 2), newKubelet()
		newest, latestServed := 0, sample.Time(0)
		for clock := life[0].time; clock < life[len(life)-1].time; clock += sample.Time(resolution / time.Millisecond) {
			for life[newest+1].time <= clock {
				newest++
			}
			switch index := newest; random.IntN(12) {
			case 0:
				gap := 1 + random.Int64N(6)
				clock += sample.Time((gap - 1) * resolution.Milliseconds())
				k.now = k.now.Add(time.Duration(gap) * resolution)
				k.node.Fail(reason.KubeletUnreachable, "", k.now)
			case 1:
				index = max(0, index-random.IntN(3))
				fallthrough
			default:
				k.started = life[newest].start / 1000 * 1000
				k.responds(sample.Report{ExactTimes: exact, Samples: []sample.Sample{life[index].as(index, exact)}})
			}
			asked++
			v := k.node.Value(appKey(), k.now)
			if v.Reason != reason.None {
				latestServed = 0
				continue
			}
			served++
			if !isTrue(v, life, exact) || v.Time < latestServed {
				t.Fatalf("seed %d, sample %d: %+v is not true, or goes back from %d", seed, newest, v, latestServed)
			}
			latestServed = v.Time
		}
	}
	if served < asked*85/100 {
		t.Errorf("only %d of %d reads had a value", served, asked)
	}
}
