package scraper

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// faultCase is a situation that users have reported. The node has one pod, "web", whose container "app" has run for an
// hour. Unless the case says otherwise, that uses 250m and 100Mi, the node uses 1,500m and 4Gi, and both must be served
// without a gap, and within 1.5% (5% for the node, as with a real one).
type faultCase struct {
	name string
	// before changes the cluster before the server starts, and later does so two minutes after.
	before, later func(c *fakeCluster, app *fakeCgroup)
	// needsSummary leaves out the run with --kubelet-source=resource, which cannot express the case.
	needsSummary bool
	pod, node    expectation
}

// expectation is what must be served of a pod or a node.
type expectation struct {
	// containers has each container that must be served, in the order of their names. The default is the true usage.
	containers []used
	// tolerance is the error that CPU may have, as a share.
	tolerance float64
	// maxGap is the longest that it may be missing, once it has been served.
	maxGap time.Duration
	// changesWithin is how long after the change that later makes anything may still be served.
	changesWithin time.Duration
	// withheldAs, if set, is why it must be missing in the end.
	withheldAs reason.Reason
}

type used struct {
	name   string
	cores  float64
	memory int64
}

const (
	// firstValuesWithin allows for a third sample, which a surprise costs.
	firstValuesWithin = time.Minute
	threeScrapes      = 3 * resolution
	// twoSamples is how long a change takes to show: up to two samples, and the scrape after them.
	twoSamples = 4*housekeeping + resolution
)

func runFaultCases(t *testing.T, cases []faultCase) {
	t.Parallel()
	for _, c := range cases {
		for name, where := range map[string]func(*Config){
			"same zone": inSameZone, "another zone": inAnotherZone, "only resource": onlyResource,
		} {
			if c.needsSummary && name == "only resource" {
				continue
			}
			t.Run(c.name+"/"+name, func(t *testing.T) {
				for seed := range uint64(4) {
					synctest.Test(t, func(t *testing.T) { c.run(t, seed, where) })
				}
			})
		}
	}
}

func (fc *faultCase) run(t *testing.T, seed uint64, where func(*Config)) {
	c := newFakeCluster(t, seed)
	app := c.addContainer("web", "app", time.Hour)
	if fc.before != nil {
		fc.before(c, app)
	}
	pod := judge{expectation: fc.pod, usual: used{"app", webCores, webMemory}, usualTolerance: 0.015, began: time.Now()}
	node := judge{expectation: fc.node, usual: used{"", nodeCores, nodeMemory}, usualTolerance: 0.05, began: time.Now()}
	c.start(where)
	if fc.later != nil {
		pass(2 * time.Minute)
		pod.lastServed, node.lastServed = time.Now(), time.Now()
		pod.began, node.began = time.Now(), time.Now()
		c.change(func() { fc.later(c, app) })
	}
	watch(6*time.Minute, func() {
		if err := pod.check(c.servedPod("web")); err != nil {
			t.Fatalf("seed %d, the pod after %s: %v", seed, time.Since(pod.began), err)
		}
		if err := node.check(c.servedNode()); err != nil {
			t.Fatalf("seed %d, the node after %s: %v", seed, time.Since(node.began), err)
		}
	})
}

// judge holds what is served over time to an expectation.
type judge struct {
	expectation
	usual             used
	usualTolerance    float64
	began, lastServed time.Time
}

func (j *judge) check(got served) error {
	isChanging := time.Since(j.began) < j.changesWithin
	if j.withheldAs != reason.None {
		isLate := time.Since(j.began) > 3*time.Minute
		if got.why == reason.None && !isChanging || isLate && got.why != j.withheldAs {
			return fmt.Errorf("got %s and %+v, want %s", got.why, got.Usages, j.withheldAs)
		}
		return nil
	}
	if got.why != reason.None {
		if j.lastServed.IsZero() && time.Since(j.began) <= firstValuesWithin || time.Since(j.lastServed) <= j.maxGap {
			return nil
		}
		return fmt.Errorf("it is missing as %s", got.why)
	}
	j.lastServed = time.Now()
	want := j.containers
	if want == nil {
		want = []used{j.usual}
	}
	if !isChanging && !slices.EqualFunc(got.Usages, want, j.matches) {
		return fmt.Errorf("got %+v over %s, want %+v", got.Usages, got.Window, want)
	}
	return nil
}

