package scraper

import (
	"math"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
)

func (r *rig) web(node string) sample.Value {
	return r.stored(node).Value(keyOn(node), sample.Now())
}

func TestWhatIsOddButConsistentIsServed(t *testing.T) {
	faults := []simkubelet.Fault{
		simkubelet.NoTimestamps, simkubelet.AgeAsStart, simkubelet.StartJumps, simkubelet.ZeroTwin,
		simkubelet.SampledTwice, simkubelet.InstantRate, simkubelet.NoRate,
	}
	for _, source := range []Source{SourceSummary, SourceResource} {
		subtest(t, source.String(), func(t *testing.T) {
			r := newRig(t, func(c *Config) { c.Source = source })
			for _, fault := range faults {
				r.addNode(string(fault), fault)
			}
			windows := map[simkubelet.Fault]map[sample.Time]bool{}
			r.until("each node gave two values", func() bool {
				done := true
				for _, fault := range faults {
					if v := r.web(string(fault)); v.Reason == reason.None {
						// Whole-second times, or a slow response, cost up to a second of the window.
						if math.Abs(float64(v.Rate)/0.25e9-1) > 1/(v.Window.Seconds()-1) || v.WorkingSet != 1<<20 {
							t.Fatalf("%s gave %+v, want 250m and 1Mi", fault, v)
						}
						if windows[fault] == nil {
							windows[fault] = map[sample.Time]bool{}
						}
						windows[fault][v.Time] = true
					}
					done = done && len(windows[fault]) >= 2
				}
				return done
			})
		})
	}
}

func (r *rig) sourceOf(node string) Source {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.targets[node].status.source
}

func TestAutoLeavesABrokenSummaryWithNoGapAndNoFlapping(t *testing.T) {
	for _, fault := range []simkubelet.Fault{
		simkubelet.SummaryFails, simkubelet.SummaryEmpty, simkubelet.SummaryHangs,
	} {
		subtest(t, string(fault), func(t *testing.T) {
			r := newRig(t, func(c *Config) { c.Resolution, c.Timeout = 4*time.Second, 2*time.Second })
			broken, breaking := r.addNode("broken", fault), r.addNode("breaking", simkubelet.Healthy)
			r.awaits("breaking", reason.None)
			breaking.SetFault(fault)
			r.until("/metrics/resource was read three times", func() bool {
				if v := r.web("breaking"); v.Reason != reason.None {
					t.Fatalf("there is a gap: %s", v.Reason)
				}
				return breaking.Requests(simkubelet.Resource) >= 3
			})
			r.awaits("broken", reason.None)
			if asked := broken.Requests(simkubelet.ReducedSummary); asked > 2 ||
				r.sourceOf("broken") != SourceResource {
				t.Errorf("the Summary was asked for %d times, and the source is %s", asked, r.sourceOf("broken"))
			}
		})
	}
}

func TestOneFailureChangesNoSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, defaults)
		node := r.addNode("n", simkubelet.Healthy)
		r.until("the first scrape ended", func() bool { return r.Progress().AnyValues })
		for range 2 {
			before := node.Requests(simkubelet.ReducedSummary)
			r.refusal.Store(http.StatusInternalServerError)
			r.until("the Summary failed and worked again",
				func() bool { return node.Requests(simkubelet.ReducedSummary) > before+2 })
		}
		if asked := node.Requests(simkubelet.Resource); asked > 0 {
			t.Errorf("/metrics/resource was read %d times", asked)
		}
	})
}

func TestWhoAnswersAtAnAddress(t *testing.T) {
	// Each kubelet runs one pod. Only the node's own has the working set nodeMemory.
	type answerer struct {
		name, pod string
		isOther   bool
		status    int
	}
	right, other := answerer{name: "node-0", pod: "web"}, answerer{name: "own", pod: "db", isOther: true}
	for _, c := range []struct {
		name        string
		source      Source
		atAddresses []answerer
		want        reason.Reason
	}{
		{name: "another node, and then the right one", atAddresses: []answerer{other, right}},
		{
			name: "another node, and then the right one, with only /metrics/resource", source: SourceResource,
			atAddresses: []answerer{other, right},
		},
		{
			name:        "another cluster's kubelet, and then the right one",
			atAddresses: []answerer{{status: http.StatusUnauthorized}, right},
		},
		{
			name:        "two servers that are no kubelets, and then the right one",
			atAddresses: []answerer{{status: http.StatusNotFound}, {status: http.StatusNotFound}, right},
		},
		{
			name:        "only other nodes",
			atAddresses: []answerer{other, {name: "unknown", pod: "db", isOther: true}}, want: reason.WrongNode,
		},
		{name: "the node under its host name", atAddresses: []answerer{{name: "NODE-0.example.com", pod: "db"}}},
		{name: "a provider's name beside the node's pods", atAddresses: []answerer{{name: "provider", pod: "web"}}},
		{
			name:        "another node's name beside the node's pods",
			atAddresses: []answerer{{name: "own", pod: "web", isOther: true}}, want: reason.WrongNode,
		},
	} {
		subtest(t, c.name, func(t *testing.T) {
			cluster := newFakeCluster(t, 1)
			cluster.addContainer("web", "app", time.Hour)
			cluster.nodeObject.Status.Addresses = nil
			for i, a := range c.atAddresses {
				k := newFakeKubelet(a.name, 1)
				k.run(a.pod, "app", time.Hour)
				k.answer = answersAlways(answer{status: a.status})
				if a.isOther {
					k.node.workingSet = 1
				}
				cluster.network[addressOf(i)] = k
				cluster.nodeObject.Status.Addresses = append(cluster.nodeObject.Status.Addresses,
					corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: addressOf(i)})
			}
			cluster.start(func(config *Config) { config.Source = c.source })
			watch(5*time.Minute, func() {
				if got := cluster.servedNode(); got.why == reason.None && got.Usages[0].Memory != nodeMemory {
					t.Fatalf("another node's value is served: %+v", got)
				}
			})
			if got := cluster.servedNode().why; got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}
