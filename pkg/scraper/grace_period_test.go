package scraper

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

// losses is how many seconds into a fault a node lost its value and its coverage.
type losses struct{ value, coverage int }

const never = 1000

// suffer has a kubelet be faulty for a while, from some time after a healthy start.
func suffer(t *testing.T, configure func(*Config), after, length time.Duration, fault answer) losses {
	lost := losses{never, never}
	synctest.Test(t, func(t *testing.T) {
		c, second := newFakeCluster(t, 0), 0
		web := c.addContainer("web", "app", time.Hour)
		c.start(configure)
		pass(after)
		look := func() {
			if c.value(web).Reason != reason.None {
				lost.value = min(lost.value, second)
			}
			if c.Covered() == 0 {
				lost.coverage = min(lost.coverage, second)
			}
			second++
		}
		c.change(func() { c.answer = answersAlways(fault) })
		watch(length, look)
		c.change(func() { c.answer = answersAlways(answer{}) })
		watch(30*time.Second, look)
	})
	return lost
}

func TestAFaultCostsNothingSoonerAt5s(t *testing.T) {
	t.Parallel()
	fails, hangs := answer{status: http.StatusInternalServerError}, answer{takes: time.Hour}
	for name, c := range map[string]struct {
		fault  answer
		length time.Duration
		// earliest is the least that the fault may take to cost anything, at either resolution.
		earliest losses
	}{
		"a slow kubelet":     {answer{takes: 9 * time.Second}, 2 * time.Minute, losses{never, never}},
		"a short failure":    {fails, 14 * time.Second, losses{never, never}},
		"a short hang":       {hangs, 14 * time.Second, losses{never, never}},
		"a longer failure":   {fails, 29 * time.Second, losses{never, 15}},
		"a failure for good": {fails, time.Minute, losses{30, 15}},
		"a hang for good":    {hangs, time.Minute, losses{30, 25}},
	} {
		for after := 30100 * time.Millisecond; after < 45*time.Second; after += 2 * time.Second {
			usual, short := suffer(t, defaults, after, c.length, c.fault), suffer(t, every5s, after, c.length, c.fault)
			if min(usual.value, short.value) < c.earliest.value ||
				min(usual.coverage, short.coverage) < c.earliest.coverage {
				t.Errorf("%s after %s: got %+v at 15 s and %+v at 5 s, want %+v or later", name, after, usual, short,
					c.earliest)
			}
			if c.earliest.value != never && (short.value > 46 || short.coverage > 36) {
				t.Errorf("%s after %s: at 5 s it shows only after %+v", name, after, short)
			}
		}
	}
}

func TestAKubeletThatIsSlowerThanTheResolutionGetsAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t, 0)
		c.answer = answersAlways(answer{takes: 6 * time.Second})
		c.start(every5s)
		pass(5 * time.Minute)
		if asked := c.asked()[atSummary]; asked < 29 || asked > 31 {
			t.Errorf("it was asked %d times, want once in 10 s", asked)
		}
	})
}

// delays returns how long steps in load take to show by 90%, in order.
func delays(t *testing.T, configure func(*Config)) (sorted []time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		c, steps := newFakeCluster(t, 0), map[*fakeCgroup]time.Time{}
		for i := range 200 {
			container := c.addContainer(fmt.Sprint("pod-", i), "app", time.Hour)
			steps[container] = time.Now().Add(30*time.Second + time.Duration(c.random.Int64N(int64(time.Minute))))
			container.load = stepAt(steps[container], 0.1, 1.1)
		}
		c.start(configure)
		watch(3*time.Minute, func() {
			for container, step := range steps {
				if v := c.value(container); v.Reason == reason.None && v.Rate >= 1e9 {
					sorted = append(sorted, time.Since(step))
					delete(steps, container)
				}
			}
		})
		if len(steps) > 0 {
			t.Fatalf("%d steps never showed", len(steps))
		}
	})
	slices.Sort(sorted)
	return sorted
}

func TestAStepInLoadShowsSoonerAt5s(t *testing.T) {
	t.Parallel()
	usual, short := delays(t, defaults), delays(t, every5s)
	for _, percentile := range []int{50, 95} {
		i := len(usual) * percentile / 100
		t.Logf("p%d: %.1f s at 15 s, and %.1f s at 5 s", percentile, usual[i].Seconds(), short[i].Seconds())
		if short[i] > usual[i]*85/100 {
			t.Error("want at most 0.85 of the delay")
		}
	}
}