func (j *judge) matches(got usage.Usage, want used) bool {
	hasName := want.name == "" || got.Name.Value() == want.name
	tolerance := max(j.tolerance, j.usualTolerance)
	hasCPU := math.Abs(float64(got.NanoCores)/1e9-want.cores) <= tolerance*want.cores
	return hasName && hasCPU && got.Memory == want.memory
}

// editing returns a change that applies to each entry of one container.
func editing(alter func(*entry)) func(*fakeCluster, *fakeCgroup) {
	return func(c *fakeCluster, app *fakeCgroup) {
		c.edit = func(r *fakeResponse) {
			for _, e := range r.containers {
				if e.fakeCgroup == app {
					alter(e)
				}
			}
		}
	}
}

// editingOneSample returns a change that applies to the container's next sample, or to its first if the server has not
// started.
func editingOneSample(alter func(*entry)) func(*fakeCluster, *fakeCgroup) {
	return func(c *fakeCluster, app *fakeCgroup) {
		index := app.indexAt(time.Now())
		if c.Scraper != nil {
			index = app.indexAt(time.Now().Add(resolution))
		}
		editing(func(e *entry) {
			if e.index == index {
				alter(e)
			}
		})(c, app)
	}
}

// editingAll returns a change that applies to the node and all containers.
func editingAll(alter func(*entry)) func(*fakeCluster, *fakeCgroup) {
	return func(c *fakeCluster, _ *fakeCgroup) {
		c.edit = func(r *fakeResponse) {
			for _, e := range r.all() {
				alter(e)
			}
		}
	}
}

// listedBeside returns a change that lists a second entry of the container's name.
func listedBeside(alter func(twin *entry)) func(*fakeCluster, *fakeCgroup) {
	return func(c *fakeCluster, _ *fakeCgroup) {
		c.edit = func(r *fakeResponse) {
			twin := *r.containers[0]
			alter(&twin)
			r.containers = append(r.containers, &twin)
		}
	}
}

// sampleOnRequest makes an entry of a constant load a sample that is taken for the request.
func sampleOnRequest(e *entry) {
	e.time, e.counter = time.Now(), e.rate*time.Since(e.started).Seconds()
}

// addOtherPod runs a second pod beside "web".
func addOtherPod(c *fakeCluster, _ *fakeCgroup) { c.addContainer("other", "app", time.Hour) }

// replaceOtherPod gives that pod's name to a new pod, while the kubelet still lists the old one. Only the Summary can
// tell the two apart.
func replaceOtherPod(c *fakeCluster, _ *fakeCgroup) {
	next := c.run("other", "app", 0)
	next.uid = "other-2"
	next.isListedAtOnce = true
	c.setStatus(next)
}

func (c *fakeCluster) setWindows(cpus string) {
	c.nodeObject.Status.NodeInfo.OperatingSystem = "windows"
	c.nodeObject.Status.Capacity[corev1.ResourceCPU] = resource.MustParse(cpus)
}

// restart replaces a container by a new instance, and leaves its pod's status as it is.
func (c *fakeCluster) restart(old *fakeCgroup) *fakeCgroup {
	c.remove(old)
	next := c.run(old.pod, old.container, 0)
	next.uid = old.uid
	return next
}

func waiting(why string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: why}}
}

func appAndSidecar(sidecarMemory int64) []used {
	return []used{{"app", webCores, webMemory}, {"sidecar", webCores, sidecarMemory}}
}

