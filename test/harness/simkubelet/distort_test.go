package simkubelet

import (
	"bytes"
	"math"
	"os"
	"regexp"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

func TestFaultsListsEveryFault(t *testing.T) {
	source, err := os.ReadFile("fault.go")
	if err != nil {
		t.Fatal(err)
	}
	var declared []Fault
	for _, match := range regexp.MustCompile(`Fault = "(.+?)"`).FindAllSubmatch(source, -1) {
		declared = append(declared, Fault(match[1]))
	}
	slices.Sort(declared)
	if listed := slices.Sorted(slices.Values(Faults())); !slices.Equal(listed, declared) {
		t.Errorf("listed are %v, and declared %v", listed, declared)
	}
}

// entry is one listing of a container. An absent rate is NaN.
type entry struct {
	started, at           time.Time
	counter, rate, memory float64
}

// entries returns the listings of a node's only container, by rising counter.
func entries(t *testing.T, n *Node, e Endpoint) (all []entry) {
	t.Helper()
	if e == Resource {
		all = resourceEntries(t, render(n, e))
	} else {
		for _, c := range decode(t, render(n, e)).Pods[0].Containers {
			rate := math.NaN()
			if c.CPU.UsageNanoCores != nil {
				rate = float64(*c.CPU.UsageNanoCores) / 1e9
			}
			all = append(all, entry{
				c.StartTime.Time, c.CPU.Time.Time, float64(*c.CPU.UsageCoreNanoSeconds) / 1e9, rate,
				float64(*c.Memory.WorkingSetBytes),
			})
		}
	}
	slices.SortFunc(all, func(a, b entry) int { return int(1e3 * (a.counter - b.counter)) })
	return all
}

func resourceEntries(t *testing.T, response []byte) (all []entry) {
	t.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(response))
	if err != nil {
		t.Fatal(err)
	}
	for i, cpu := range families["container_cpu_usage_seconds_total"].GetMetric() {
		starts := families["container_start_time_seconds"].GetMetric()
		if len(starts) != 1 {
			t.Fatalf("one name has %d start times", len(starts))
		}
		e := entry{
			started: time.Unix(int64(starts[0].GetGauge().GetValue()), 0),
			counter: cpu.GetCounter().GetValue(), rate: math.NaN(),
			memory: families["container_memory_working_set_bytes"].GetMetric()[i].GetGauge().GetValue(),
		}
		if cpu.TimestampMs != nil {
			e.at = time.UnixMilli(cpu.GetTimestampMs())
		}
		all = append(all, e)
	}
	return all
}

func near(a, b float64) bool { return math.Abs(a-b) < 1e-6 }

// webPod has used 0.2 cores for an hour when these tests begin.
func TestFaultsShowInOneResponse(t *testing.T) {
	age := func(e entry) time.Duration { return time.Since(e.started) }
	for fault, shows := range map[Fault]func([]entry) bool{
		NoTimestamps: func(e []entry) bool {
			return e[0].at.IsZero() && near(e[0].counter, 720) && age(e[0]) == time.Hour
		},
		AgeAsStart: func(e []entry) bool {
			return e[0].at.IsZero() && near(e[0].counter, 720) && e[0].started.Unix() == 3600
		},
		ZeroCPU:     func(e []entry) bool { return e[0].counter == 0 && e[0].memory == 64<<20 },
		ZeroMemory:  func(e []entry) bool { return e[0].counter > 700 && e[0].memory == 0 },
		StartJumps:  func(e []entry) bool { return e[0].counter > 700 && e[0].at.Sub(e[0].started) <= 15*time.Second },
		InstantRate: func(e []entry) bool { return e[0].at.Equal(time.Now()) && near(e[0].counter, 720) },
		ZeroTwin: func(e []entry) bool {
			return len(e) == 2 && e[0].counter+e[0].memory == 0 && e[1].counter > 700
		},
		SampledTwice: func(e []entry) bool {
			return len(e) == 2 && e[0].started.Equal(e[1].started) && e[0].at.Before(e[1].at) &&
				e[1].counter-e[0].counter >= 2 && e[0].counter > 700
		},
	} {
		for _, endpoint := range []Endpoint{ReducedSummary, FullSummary, Resource} {
			synctest.Test(t, func(t *testing.T) {
				node := newNode(NodeSpec{Pods: []Pod{webPod()}}, 10*time.Second)
				if got := entries(t, node, endpoint); shows(got) {
					t.Errorf("endpoint %d seems to have %s while healthy: %+v", endpoint, fault, got)
				}
				node.SetFault(fault)
				if got := entries(t, node, endpoint); !shows(got) {
					t.Errorf("endpoint %d does not show %s: %+v", endpoint, fault, got)
				}
			})
		}
	}
}

func TestFaultsThatOnlyASummaryShows(t *testing.T) {
	for fault, shows := range map[Fault]func([]entry) bool{
		ZeroCPU:         func(e []entry) bool { return e[0].rate == 0 },
		InstantRate:     func(e []entry) bool { return near(e[0].rate, 1.52) },
		WholeSecondRate: func(e []entry) bool { return e[0].rate > 0.2 && e[0].rate < 0.22 },
		NoRate:          func(e []entry) bool { return math.IsNaN(e[0].rate) },
		SummaryEmpty:    func(e []entry) bool { return len(e) == 0 },
	} {
		node := newNode(NodeSpec{Pods: []Pod{webPod()}}, 10*time.Second)
		node.SetFault(fault)
		if got := entries(t, node, ReducedSummary); !shows(got) {
			t.Errorf("the Summary does not show %s: %+v", fault, got)
		}
	}
}

func TestJumpsAndDipsRecur(t *testing.T) {
	for fault, want := range map[Fault]struct{ jumps, dips bool }{
		Healthy: {}, StartJumps: {jumps: true}, CounterDips: {dips: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			node := newNode(NodeSpec{Pods: []Pod{webPod()}}, 10*time.Second)
			node.SetFault(fault)
			last, jumps, dips := entries(t, node, Resource)[0], 0, 0
			for range 120 {
				time.Sleep(5 * time.Second)
				next := entries(t, node, Resource)[0]
				if !next.started.Equal(last.started) {
					jumps++
				}
				if next.counter < last.counter {
					dips++
				}
				last = next
			}
			recurs := func(times int, wanted bool) bool {
				return wanted && times >= 3 && times <= 20 || !wanted && times == 0
			}
			if !recurs(jumps, want.jumps) || !recurs(dips, want.dips) {
				t.Errorf("fault %q gave %d jumps and %d dips in ten minutes", fault, jumps, dips)
			}
		})
	}
}

func TestAWindowsNodeCountsATenth(t *testing.T) {
	node := newNode(NodeSpec{Windows: true}, 10*time.Second)
	cpu := decode(t, render(node, ReducedSummary)).Node.CPU
	if average := float64(*cpu.UsageCoreNanoSeconds) / uptime.Seconds(); *cpu.UsageNanoCores != 100e6 ||
		math.Abs(average-10e6) > 1e5 {
		t.Errorf("a load of 100m has a rate of %dn, and its counter an average of %.0fn", *cpu.UsageNanoCores, average)
	}
}
