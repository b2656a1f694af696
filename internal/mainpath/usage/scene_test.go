package usage

import (
	"testing"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/match"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/pkg/storage"
	"github.com/metricsserver/metrics-server/test/harness/fill"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

// These are on the kubelet's clock, in milliseconds. Unless a test changes them, containers start at startTime, and are
// sampled 1,000 s later.
const (
	startTime  = sample.Time(1_700_000_000_000)
	sampleTime = startTime + 1_000_000
)

// scene is a join over a real inventory and a real store. It begins with the node "a", which has not been scraped.
type scene struct {
	*Join
	store *storage.Store
	// pod runs the containers "app" and "side" on node "a". The inventory sees it only when updatePod is called.
	pod *corev1.Pod
}

func newScene() *scene {
	options := inventory.Options{NodeSelector: must.Get(labels.Parse("!ignored"))}
	store := storage.New(time.Hour)
	stored := func(node inventory.Name) NodeValues {
		values := store.NodeByHandle(node)
		if values == nil {
			return nil
		}
		return values
	}
	s := &scene{
		Join:  &Join{Inventory: inventory.New(options), Stored: stored},
		store: store,
		pod: &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "web", UID: "uid"},
			Spec:       corev1.PodSpec{NodeName: "a", Containers: []corev1.Container{{Name: "side"}, {Name: "app"}}},
			Status: corev1.PodStatus{
				Phase:             corev1.PodRunning,
				ContainerStatuses: []corev1.ContainerStatus{{Name: "side"}, {Name: "app"}},
			},
		},
	}
	s.setState("app", runningSince(startTime))
	s.setState("side", runningSince(startTime))
	fill.Inventory(s.Inventory, nil, nil)
	s.addNode("a", nil)
	return s
}

func (s *scene) addNode(name string, nodeLabels map[string]string) {
	s.Inventory.SetNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: nodeLabels}})
	if s.Inventory.Node(name).Selected {
		s.store.Add(name)
	}
}

func runningSince(start sample.Time) corev1.ContainerState {
	return corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: Timestamp(start)}}
}

func (s *scene) setState(container string, state corev1.ContainerState) {
	for i, status := range s.pod.Status.ContainerStatuses {
		if status.Name == container {
			s.pod.Status.ContainerStatuses[i].State = state
		}
	}
}

// updatePod passes the pod to the inventory, as a watch event would. On synctest's clock, the pauses here and in
// record put the steps of a test in order.
func (s *scene) updatePod() {
	time.Sleep(time.Millisecond)
	s.Inventory.SetPod(s.pod)
}

// record stores a response of a node's kubelet, as the scraper would.
func (s *scene) record(node string, report *sample.Report) {
	time.Sleep(time.Millisecond)
	match.Report(s.Inventory, s.Inventory.Node(node), report, sample.Now())
	s.store.NodeByHandle(unique.Make(node)).Record(report, sample.Machine{}, sample.Now())
}

func (s *scene) scrape(samples ...sample.Sample) { s.record("a", &sample.Report{Samples: samples}) }

// sampleOf returns a sample of a container that has always used that many millicores, and uses as many MiB.
func (s *scene) sampleOf(container string, millicores int64) sample.Sample {
	result := sample.Blank(sample.Container)
	result.Key.Pod = sample.HashNamespaced(sample.HashOf(s.pod.Namespace), sample.HashOf(s.pod.Name))
	result.Key.UID = sample.HashOf(string(s.pod.UID))
	result.Key.Container = sample.HashOf(container)
	result.Start, result.Time = startTime, sampleTime
	result.Counter, result.Rate = uint64(millicores)*1e9, millicores*1e6
	result.WorkingSet = millicores << 20
	return result
}

func (s *scene) app() sample.Sample  { return s.sampleOf("app", 10) }
func (s *scene) side() sample.Sample { return s.sampleOf("side", 20) }

// later returns the sample that is taken some seconds later, under the same load.
func later(seconds int64, s sample.Sample) sample.Sample {
	s.Time += sample.Time(seconds * 1000)
	s.Counter += uint64(seconds * s.Rate)
	return s
}

func withOnlyZeros(s sample.Sample) sample.Sample {
	s.Time, s.Counter, s.Rate, s.WorkingSet = 0, 0, 0, 0
	return s
}

func withoutMemory(s sample.Sample) sample.Sample {
	s.WorkingSet = 0
	return s
}

// withoutUID makes a sample like those of /metrics/resource.
func withoutUID(s sample.Sample) sample.Sample {
	s.Key.UID = 0
	return s
}

// only returns the one node or pod that a source yields.
func only(t *testing.T, source Source) (item *Item, absence Absence) {
	t.Helper()
	count := 0
	for yielded, why := range source(Query{}) {
		item, absence = yielded.Clone(), why
		count++
	}
	if count != 1 {
		t.Fatalf("got %d objects, want 1", count)
	}
	return item, absence
}