func TestFaultsOfTheClock(t *testing.T) {
	stepsOnce := func(by time.Duration) func(*fakeCluster, *fakeCgroup) {
		return func(c *fakeCluster, _ *fakeCgroup) {
			at := time.Now()
			c.clockOffset = func(t time.Time) time.Duration {
				if t.Before(at) {
					return 0
				}
				return by
			}
		}
	}
	isWrongBy := func(offset time.Duration) func(*fakeCluster, *fakeCgroup) {
		return func(c *fakeCluster, app *fakeCgroup) {
			c.clockOffset = func(time.Time) time.Duration { return offset }
			c.setStatus(app)
		}
	}
	runFaultCases(t, []faultCase{
		{
			name: "the clock steps 3 s back every 30 s, and the load rises", needsSummary: true,
			before: func(c *fakeCluster, app *fakeCgroup) {
				began := time.Now()
				c.clockOffset = func(t time.Time) time.Duration {
					return -3 * time.Second * (max(t.Sub(began), 0) / (30 * time.Second))
				}
				app.load, app.pause = stepAt(began.Add(2*time.Minute), 0.1, 0.9), every(10200*time.Millisecond)
			},
			later: func(*fakeCluster, *fakeCgroup) {},
			pod:   expectation{containers: []used{{"app", 0.9, webMemory}}, changesWithin: threeScrapes},
		},
		{name: "the clock is 7 minutes ahead", before: isWrongBy(7 * time.Minute)},
		{name: "the clock is 7 minutes behind", before: isWrongBy(-7 * time.Minute)},
		{name: "the clock steps 22 h forward", later: stepsOnce(22 * time.Hour)},
		{name: "the clock steps 8 h back, which leaves start times in the future", later: stepsOnce(-8 * time.Hour)},
		{
			name: "a sample from four periods ago comes after a newer one",
			later: func(c *fakeCluster, app *fakeCgroup) {
				editingOneSample(func(e *entry) {
					*e = *c.entryOf(app, e.index-4)
					e.memory = 1
				})(c, app)
			},
		},
		{
			name: "the kubelet samples only every 47 s",
			before: func(c *fakeCluster, app *fakeCgroup) {
				app.pause, c.node.pause = every(47300*time.Millisecond), every(47300*time.Millisecond)
			},
		},
		{
			name: "samples have no times",
			before: editingAll(func(e *entry) {
				sampleOnRequest(e)
				e.time = time.Time{}
			}),
		},
		{
			name: "samples have no times, and the start time holds the pod's age",
			before: editingAll(func(e *entry) {
				sampleOnRequest(e)
				e.time, e.start = time.Time{}, time.Unix(0, 0).Add(time.Since(e.started))
			}),
		},
	})
}

