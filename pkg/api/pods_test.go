package api

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/harness/recordings"
)

// outcome returns a pod's containers as "app=10m", or the code of its reason. It
// also holds the get and the list to agree.
func (f *fixture) outcome(namespace, name string) string {
	f.t.Helper()
	pods := f.client.MetricsV1().PodMetricses(namespace)
	listed := must.Get(pods.List(f.t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + name})).Items
	pod, err := pods.Get(f.t.Context(), name, metav1.GetOptions{})
	if (err == nil) != (len(listed) == 1) {
		f.t.Errorf("the get gave %v, and the list %v", err, listed)
	}
	if err != nil {
		_, code, _ := strings.Cut(err.Error(), "[")
		code, _, _ = strings.Cut(code, "]")
		return code
	}
	var containers []string
	for _, c := range pod.Containers {
		containers = append(containers, c.Name+"="+c.Usage.Cpu().String())
	}
	return strings.Join(containers, " ")
}

func blank(s sample.Sample) sample.Sample {
	s.Time, s.Counter, s.Rate, s.WorkingSet = 0, 0, 0, 0
	return s
}

func withoutMemory(s sample.Sample) sample.Sample {
	s.WorkingSet = 0
	return s
}

func nameOnly(s sample.Sample) sample.Sample {
	s.Key.UID = 0
	return s
}

func initializing(p *corev1.Pod) {
	p.Spec.InitContainers = []corev1.Container{{Name: "init"}}
	p.Status = corev1.PodStatus{
		Phase:                 corev1.PodPending,
		InitContainerStatuses: []corev1.ContainerStatus{{Name: "init", State: running(started)}},
	}
}

func TestWhatHasLastedGetsNoAdviceToWait(t *testing.T) {
	f := newUnsyncedFixture(t, Config{})
	sandboxed, plain, fresh := podOn("a", "ns", "sandboxed", "app"), podOn("a", "ns", "plain",
		"app"), podOn("a", "ns", "fresh", "app")
	sandboxed.Spec.RuntimeClassName, fresh.Spec.RuntimeClassName = new("gvisor"), new("gvisor")
	f.inventory.Load(nil, []*corev1.Pod{sandboxed, plain})
	f.addNode("a", nil)
	f.inventory.SetPod(fresh)
	f.record("a", &sample.Report{EmptyPods: []sample.Hash{using(sandboxed, "", 0).Key.Pod, using(fresh, "", 0).Key.Pod}})
	f.expect(v1Path+"/namespaces/ns/pods/sandboxed", http.StatusNotFound, "[sandboxed_runtime]", "RuntimeClass gvisor")
	f.expect(v1Path+"/namespaces/ns/pods/plain", http.StatusNotFound, "[not_reported]",
		"(container app)", "see the logs")
	f.expect(v1Path+"/namespaces/ns/pods/fresh", http.StatusNotFound, "[not_reported]",
		"(container app, which has only just started)")
}

