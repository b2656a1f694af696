package scraper

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// varyingLoads returns a sine, noise and steps, each around 500m.
func varyingLoads(random *rand.Rand) map[string]func(time.Time) float64 {
	levels := make([]float64, 4000)
	for i := range levels {
		levels[i] = 0.1 + 0.8*random.Float64()
	}
	period, phase, hold := 30+270*random.Float64(), 7*random.Float64(), 20+100*random.Float64()
	began := time.Now().Add(-3 * time.Minute)
	second := func(t time.Time) float64 { return t.Sub(began).Seconds() }
	return map[string]func(time.Time) float64{
		"sine":  func(t time.Time) float64 { return 0.5 + 0.4*math.Sin(phase+2*math.Pi*second(t)/period) },
		"noise": func(t time.Time) float64 { return levels[int(second(t))] },
		"steps": func(t time.Time) float64 { return levels[int(second(t)/hold)] },
	}
}

// errorOf compares a value with the true mean between its window's two samples. A first
// value, which is the kubelet's own rate and has no window, is held to that of the last two.
func (k *fakeKubelet) errorOf(c *fakeCgroup, v sample.Value) float64 {
	k.Lock()
	defer k.Unlock()
	near := func(t sample.Time) int { return c.indexAt(time.UnixMilli(int64(t)).Add(2 * time.Second)) }
	end := c.samples[near(v.Time)]
	truth := end.rate
	if v.Window != sample.Period || math.Abs(float64(v.Rate)-end.rate*1e9) > 1 {
		begin := c.samples[near(v.Time-sample.Time(v.Window.Milliseconds()))]
		truth = (end.counter - begin.counter) / end.at.Sub(begin.at).Seconds()
	}
	return math.Abs(float64(v.Rate)/1e9/truth - 1)
}

// accuracyCase is a node and the server's flags.
type accuracyCase struct {
	name   string
	noRate bool
	// housekeeping is the kubelet's interval of that name.
	housekeeping time.Duration
	configure    []func(*Config)
	// worst is the limit on the error, if that is not 6%.
	worst float64
}

// measure reads 30 containers under one load every second for half an hour, from the server's start.
func (a accuracyCase) measure(t *testing.T, load string) (errors []float64, requests [fakePaths]int) {
	const length, containers = 30 * time.Minute, 30
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t, 0)
		for i := range containers {
			container := c.addContainer(fmt.Sprint("pod-", i), "app", time.Hour)
			container.load = varyingLoads(c.random)[load]
			container.pause = jittered(a.housekeeping, rand.New(rand.NewPCG(c.random.Uint64(), 0)))
		}
		if a.noRate {
			editingAll(func(e *entry) { e.rate = missing })(c, nil)
		}
		c.start(a.configure...)
		watch(length, func() {
			for _, container := range c.containers {
				if v := c.value(container); v.Reason == reason.None {
					errors = append(errors, c.errorOf(container, v))
				}
			}
		})
		requests = c.asked()
	})
	if served := float64(len(errors)) / containers / length.Seconds(); served < 0.98 {
		t.Errorf("under %s, only %.1f%% of the reads had a value", load, 100*served)
	}
	return errors, requests
}

// TestAccuracy gives the figures of docs/accuracy.md.
func TestAccuracy(t *testing.T) {
	t.Parallel()
	type flags = []func(*Config)
	for _, c := range []accuracyCase{
		{name: "cAdvisor's rate", housekeeping: housekeeping},
		{name: "no rate", noRate: true, housekeeping: housekeeping},
		{name: "another zone", housekeeping: housekeeping, configure: flags{inAnotherZone}},
		{name: "5 s, cAdvisor's rate", housekeeping: housekeeping, configure: flags{every5s}},
		{name: "5 s, another zone", housekeeping: housekeeping, configure: flags{every5s, inAnotherZone}},
		// The first window, which shows that this Summary is inexact, can be 2 s off.
		{name: "housekeeping every 5 s", housekeeping: 5 * time.Second, worst: 2.0 / 15},
		{name: "5 s, housekeeping every 5 s", housekeeping: 5 * time.Second, configure: flags{every5s}},
	} {
		report := func(load string, errors []float64) (p95, worst float64) {
			slices.Sort(errors)
			p95, worst = errors[len(errors)*95/100], errors[len(errors)-1]
			t.Logf("%s, %s: p95 %.3f%%, worst %.2f%%", c.name, load, 100*p95, 100*worst)
			return p95, worst
		}
		var all []float64
		for _, load := range []string{"sine", "noise", "steps"} {
			errors, requests := c.measure(t, load)
			report(load, errors)
			all = append(all, errors...)
			// The Summary is the source wherever it is exact and free, and otherwise only of first values.
			if keeps := strings.HasSuffix(c.name, "cAdvisor's rate"); c.housekeeping == housekeeping &&
				(keeps && requests[atResource] > 0 || !keeps && requests[atSummary] > 5) {
				t.Errorf("%s, %s: %d Summaries and %d /metrics/resource were read", c.name, load,
					requests[atSummary], requests[atResource])
			}
		}
		p95, worst := report("all three", all)
		if p95 > 0.01 || worst > cmp.Or(c.worst, 0.06) {
			t.Error("that is too much")
		}
	}
}

