package api

import (
	"encoding/json"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/test/harness/fill"
	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/harness/recordings"
)

// servedPod is the API's answer for one pod: the CPU use of each container, or the code of the reason why it has none.
type servedPod struct {
	cpu    map[string]string
	reason string
}

// getPod also checks that a get and a list agree.
func (f *fixture) getPod(namespace, name string) servedPod {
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
		return servedPod{reason: code}
	}
	served := servedPod{cpu: map[string]string{}}
	for _, c := range pod.Containers {
		served.cpu[c.Name] = c.Usage.Cpu().String()
	}
	return served
}

func initializing(p *corev1.Pod) {
	p.Spec.InitContainers = []corev1.Container{{Name: "init"}}
	p.Status = corev1.PodStatus{
		Phase:                 corev1.PodPending,
		InitContainerStatuses: []corev1.ContainerStatus{{Name: "init", State: running(started)}},
	}
}

func TestOnlyANewContainerIsSaidToHaveJustStarted(t *testing.T) {
	f := newUnsyncedFixture(t, extras{})
	sandboxed := podOn("a", "ns", "sandboxed", "app")
	plain := podOn("a", "ns", "plain", "app")
	fresh := podOn("a", "ns", "fresh", "app")
	sandboxed.Spec.RuntimeClassName, fresh.Spec.RuntimeClassName = new("gvisor"), new("gvisor")
	fill.Inventory(f.inventory, nil, []*corev1.Pod{sandboxed, plain})
	f.addNode("a", nil)
	f.inventory.SetPod(fresh)
	empty := []sample.Hash{using(sandboxed, "", 0).Key.Pod, using(fresh, "", 0).Key.Pod}
	f.record("a", &sample.Report{EmptyPods: empty})
	f.expect(v1Path+"/namespaces/ns/pods/sandboxed", http.StatusNotFound, "[sandboxed_runtime]", "RuntimeClass gvisor")
	f.expect(v1Path+"/namespaces/ns/pods/plain", http.StatusNotFound, "[not_reported]",
		"(container app)", "see the logs")
	f.expect(v1Path+"/namespaces/ns/pods/fresh", http.StatusNotFound, "[not_reported]",
		"(container app, which has only just started)")
}

// Package usage tests the rules on which pods are served. This shows that they reach a client.
func TestAPodIsServedWholeOrWithheldWithAReason(t *testing.T) {
	f, pod := newFixture(t, extras{}), podOn("a", "ns", "p", "side", "app")
	f.inventory.SetPod(pod)
	if got := f.getPod("ns", "p"); got.reason != "waiting_for_scrape" {
		t.Errorf("before the first scrape, got %+v", got)
	}
	f.report("a", using(pod, "app", 10))
	if got := f.getPod("ns", "p"); got.reason != "not_reported" {
		t.Errorf("with one of two containers, got %+v", got)
	}
	f.report("a", using(pod, "app", 10), using(pod, "side", 20))
	if got := f.getPod("ns", "p"); !maps.Equal(got.cpu, map[string]string{"app": "10m", "side": "20m"}) {
		t.Errorf("with both containers, got %+v", got)
	}
}

func TestAPodsTimesCoverAllItsContainers(t *testing.T) {
	f, pod := newFixture(t, extras{}), podOn("a", "ns", "p", "old", "young")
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
	f, pod := newFixture(t, extras{}), podOn("node-a", "default", "with-init", "app", "sidecar")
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
	if got := f.getPod("default", "with-init"); got.reason != "runtime_reports_nothing" {
		t.Errorf("got %+v", got)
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
		f := newFixture(t, extras{})
		f.inventory.SetPod(podOn("a", "ns", "p", "app"))
		f.summary("a", `{"node":`+node+","+pods)
		f.expect(v1Path+"/namespaces/ns/pods/p", http.StatusOK, `{"cpu":"5m","memory":"7"}`)
		f.expect(v1Path+"/nodes/a", http.StatusNotFound, code)
	}
}

func TestEphemeralStorageIsServedOnlyWhenOn(t *testing.T) {
	for _, on := range []bool{true, false} {
		f, pod := newFixture(t, extras{EphemeralStorage: on}), podOn("a", "ns", "p", "app")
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
	f := newFixture(t, extras{})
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