func TestAPodIsServedWholeOrWithheldWithAReason(t *testing.T) {
	ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	pending := corev1.PodStatus{Phase: corev1.PodPending}
	both := func(f *fixture, p *corev1.Pod) { f.report("a", using(p, "app", 10), using(p, "side", 20)) }
	for name, c := range map[string]struct {
		arrange func(*fixture, *corev1.Pod)
		want    string
	}{
		"whole":               {both, "app=10m side=20m"},
		"not yet scraped":     {func(*fixture, *corev1.Pod) {}, "waiting_for_scrape"},
		"a container missing": {func(f *fixture, p *corev1.Pod) { f.report("a", using(p, "app", 10)) }, "not_reported"},
		"a container at zero": {
			func(f *fixture, p *corev1.Pod) { f.report("a", using(p, "app", 10), blank(using(p, "side", 0))) },
			"runtime_reports_nothing",
		},
		"no memory beside a container that has some": {func(f *fixture, p *corev1.Pod) {
			f.report("a", using(p, "app", 10), withoutMemory(using(p, "side", 20)))
			f.report("a", using(p, "app", 10), after(10, withoutMemory(using(p, "side", 20))))
		}, "app=10m side=20m"},
		"no memory in any container": {func(f *fixture, p *corev1.Pod) {
			f.report("a", withoutMemory(using(p, "app", 10)), withoutMemory(using(p, "side", 20)))
		}, "zero_working_set"},
		"a zero from before the memory stats came back": {func(f *fixture, p *corev1.Pod) {
			f.report("a", withoutMemory(using(p, "app", 10)), withoutMemory(using(p, "side", 20)))
			f.report("a", after(15, using(p, "app", 10)), after(10, withoutMemory(using(p, "side", 20))))
		}, "waiting_for_second_sample"},
		"a zero from before the other container's first sample": {func(f *fixture, p *corev1.Pod) {
			f.report("a", withoutMemory(using(p, "side", 20)))
			f.report("a", using(p, "app", 10), withoutMemory(using(p, "side", 20)))
		}, "waiting_for_second_sample"},
		"a first zero from after the other container's last sample": {func(f *fixture, p *corev1.Pod) {
			f.report("a", using(p, "app", 10))
			f.report("a", using(p, "app", 10), withoutMemory(using(p, "side", 20)))
		}, "waiting_for_second_sample"},
		"a zero beside a sample that was repeated without its memory": {func(f *fixture, p *corev1.Pod) {
			f.report("a", using(p, "app", 10))
			f.report("a", withoutMemory(using(p, "app", 10)), withoutMemory(using(p, "side", 20)))
			f.report("a", after(15, using(p, "app", 10)), withoutMemory(using(p, "side", 20)))
		}, "waiting_for_second_sample"},
		"zeros while the other container goes on having memory": {func(f *fixture, p *corev1.Pod) {
			both(f, p)
			f.report("a", using(p, "app", 10), after(10, withoutMemory(using(p, "side", 20))))
			f.report("a", after(15, using(p, "app", 10)), after(20, withoutMemory(using(p, "side", 20))))
		}, "app=10m side=20m"},
		"restarted within the window, under the same start time": {func(f *fixture, p *corev1.Pod) {
			f.inventory.SetPod(p)
			both(f, p)
			p.Status.ContainerStatuses[0].State = running(sampled - 5000)
		}, "waiting_for_second_sample"},
		"a finished init container and one that is not in the spec": {func(f *fixture, p *corev1.Pod) {
			p.Spec.InitContainers, p.Status.InitContainerStatuses = []corev1.Container{{Name: "init"}},
				[]corev1.ContainerStatus{{Name: "init", State: ended}}
			f.report("a", using(p, "app", 10), using(p, "side", 20), blank(using(p, "init", 0)), using(p, "POD", 5))
		}, "app=10m side=20m"},
		"a native sidecar counts": {func(f *fixture, p *corev1.Pod) {
			p.Spec.InitContainers = []corev1.Container{
				{Name: "mesh", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)},
			}
			both(f, p)
		}, "not_reported"},
		"a completed container is left out": {
			func(f *fixture, p *corev1.Pod) { p.Status.ContainerStatuses[0].State = ended; both(f, p) }, "app=10m",
		},
		"no container runs": {func(f *fixture, p *corev1.Pod) {
			p.Status.ContainerStatuses[0].State = ended
			p.Status.ContainerStatuses[1].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{}}
			both(f, p)
		}, "not_running"},
		"pending, with no status yet": {func(f *fixture, p *corev1.Pod) { p.Status = pending; both(f, p) },
			"not_running"},
		"pending, while an init container runs": {func(f *fixture, p *corev1.Pod) {
			initializing(p)
			f.report("a", using(p, "init", 30))
		}, "init=30m"},
		"a static pod whose mirror stays pending": {func(f *fixture, p *corev1.Pod) {
			both(f, p)
			p.Status, p.Annotations, p.UID = pending, map[string]string{
				corev1.MirrorPodAnnotationKey: string(p.UID),
			}, "mirror"
		}, "app=10m side=20m"},
		"one that does not run either": {func(f *fixture, p *corev1.Pod) {
			f.report("a")
			p.Status, p.Annotations = pending, map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
		}, "not_running"},
		"its predecessor, first reported after it": {func(f *fixture, p *corev1.Pod) {
			old := p.DeepCopy()
			old.UID, p.Status.StartTime = "old", new(metav1.Unix(sampled.Seconds()-60, 0))
			f.inventory.SetPod(old)
			for i := range p.Status.ContainerStatuses {
				p.Status.ContainerStatuses[i].State = running(sampled - 50_000)
			}
			f.inventory.SetPod(p)
			f.report("a", nameOnly(using(p, "app", 10)), nameOnly(using(p, "side", 20)))
		}, "not_reported"},
		"moved to another node": {func(f *fixture, p *corev1.Pod) {
			f.addNode("b", nil)
			both(f, p)
			p.Spec.NodeName = "b"
			f.report("b", using(p, "app", 1), using(p, "side", 2))
		}, "app=1m side=2m"},
		"only another node reports it": {
			func(f *fixture, p *corev1.Pod) { f.addNode("b", nil); f.report("b"); both(f, p); p.Spec.NodeName = "b" },
			"not_reported",
		},
		"only its predecessor reported": {func(f *fixture, p *corev1.Pod) { both(f, p); p.UID = "new" },
			"not_reported"},
		"beside its predecessor": {func(f *fixture, p *corev1.Pod) {
			old := p.DeepCopy()
			old.UID = "old"
			f.report("a", using(old, "app", 1), using(p, "app", 10), using(p, "side", 20), using(old, "side", 2))
		}, "app=10m side=20m"},
		"its predecessor, in a source without UIDs": {func(f *fixture, p *corev1.Pod) {
			f.inventory.SetPod(p)
			f.report("a", nameOnly(using(p, "app", 10)), nameOnly(using(p, "side", 20)))
			f.inventory.DeletePod(p.Namespace, p.Name)
			p.UID, p.Status.StartTime = "new", new(metav1.Unix(sampled.Seconds()-60, 0))
		}, "not_reported"},
		"older than its API object, with no predecessor": {func(f *fixture, p *corev1.Pod) {
			p.CreationTimestamp = metav1.Unix(sampled.Seconds()-60, 0)
			f.inventory.SetPod(p)
			f.report("a", nameOnly(using(p, "app", 10)), nameOnly(using(p, "side", 20)))
		}, "app=10m side=20m"},
		"restarted within the window, in a source without start times": {func(f *fixture, p *corev1.Pod) {
			f.inventory.SetPod(p)
			side := using(p, "side", 20)
			side.Start = 0
			before := side
			before.Time, before.Counter = sampled-10_000, side.Counter-2e8
			f.report("a", using(p, "app", 10), before)
			f.report("a", using(p, "app", 10), side)
			if got := f.outcome("ns", "p"); got != "app=10m side=20m" {
				f.t.Errorf("before the restart, got %q", got)
			}
			p.Status.ContainerStatuses[0].State = running(sampled - 5000)
		}, "waiting_for_second_sample"},
		"restarted in the second in which the window begins": {func(f *fixture, p *corev1.Pod) {
			f.inventory.SetPod(p)
			side := using(p, "side", 20)
			side.Start, side.Time = 0, sampled+200
			f.report("a", using(p, "app", 10), side)
			f.report("a", using(p, "app", 10), after(15, side))
			p.Status.ContainerStatuses[0].State = running(sampled + 700)
		}, "waiting_for_second_sample"},
		"first sampled in the second of its start, ahead of its status": {func(f *fixture, p *corev1.Pod) {
			f.inventory.SetPod(p)
			side := using(p, "side", 20)
			side.Start, side.Time, side.Counter = sampled-300, sampled+200, 1e6
			f.report("a", using(p, "app", 10), side)
			f.report("a", using(p, "app", 10), after(15, side))
			p.Status.ContainerStatuses[0].State = running(sampled + 100)
		}, "app=10m side=20m"},
		"a static pod under its mirror's own UID": {func(f *fixture, p *corev1.Pod) {
			both(f, p)
			p.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
		}, "app=10m side=20m"},
		"itself, in a source without UIDs": {func(f *fixture, p *corev1.Pod) {
			p.Status.StartTime = new(metav1.Unix(started.Seconds(), 0))
			f.inventory.SetPod(p)
			f.report("a", nameOnly(using(p, "app", 10)), nameOnly(using(p, "side", 20)))
		}, "app=10m side=20m"},
		"restarted since the sample": {func(f *fixture, p *corev1.Pod) {
			f.inventory.SetPod(p)
			both(f, p)
			p.Status.ContainerStatuses[0].State = running(sampled + 2000)
		}, "waiting_for_second_sample"},
		"a static pod": {func(f *fixture, p *corev1.Pod) {
			both(f, p)
			p.Annotations, p.UID = map[string]string{corev1.MirrorPodAnnotationKey: string(p.UID)}, "mirror"
		}, "app=10m side=20m"},
		"its node is gone": {func(_ *fixture, p *corev1.Pod) { p.Spec.NodeName = "gone" }, "node_unknown"},
		"outside the selector": {func(f *fixture, p *corev1.Pod) {
			f.addNode("b", map[string]string{"ignored": ""})
			p.Spec.NodeName = "b"
		}, "outside_selector"},
	} {
		t.Run(name, func(t *testing.T) {
			f, pod := newFixture(t, Config{}), podOn("a", "ns", "p", "side", "app")
			c.arrange(f, pod)
			f.inventory.SetPod(pod)
			if got := f.outcome("ns", "p"); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAPodsTimesCoverAllItsContainers(t *testing.T) {
	f, pod := newFixture(t, Config{}), podOn("a", "ns", "p", "old", "young")
	young := using(pod, "young", 20)
	young.Start, young.Time, young.Counter, young.Swap = sampled-40_000, sampled+5000, 9e8, 1<<20
	pod.Status.ContainerStatuses[1].State = running(young.Start)
	f.inventory.SetPod(pod)
	f.report("a", using(pod, "old", 10), young)
	got := f.expect(v1Path+"/namespaces/ns/pods/p", http.StatusOK, `"timestamp":"2023-11-14T22:30:00Z","window":"45s"`)
	if strings.Contains(got.body, "swap") {
		t.Errorf("swap is given for only one container: %s", got.body)
	}
}

func TestARuntimeThatReportsZerosCostsThePodsAndNotTheNode(t *testing.T) {
	f, pod := newFixture(t, Config{}), podOn("node-a", "default", "with-init", "app", "sidecar")
	pod.UID = "fd62b73d-1b5c-4fe2-8885-b0e9da1f7dc8"
	f.addNode("node-a", nil)
	f.inventory.SetPod(pod)
	var summary stats.Summary
	if err := json.Unmarshal(recordings.Read("runtime-zeros-summary.json"), &summary); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		f.summary("node-a", string(must.Get(json.Marshal(summary))))
		summary.Node.CPU.Time.Time = summary.Node.CPU.Time.Add(10 * time.Second)
		*summary.Node.CPU.UsageCoreNanoSeconds += 1e9
	}
	f.expect(v1Path+"/nodes/node-a", http.StatusOK, `"cpu":"`)
	if got := f.outcome("default", "with-init"); got != "runtime_reports_nothing" {
		t.Errorf("got %q", got)
	}
}

func TestPodsAreServedWithoutTheirNodesOwnFigures(t *testing.T) {
	const pods = `"pods":[{"podRef":{"namespace":"ns","name":"p","uid":"p"},
		"containers":[{"name":"app","startTime":"2026-01-02T02:04:05Z",
		"cpu":{"time":"2026-01-02T03:04:05Z","usageNanoCores":5000000,"usageCoreNanoSeconds":18000000000},
		"memory":{"workingSetBytes":7}}]}]}`
	for node, code := range map[string]string{
		`{"nodeName":"a"}`: "not_reported", `{"cpu":{"usageNanoCores":-1}}`: "invalid_sample",
	} {
		f := newFixture(t, Config{})
		f.inventory.SetPod(podOn("a", "ns", "p", "app"))
		f.summary("a", `{"node":`+node+","+pods)
		f.expect(v1Path+"/namespaces/ns/pods/p", http.StatusOK, `{"cpu":"5m","memory":"7"}`)
		f.expect(v1Path+"/nodes/a", http.StatusNotFound, code)
	}
}

func TestEphemeralStorageIsServedOnlyWhenOn(t *testing.T) {
	for _, on := range []bool{true, false} {
		f, pod := newFixture(t, Config{EphemeralStorage: on}), podOn("a", "ns", "p", "app")
		s := using(pod, "app", 1)
		gauge := sample.Gauge{Key: sample.StatKey{Of: s.Key, Stat: sample.EphemeralStorage}, Time: sampled, Value: 2048}
		f.inventory.SetPod(pod)
		f.record("a", &sample.Report{Samples: []sample.Sample{s}, Gauges: []sample.Gauge{gauge}})
		if body := f.expect(v1Path+"/pods", http.StatusOK,
			`"cpu":"1m"`).body; strings.Contains(body, `"ephemeral-storage":"2Ki"`) != on {
			t.Errorf("with the flag %t, got %s", on, body)
		}
	}
}

func TestAFailureIsExplainedAndCounted(t *testing.T) {
	f := newFixture(t, Config{})
	f.inventory.SetPod(podOn("a", "ns", "p", "app"))
	f.stored("a").Fail(reason.KubeletUnreachable, "dial 192.0.2.7:10250", sample.Now())
	f.expect(v1Path+"/nodes/a", http.StatusNotFound, "[kubelet_unreachable]", "192.0.2.7", `"reason":"NotFound"`)
	if got := f.expect(v1Path+"/namespaces/ns/pods/p", http.StatusNotFound,
		"[kubelet_unreachable]"); strings.Contains(got.body, "192.0.2.7") || strings.Contains(got.body, "container") {
		t.Errorf("a pod's reader is shown the node's address, or a container for the node's fault: %s", got.body)
	}
	for _, family := range []string{"metrics_server_failing_nodes", "metrics_server_withheld_pods"} {
		exposed := string(must.Get(testutil.CollectAndFormat(f.registry, expfmt.TypeTextPlain, family)))
		if !strings.Contains(exposed, family+`{reason="kubelet_unreachable"} 1`) || strings.Count(exposed, "} 1") != 1 {
			t.Errorf("got %s", exposed)
		}
	}
}