func TestFaultsOfTheCounter(t *testing.T) {
	runFaultCases(t, []faultCase{
		{
			name: "the node's counter passes 2^63 ns",
			before: func(c *fakeCluster, _ *fakeCgroup) {
				c.node.load = constant(300)
				c.nodeObject.Status.Capacity[corev1.ResourceCPU] = resource.MustParse("384")
				c.edit = func(r *fakeResponse) { r.node.counter += math.MaxInt64/1e9 - 300*(24*3600+180) }
			},
			node: expectation{containers: []used{{"", 300, nodeMemory}}},
		},
		{
			name: "one of two containers restarts, with a new start time",
			before: func(c *fakeCluster, _ *fakeCgroup) {
				c.addContainer("web", "sidecar", time.Hour)
			},
			later: func(c *fakeCluster, app *fakeCgroup) { c.setStatus(c.restart(app)) },
			pod:   expectation{containers: appAndSidecar(webMemory), maxGap: twoSamples, tolerance: 0.1},
		},
		{
			name: "one of two containers' counters falls, with no new start time",
			before: func(c *fakeCluster, _ *fakeCgroup) {
				c.addContainer("web", "sidecar", time.Hour)
			},
			later: func(c *fakeCluster, app *fakeCgroup) {
				last := app.samples[app.indexAt(time.Now())]
				editing(func(e *entry) {
					if e.counter > last.counter {
						e.counter -= last.counter
					}
				})(c, app)
			},
			pod: expectation{containers: appAndSidecar(webMemory), maxGap: twoSamples},
		},
		{
			name:   "the counter and the rate stay 0, beside a real working set",
			before: editing(func(e *entry) { e.counter, e.rate = 0, 0 }),
			pod:    expectation{withheldAs: reason.ZeroCPUCounter},
		},
		{
			name:  "one sample has a counter of 0 and a rate of 5 billion cores",
			later: editingOneSample(func(e *entry) { e.counter, e.rate = 0, 5e9 }),
			pod:   expectation{maxGap: 2 * resolution},
		},
		{
			name:  "a container's last samples have a counter of 0 and 4 KiB",
			later: editing(func(e *entry) { e.counter, e.rate, e.memory = 0, 0, 4096 }),
			pod:   expectation{withheldAs: reason.ZeroCPUCounter, changesWithin: resolution},
		},
		{
			name:   "a first sample's counter is far too low, beside a right rate",
			before: editingOneSample(func(e *entry) { e.counter *= 0.9 }),
			pod:    expectation{tolerance: 0.05},
		},
		{
			name:  "a later sample's counter is far too low",
			later: editingOneSample(func(e *entry) { e.counter *= 0.98 }),
			pod:   expectation{maxGap: 4 * resolution},
		},
		{
			name: "the counter stands still while the rate shows use", needsSummary: true,
			before: func(c *fakeCluster, app *fakeCgroup) {
				c.answer = answersAt(atResource, answer{status: http.StatusNotFound})
				editing(func(e *entry) { e.counter = 900 })(c, app)
			},
			pod: expectation{withheldAs: reason.ConflictingSample, changesWithin: twoSamples},
		},
		{
			name: "a container vanishes, and returns from a checkpoint with a new counter and the same status",
			later: func(c *fakeCluster, app *fakeCgroup) {
				c.remove(app)
				restored := c.run("web", "app", -time.Minute)
				restored.pause = every(10200 * time.Millisecond)
				editing(func(e *entry) { e.start = app.started })(c, restored)
			},
			pod: expectation{maxGap: time.Minute + housekeeping + threeScrapes},
		},
		{
			name: "the start time jumps to a few seconds ago, and the pod's status shows no restart",
			later: func(c *fakeCluster, app *fakeCgroup) {
				jumpedTo := time.Now().Add(-4 * time.Second)
				editing(func(e *entry) { e.start = jumpedTo })(c, app)
			},
		},
	})
}

