package sizing

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
	"github.com/metricsserver/metrics-server/test/harness/fill"
)

const resolution = 15 * time.Second

// sameValues gives every container the same value.
type sameValues struct {
	usage.NodeValues
	value sample.Value
}

func (v *sameValues) Value(sample.Key, sample.Instant) sample.Value { return v.value }
func (v *sameValues) Reports(sample.Key) bool                       { return true }
func (v *sameValues) Failure() (reason.Reason, string)              { return reason.None, "" }

type cluster struct {
	*Store
	inventory *inventory.Inventory
	values    sameValues
	hasNode   bool
	now       sample.Instant
}

func newCluster(pods ...*corev1.Pod) *cluster {
	c := &cluster{inventory: inventory.New(inventory.Options{}), hasNode: true}
	fill.Inventory(c.inventory, nil, pods)
	stored := func(inventory.Name) usage.NodeValues {
		if c.hasNode {
			return &c.values
		}
		return nil
	}
	c.Store = NewStore(&usage.Join{Inventory: c.inventory, Stored: stored}, resolution)
	return c
}

// scrape observes the node a, after a pause, with every container at that many MiB.
func (c *cluster) scrape(pause time.Duration, mebibytes int64) {
	c.now = c.now.Add(pause)
	c.values.value = sample.Value{Time: 1e12, Rate: 1e8, WorkingSet: mebibytes << 20, HasUID: true}
	c.Observe("a", c.now)
}

// remembered is what a test expects of one container's record.
type remembered struct {
	container              string
	seconds, peakMebibytes int64
}

func (c *cluster) expect(t *testing.T, pod string, want ...remembered) {
	t.Helper()
	item, _ := c.Describe(&usage.Item{Position: inventory.Position{Namespace: "ns", Name: pod}}, usage.Absence{})
	var got []remembered
	for _, v := range item.Containers {
		got = append(got,
			remembered{container: v.Name, seconds: v.Observed.Seconds, peakMebibytes: v.Observed.PeakBytes >> 20})
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %+v, want %+v", pod, got, want)
	}
}

func podOn(node, name string, containers ...string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name)},
		Spec:       corev1.PodSpec{NodeName: node}, Status: corev1.PodStatus{Phase: corev1.PodRunning},
	}
	for _, container := range containers {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: container})
	}
	return pod
}

func TestARecordOutlastsARestart(t *testing.T) {
	running := podOn("a", "web", "app")
	c := newCluster(running)
	c.scrape(0, 100)
	c.scrape(resolution, 300)

	crashed := running.DeepCopy()
	crashed.Status.ContainerStatuses = []corev1.ContainerStatus{
		{Name: "app", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{}}},
	}
	fill.Inventory(c.inventory, nil, []*corev1.Pod{crashed})
	c.scrape(resolution, 900)
	c.expect(t, "web", remembered{container: "app", seconds: 15, peakMebibytes: 300})

	fill.Inventory(c.inventory, nil, []*corev1.Pod{running})
	c.scrape(resolution, 50)
	c.expect(t, "web", remembered{container: "app", seconds: 30, peakMebibytes: 300})
}

func TestARecordGoesWithItsPod(t *testing.T) {
	stays, replaced := podOn("a", "web", "app", "proxy"), podOn("a", "db-0", "old")
	c := newCluster(replaced, stays)
	c.scrape(0, 100)

	successor := podOn("a", "db-0", "app")
	successor.UID = "another"
	fill.Inventory(c.inventory, nil, []*corev1.Pod{stays, successor})
	c.expect(t, "db-0")
	c.scrape(resolution, 50)
	c.expect(t, "db-0", remembered{container: "app", seconds: 0, peakMebibytes: 50})
	c.expect(t, "web",
		remembered{container: "app", seconds: 15, peakMebibytes: 100},
		remembered{container: "proxy", seconds: 15, peakMebibytes: 100})
	if n := c.nodes[unique.Make("a")]; len(n.records) != 3 || len(n.names) != 2 {
		t.Errorf("%d records and %d names are kept", len(n.records), len(n.names))
	}

	c.hasNode = false
	c.scrape(resolution, 50)
	if len(c.nodes) != 0 {
		t.Error("a node that was removed is kept")
	}
}

func TestOnlyObservedTimeCounts(t *testing.T) {
	c := newCluster(podOn("a", "web", "app"))
	c.scrape(0, 1)
	for range 10 {
		c.scrape(15500*time.Millisecond, 1)
	}
	c.expect(t, "web", remembered{container: "app", seconds: 155, peakMebibytes: 1})
	c.scrape(time.Second, 2)
	c.expect(t, "web", remembered{container: "app", seconds: 155, peakMebibytes: 2})
	c.scrape(time.Hour, 1)
	c.expect(t, "web", remembered{container: "app", seconds: 185, peakMebibytes: 2})
}

// BenchmarkOneCycle observes 5,000 nodes with 30 pods of two containers, whose CPU is noisy. It includes the walk
// through the inventory and the join, but not the search in storage.
func BenchmarkOneCycle(b *testing.B) {
	const nodes, podsPerNode, containers = 5000, 30, 5000 * 30 * 2
	var names []string
	var pods []*corev1.Pod
	for node := range nodes {
		names = append(names, fmt.Sprint("node-", node))
		for i := range podsPerNode {
			pods = append(pods, podOn(names[node], fmt.Sprint("pod-", i, "-", node), "app", "proxy"))
		}
	}
	c := newCluster(pods...)
	random := rand.New(rand.NewPCG(1, 1))
	cycle := func() {
		c.now = c.now.Add(resolution)
		for _, name := range names {
			c.values.value = sample.Value{Time: 1e12, Rate: 1e7 + random.Int64N(1e8), WorkingSet: 1 << 20, HasUID: true}
			c.Observe(name, c.now)
		}
	}
	before := liveHeap()
	for range 50 {
		cycle()
	}
	bytes := liveHeap() - before
	runtime.KeepAlive(pods)
	b.ReportAllocs()
	for b.Loop() {
		cycle()
	}
	b.ReportMetric(bytes/containers, "kept-B/container")
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
