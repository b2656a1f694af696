package api

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// entry is a container in a Summary, whose sample is lag seconds old. A negative number is left out.
type entry struct {
	name             string
	age, lag         int
	rate, workingSet int64
	// used is the counter, in core-seconds, at the first scrape. It grows by load millicores.
	used, load int64
}

func (e entry) at(second int) string {
	stamp := func(second int) string { return time.Unix(1_800_000_000+int64(second), 0).UTC().Format(time.RFC3339) }
	member := func(name string, value int64) string {
		if value < 0 {
			return ""
		}
		return fmt.Sprintf(`,%q:%d`, name, value)
	}
	taken := second - e.lag
	return fmt.Sprintf(`{"name":%q,"startTime":%q,"cpu":{"time":%q%s%s},"memory":{"time":%[3]q%[6]s}}`,
		e.name, stamp(-e.age), stamp(taken),
		member("usageNanoCores", e.rate*1e6), member("usageCoreNanoSeconds", e.used*1e9+e.load*1e6*int64(taken)),
		member("workingSetBytes", e.workingSet))
}

// These are the shapes that kubelets of other versions, runtimes and systems have been seen to give.
func TestOtherKubeletsShapes(t *testing.T) {
	app := entry{name: "app", age: 4000, lag: 3, rate: 250, workingSet: 1 << 20, used: 1000, load: 250}
	like := func(change func(*entry)) entry { e := app; change(&e); return e }
	for name, c := range map[string]struct {
		entries []entry
		// A case sets one of these.
		wantCPU, wantReason string
	}{
		"each cgroup sampled twice, with starts a few seconds apart": {
			entries: []entry{app, like(func(e *entry) { e.age, e.lag = 4003, 1 })},
			wantCPU: "250m",
		},
		"each cgroup sampled twice, with one start": {
			entries: []entry{like(func(e *entry) { e.lag, e.rate = 14, 220 }), app},
			wantCPU: "250m",
		},
		"Windows: finished init containers as zeros": {
			entries: []entry{app, {name: "init", age: 4100}},
			wantCPU: "250m",
		},
		"Windows: no rate for a new container": {
			entries: []entry{like(func(e *entry) { e.age, e.rate, e.used = 34, -1, 9 })},
			wantCPU: "250m",
		},
		"Windows: idle after a busy start": {
			entries: []entry{like(func(e *entry) { e.rate, e.load = 0, 0 })},
			wantCPU: "0",
		},
		"a rate far below the average since the start": {
			entries: []entry{like(func(e *entry) { e.rate, e.load = 1, 1 })},
			wantCPU: "1m",
		},
		"a rate far above the average since the start": {
			entries: []entry{like(func(e *entry) { e.used = 10 })},
			wantCPU: "250m",
		},
		"a runtime with no CPU stats": {
			entries:    []entry{like(func(e *entry) { e.rate, e.used, e.load = 0, 0, 0 })},
			wantReason: "zero_cpu_counter",
		},
		"a runtime with no memory stats": {
			entries:    []entry{like(func(e *entry) { e.workingSet = 0 })},
			wantReason: "zero_working_set",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, pod := newFixture(t, extras{}), podOn("a", "ns", "p", "app")
			pod.Spec.InitContainers = []corev1.Container{{Name: "init"}}
			f.inventory.SetPod(pod)
			for scrape := range 3 {
				var containers []string
				for _, e := range c.entries {
					containers = append(containers, e.at(15*scrape))
				}
				f.summary("a", `{"pods":[{"podRef":{"namespace":"ns","name":"p","uid":"p"},"containers":[`+
					strings.Join(containers, ",")+`]}]}`)
				got := f.getPod("ns", "p")
				if scrape == 0 && got.reason == "waiting_for_second_sample" {
					continue
				}
				if got.reason != c.wantReason || got.cpu["app"] != c.wantCPU || len(got.cpu) > 1 {
					t.Errorf("scrape %d: got %+v, want %s%s", scrape, got, c.wantCPU, c.wantReason)
				}
			}
		})
	}
}