func TestFaultsOfTheKubeletsRate(t *testing.T) {
	// Until the node is read from /metrics/resource, whole seconds cost up to this.
	wholeSeconds := expectation{tolerance: 0.11}
	runFaultCases(t, []faultCase{
		{
			name: "usageNanoCores is absent", before: editingAll(func(e *entry) { e.rate = missing }),
			pod: wholeSeconds, node: wholeSeconds,
		},
		{
			name: "usageNanoCores is 0 while the counter advances", before: editingAll(func(e *entry) { e.rate = 0 }),
			pod: wholeSeconds, node: wholeSeconds,
		},
		{
			name: "samples are taken for the request, and their rate of 1,900m covers the last second",
			before: editing(func(e *entry) {
				sampleOnRequest(e)
				e.rate = 1.9
			}),
			pod: wholeSeconds,
		},
		{
			name: "samples are taken for the request, with a rate of 450m, and the node changes back to the Summary",
			before: func(c *fakeCluster, app *fakeCgroup) {
				addOtherPod(c, app)
				editing(func(e *entry) {
					sampleOnRequest(e)
					e.rate = 0.45
				})(c, app)
			},
			later: replaceOtherPod,
			pod:   wholeSeconds,
		},
		{
			name:  "one sample's rate is 900 cores, beside a right counter",
			later: editingOneSample(func(e *entry) { e.rate = 900 }), pod: wholeSeconds,
		},
		{
			name: "a provider has no counters, and its rate is 100m and 500m by turns", needsSummary: true,
			before: func(c *fakeCluster, app *fakeCgroup) {
				c.answer = answersAt(atResource, answer{status: http.StatusNotFound})
				editing(func(e *entry) { e.counter, e.rate = missing, 0.1+0.4*float64(e.index%2) })(c, app)
			},
			pod: expectation{containers: []used{{"app", 0.3, webMemory}}, tolerance: 0.67},
		},
		{
			name: "a provider has no counters, and its rate is always 0", needsSummary: true,
			before: editingAll(func(e *entry) { e.counter, e.rate = missing, 0 }),
			pod:    expectation{containers: []used{{"app", 0, webMemory}}},
			node:   expectation{containers: []used{{"", 0, nodeMemory}}},
		},
		{
			name: "a provider has no counters, and its rate steps from 50m to 950m", needsSummary: true,
			before: editing(func(e *entry) { e.counter, e.rate = missing, 0.05 }),
			later:  editing(func(e *entry) { e.counter, e.rate = missing, 0.95 }),
			pod: expectation{
				containers: []used{{"app", 0.95, webMemory}}, changesWithin: 2*housekeeping + resolution,
			},
		},
		{
			name: "a Windows node's counter grows at a tenth of the true rate", needsSummary: true,
			before: func(c *fakeCluster, _ *fakeCgroup) {
				c.setWindows("4")
				c.edit = func(r *fakeResponse) { r.node.counter /= 10 }
			},
		},
		{
			name: "a Windows node is under 1% busy: its counter stands, and its rate is 0", needsSummary: true,
			before: func(c *fakeCluster, _ *fakeCgroup) {
				c.setWindows("32")
				c.edit = func(r *fakeResponse) { r.node.counter, r.node.rate = 500, 0 }
			},
			node: expectation{containers: []used{{"", 0, nodeMemory}}},
		},
		{
			name: "a Windows node's rate is always 0, and short bursts move its counter", needsSummary: true,
			before: func(c *fakeCluster, _ *fakeCgroup) {
				c.setWindows("32")
				c.edit = func(r *fakeResponse) { r.node.counter, r.node.rate = r.node.counter/1000, 0 }
			},
			node: expectation{containers: []used{{"", 0, nodeMemory}}},
		},
		{
			name:   "one sample of a Windows node's container has a rate of 22 cores, beside a right counter",
			before: func(c *fakeCluster, _ *fakeCgroup) { c.setWindows("2") }, needsSummary: true,
			later: editingOneSample(func(e *entry) { e.rate = 22 }), pod: wholeSeconds,
		},
		{
			name: "a Windows node's rate is 0 for one sample, while its counter grows", needsSummary: true,
			before: func(c *fakeCluster, _ *fakeCgroup) {
				c.setWindows("4")
				c.edit = func(r *fakeResponse) {
					if r.node.index%8 == 0 {
						r.node.rate = 0
					}
				}
			},
		},
		{
			name: "a Windows node with 2 CPUs gives 22 cores for a few samples", needsSummary: true,
			before: func(c *fakeCluster, _ *fakeCgroup) { c.setWindows("2") },
			later: func(c *fakeCluster, _ *fakeCgroup) {
				until := time.Now().Add(time.Minute)
				c.edit = func(r *fakeResponse) {
					if r.node.time.Before(until) {
						r.node.rate = 22
					}
				}
			},
			node: expectation{maxGap: time.Minute + twoSamples},
		},
	})
}

func TestFaultsOfMemoryAndCapacity(t *testing.T) {
	runFaultCases(t, []faultCase{
		{
			name: "the node states 32 GiB, and uses 60",
			before: func(c *fakeCluster, app *fakeCgroup) {
				c.node.workingSet, app.workingSet = 60<<30, 44<<30
			},
			pod:  expectation{containers: []used{{"app", webCores, 44 << 30}}},
			node: expectation{containers: []used{{"", nodeCores, 60 << 30}}},
		},
		{
			name: "CPUs are added to a running node, which states its old capacity",
			before: func(c *fakeCluster, _ *fakeCgroup) {
				c.node.load = stepAt(time.Now().Add(2*time.Minute), nodeCores, 90)
			},
			later: func(*fakeCluster, *fakeCgroup) {},
			node:  expectation{containers: []used{{"", 90, nodeMemory}}, changesWithin: twoSamples + 2*housekeeping},
		},
		{
			name:  "one sample has more memory than the node",
			later: editingOneSample(func(e *entry) { e.memory = 1 << 40 }),
		},
		{
			name: "a sidecar has a working set of 0",
			before: func(c *fakeCluster, _ *fakeCgroup) {
				c.addContainer("web", "sidecar", time.Hour).workingSet = 0
			},
			pod: expectation{containers: appAndSidecar(0)},
		},
		{
			name:   "one sample has a working set of 0, beside a container that has memory",
			before: func(c *fakeCluster, _ *fakeCgroup) { c.addContainer("web", "sidecar", time.Hour) },
			later:  editingOneSample(func(e *entry) { e.memory = 0 }),
			pod:    expectation{containers: appAndSidecar(webMemory)},
		},
		{
			name: "for two minutes, every second response lacks a container's working set",
			later: func(c *fakeCluster, app *fakeCgroup) {
				until, responses := time.Now().Add(2*time.Minute), 0
				editing(func(e *entry) {
					responses++
					if responses%2 == 0 && time.Now().Before(until) {
						e.memory = missing
					}
				})(c, app)
			},
			pod: expectation{maxGap: resolution + time.Second},
		},
		{
			name: "every container has a working set of 0",
			before: func(c *fakeCluster, app *fakeCgroup) {
				app.workingSet = 0
				c.addContainer("web", "sidecar", time.Hour).workingSet = 0
			},
			pod: expectation{withheldAs: reason.ZeroWorkingSet},
		},
		{
			name:   "every running container reads zero",
			before: editing(func(e *entry) { e.counter, e.rate, e.memory = 0, 0, 0 }),
			pod:    expectation{withheldAs: reason.RuntimeReportsNothing},
		},
	})
}