func TestAnInexactSummaryIsLeftForGood(t *testing.T) {
	for _, c := range []struct {
		name   string
		source Source
		edit   func(*entry)
	}{
		{name: "there is no rate", edit: func(e *entry) { e.rate = missing }},
		{name: "the rate is 7% high", edit: func(e *entry) { e.rate *= 1.07 }},
		{name: "the rate is 7% high, under auto", source: SourceAuto, edit: func(e *entry) { e.rate *= 1.07 }},
	} {
		for seed := range uint64(20) {
			synctest.Test(t, func(t *testing.T) {
				cluster := newFakeCluster(t, seed)
				web := cluster.addContainer("web", "app", time.Hour)
				web.pause, cluster.node.pause = every(10450*time.Millisecond), every(10450*time.Millisecond)
				editingAll(c.edit)(cluster, nil)
				cluster.start(func(config *Config) { config.Source = c.source })
				windows := map[sample.Time]bool{}
				watch(20*time.Minute, func() {
					v := cluster.value(web)
					if v.Reason == reason.None && v.Window != sample.Period {
						windows[v.Time] = true
					}
					if len(windows) > 0 && v.Reason != reason.None ||
						len(windows) >= 3 && cluster.errorOf(web, v) > 0.02 {
						t.Fatalf("%s, seed %d: window %d is %+v", c.name, seed, len(windows), v)
					}
				})
				if len(windows) < 70 || cluster.asked()[atSummary] > 5 {
					t.Fatalf("%s: %d windows from the requests %v", c.name, len(windows), cluster.asked())
				}
			})
		}
	}
}

func TestAtALongResolutionANodeWithAVaryingLoadLeavesTheSummary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t, 1)
		for i := range 10 {
			c.addContainer(fmt.Sprint("pod-", i), "app", time.Hour).load = varyingLoads(c.random)["noise"]
		}
		c.start(func(config *Config) { config.Resolution = time.Minute })
		pass(30 * time.Minute)
		if c.asked()[atSummary] > 2*maxEstimatedResponses {
			t.Errorf("the requests were %v", c.asked())
		}
	})
}

func TestAKubeletThatRestartsKeepsTheSummary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t, 1)
		web := c.addContainer("web", "app", time.Hour)
		c.start()
		pass(time.Minute)
		// cAdvisor's first sample has a rate of zero.
		c.change(func() { editingOneSample(func(e *entry) { e.rate = 0 })(c, web) })
		pass(5 * time.Minute)
		if c.asked()[atResource] > 0 {
			t.Errorf("the requests were %v", c.asked())
		}
	})
}

func TestLosingTheRateCostsNoValueAndLittleAccuracy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t, 1)
		for i := range 30 {
			c.addContainer(fmt.Sprint("pod-", i), "app", time.Hour)
		}
		c.start()
		pass(2 * time.Minute)
		c.change(func() { editingAll(func(e *entry) { e.rate = missing })(c, nil) })
		watch(2*time.Minute, func() {
			for _, container := range c.containers {
				if v := c.value(container); v.Reason != reason.None || c.errorOf(container, v) > 0.1 {
					t.Fatalf("got %+v", v)
				}
			}
		})
	})
}