func TestFaultsOfWhatIsListed(t *testing.T) {
	listsNoContainers := func(c *fakeCluster, app *fakeCgroup) {
		c.edit = func(r *fakeResponse) { r.containers, r.emptyPods = nil, []*fakeCgroup{app} }
	}
	runFaultCases(t, []faultCase{
		{
			name: "a finished init container is listed with zeros and no time",
			before: func(c *fakeCluster, _ *fakeCgroup) {
				editing(func(e *entry) {
					e.counter, e.rate, e.memory, e.time = 0, 0, 0, time.Time{}
				})(c, c.run("web", "init", time.Hour))
			},
		},
		{
			name: "an old instance is listed beside the live one",
			before: listedBeside(func(twin *entry) {
				twin.start, twin.time = twin.start.Add(-time.Hour), twin.start.Add(-time.Minute)
				twin.counter, twin.rate, twin.memory = 9000, 3, 1<<30
			}),
		},
		{
			name: "an all-zero instance that started a second later is listed beside the live one",
			before: listedBeside(func(twin *entry) {
				twin.start, twin.time = twin.start.Add(time.Second), time.Now().Add(time.Millisecond)
				twin.counter, twin.rate, twin.memory = 0, 0, 0
			}),
		},
		{
			name: "one name is listed twice, with one start time, sampled a period apart",
			before: func(c *fakeCluster, app *fakeCgroup) {
				listedBeside(func(twin *entry) {
					*twin = *c.entryOf(app, twin.index-1)
					twin.memory = 1
				})(c, app)
			},
		},
		{
			name: "one name is listed twice, and nothing tells the two apart",
			before: listedBeside(func(twin *entry) {
				twin.time, twin.counter = twin.time.Add(-2*time.Second), 2*twin.counter
			}),
			pod: expectation{withheldAs: reason.AmbiguousSample},
		},
		{
			name: "another pod's entry is garbage",
			before: func(c *fakeCluster, _ *fakeCgroup) {
				editing(func(e *entry) { e.counter, e.memory = -5, -7 })(c, c.addContainer("other", "app", time.Hour))
			},
		},
		{
			name:   "a virtual kubelet gives no stats for the node",
			before: func(c *fakeCluster, _ *fakeCgroup) { c.edit = func(r *fakeResponse) { r.node = nil } },
			node:   expectation{withheldAs: reason.NotReported},
		},
		{
			name: "another pod has no containers, and the node's figures are all zero",
			before: func(c *fakeCluster, _ *fakeCgroup) {
				empty := c.newCgroup("empty", "", time.Hour)
				c.edit = func(r *fakeResponse) {
					r.node.counter, r.node.rate, r.node.memory = 0, 0, 0
					r.emptyPods = []*fakeCgroup{empty}
				}
			},
			node: expectation{withheldAs: reason.RuntimeReportsNothing},
		},
		{
			name: "a running container is never listed, beside one that is",
			before: func(c *fakeCluster, _ *fakeCgroup) {
				c.remove(c.addContainer("web", "sidecar", time.Hour))
			},
			pod: expectation{withheldAs: reason.NotReported},
		},
		{
			name: "a sandboxed pod is listed with no containers",
			before: func(c *fakeCluster, app *fakeCgroup) {
				c.pods["web"].Spec.RuntimeClassName = new("gvisor")
				listsNoContainers(c, app)
			},
			pod: expectation{withheldAs: reason.SandboxedRuntime},
		},
		{
			name: "a pod with the RuntimeClass nvidia is not listed",
			before: func(c *fakeCluster, app *fakeCgroup) {
				c.pods["web"].Spec.RuntimeClassName = new("nvidia")
				c.remove(app)
			},
			pod: expectation{withheldAs: reason.NotReported},
		},
		{
			name: "only the full Summary lists containers", needsSummary: true,
			before: func(c *fakeCluster, app *fakeCgroup) {
				c.edit = func(r *fakeResponse) {
					if r.path != atFullSummary {
						r.containers, r.emptyPods = nil, []*fakeCgroup{app}
					}
				}
			},
		},
		{
			name: "a virtual cluster's kubelet gives its host's name, and no pod UIDs",
			before: func(c *fakeCluster, app *fakeCgroup) {
				c.name, app.uid = "host", ""
			},
		},
		{
			name: "a static pod is listed under a hash, and not under its mirror pod's UID",
			before: func(c *fakeCluster, app *fakeCgroup) {
				app.uid = "hash"
				c.pods["web"].Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
			},
		},
	})
}

func TestFaultsOfThePodsStatus(t *testing.T) {
	runFaultCases(t, []faultCase{
		{
			name: "the status stays CreateContainerError, while the container runs",
			before: func(c *fakeCluster, _ *fakeCgroup) {
				c.pods["web"].Status.Phase = corev1.PodPending
				c.pods["web"].Status.ContainerStatuses[0].State = waiting("CreateContainerError")
			},
		},
		{
			name:   "an app goes into CrashLoopBackOff beside a sidecar, and its last sample is still listed",
			before: func(c *fakeCluster, _ *fakeCgroup) { c.addContainer("web", "sidecar", time.Hour) },
			later: func(c *fakeCluster, app *fakeCgroup) {
				app.pause = every(time.Hour)
				c.pods["web"].Status.ContainerStatuses[0].State = waiting("CrashLoopBackOff")
				c.putPod(c.pods["web"])
			},
			pod: expectation{containers: []used{{"sidecar", webCores, webMemory}}},
		},
		{
			name: "a Pending pod's init container has run for minutes",
			before: func(c *fakeCluster, _ *fakeCgroup) {
				pod := c.pods["web"]
				pod.Spec.InitContainers = pod.Spec.Containers
				pod.Status.InitContainerStatuses = pod.Status.ContainerStatuses
				pod.Spec.Containers = []corev1.Container{{Name: "main"}}
				pod.Status.ContainerStatuses = []corev1.ContainerStatus{
					{Name: "main", State: waiting("PodInitializing")},
				}
				pod.Status.Phase = corev1.PodPending
			},
		},
		{
			name: "a static pod runs, while its mirror pod stays Pending",
			before: func(c *fakeCluster, app *fakeCgroup) {
				app.uid = "hash"
				c.pods["web"].Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
				c.pods["web"].Status = corev1.PodStatus{Phase: corev1.PodPending}
			},
		},
		{
			name: "a static pod is replaced, its mirror stays Pending, and only the old pod is listed",
			before: func(c *fakeCluster, app *fakeCgroup) {
				c.pods["web"].Annotations = map[string]string{corev1.MirrorPodAnnotationKey: app.uid}
			},
			later: func(c *fakeCluster, _ *fakeCgroup) {
				mirror := runningPod("web", "new-mirror", "node-0")
				mirror.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "new-hash"}
				mirror.CreationTimestamp, mirror.Status.Phase = metav1.Now(), corev1.PodPending
				c.putPod(mirror)
			},
			pod: expectation{withheldAs: reason.NotRunning},
		},
		{
			name: "a pod is replaced under its name, and both are listed for 30 s", needsSummary: true,
			later: func(c *fakeCluster, old *fakeCgroup) {
				next := c.run("web", "app", 0)
				next.uid, next.load, next.workingSet = "new", constant(0.6), 7<<20
				c.setStatus(next)
				time.AfterFunc(30*time.Second, func() { c.change(func() { c.remove(old) }) })
			},
			pod: expectation{containers: []used{{"app", 0.6, 7 << 20}}, maxGap: time.Minute, tolerance: 0.1},
		},
	})
}

func TestFaultsOfRequests(t *testing.T) {
	everyThird := func(a answer) func(*fakeCluster, *fakeCgroup) {
		return func(c *fakeCluster, _ *fakeCgroup) {
			c.answer = func(path fakePath) answer {
				if c.requests[path]%3 == 0 {
					return a
				}
				return answer{}
			}
		}
	}
	summaryTakes11s := func(c *fakeCluster, _ *fakeCgroup) {
		c.answer = func(path fakePath) answer {
			if path == atResource {
				return answer{takes: 6 * time.Second}
			}
			return answer{takes: 11 * time.Second}
		}
	}
	runFaultCases(t, []faultCase{
		{
			name:   "every request takes 6 s",
			before: func(c *fakeCluster, _ *fakeCgroup) { c.answer = answersAlways(answer{takes: 6 * time.Second}) },
		},
		{name: "the Summary takes 11 s, and /metrics/resource 6 s", before: summaryTakes11s},
		{name: "the Summary begins to take 11 s, and /metrics/resource 6 s", later: summaryTakes11s},
		{
			name:   "the Summary begins to take 11 s, just as two pods of one name call for it",
			before: addOtherPod,
			later: func(c *fakeCluster, app *fakeCgroup) {
				summaryTakes11s(c, app)
				replaceOtherPod(c, app)
			},
		},
		{
			name: "the Summary always answers 500",
			before: func(c *fakeCluster, _ *fakeCgroup) {
				c.answer = answersAt(atSummary, answer{status: http.StatusInternalServerError})
			},
		},
		{
			name: "the Summary has no stats for the node, and /metrics/resource answers 401", needsSummary: true,
			before: func(c *fakeCluster, _ *fakeCgroup) {
				c.edit = func(r *fakeResponse) { r.node = nil }
				c.answer = answersAt(atResource, answer{status: http.StatusUnauthorized})
			},
			node: expectation{withheldAs: reason.NotReported},
		},
		{name: "every third request gets 500", before: everyThird(answer{status: http.StatusInternalServerError})},
		{name: "every third request gets 200 and no body", before: everyThird(answer{body: new("")})},
		{
			name: "every third request to a Windows node gets 500", needsSummary: true,
			before: func(c *fakeCluster, app *fakeCgroup) {
				c.setWindows("4")
				everyThird(answer{status: http.StatusInternalServerError})(c, app)
			},
		},
		{
			name: "one Summary of a Windows node lacks the pods, and /metrics/resource has them", needsSummary: true,
			before: func(c *fakeCluster, _ *fakeCgroup) { c.setWindows("4") },
			later: func(c *fakeCluster, _ *fakeCgroup) {
				next := c.requests[atSummary] + 1
				c.edit = func(r *fakeResponse) {
					if r.path != atResource && c.requests[atSummary] == next {
						r.containers = nil
					}
				}
			},
			node: expectation{maxGap: 2*resolution + time.Second},
		},
		{
			name: "the address begins to lead to another node", needsSummary: true,
			later: func(c *fakeCluster, app *fakeCgroup) {
				c.name = "own"
				c.remove(app)
				c.run("other", "app", time.Hour)
				c.edit = func(r *fakeResponse) { r.node.counter, r.node.memory = 1.001*r.node.counter, 1 }
			},
			pod:  expectation{withheldAs: reason.WrongNode, changesWithin: resolution},
			node: expectation{withheldAs: reason.WrongNode, changesWithin: resolution},
		},
	})
}
