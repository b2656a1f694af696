package scraper

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
	"github.com/metricsserver/metrics-server/test/harness/fill"
)

// fakeCluster has the main path, from a fake kubelet to what the API would serve, on synctest's clock. Its node is
// node-0, with 4 CPUs and 32Gi. Another node, "own", is in another zone, and cannot be reached.
type fakeCluster struct {
	*fakeKubelet
	*Scraper
	t       *testing.T
	network fakeNetwork
	// nodeObject and pods are what kube-apiserver has when the server starts.
	nodeObject *corev1.Node
	pods       map[string]*corev1.Pod
	join       *usage.Join
}

func newFakeCluster(t *testing.T, seed uint64) *fakeCluster {
	// Scrapes follow the wall clock, so each seed gets another phase.
	time.Sleep(time.Duration(seed%100) * 1370 * time.Millisecond)
	c := &fakeCluster{
		fakeKubelet: newFakeKubelet("node-0", seed), t: t, nodeObject: nodeAt(0, addressOf(0)),
		pods: map[string]*corev1.Pod{},
	}
	c.network = fakeNetwork{addressOf(0): c.fakeKubelet}
	c.nodeObject.Labels = map[string]string{corev1.LabelTopologyZone: "b"}
	c.nodeObject.Status.Capacity = corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("32Gi"),
	}
	return c
}

func inSameZone(c *Config)    { c.Self.NodeName = "node-0" }
func inAnotherZone(c *Config) { c.Self.NodeName = "own" }
func onlyResource(c *Config)  { c.Source = SourceResource }
func every5s(c *Config)       { c.Resolution = 5 * time.Second }

// start returns after the first scrape. The node is in the server's zone unless configured otherwise.
func (c *fakeCluster) start(configure ...func(*Config)) {
	c.Scraper = newOffline(c.network, append([]func(*Config){inSameZone}, configure...)...)
	c.join = &usage.Join{Inventory: c.config.Inventory, Stored: func(node inventory.Name) usage.NodeValues {
		return c.config.Store.NodeByHandle(node)
	}}
	own := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "own", Labels: map[string]string{corev1.LabelTopologyZone: "a"}},
	}
	var pods []*corev1.Pod
	for _, pod := range c.pods {
		pods = append(pods, pod)
	}
	fill.Inventory(c.config.Inventory, []*corev1.Node{c.nodeObject, own}, pods)
	go c.Run(c.t.Context())
	synctest.Wait()
}

// addContainer runs a container, and puts it in its pod's spec and status.
func (c *fakeCluster) addContainer(pod, container string, age time.Duration) *fakeCgroup {
	running := c.run(pod, container, age)
	c.setStatus(running)
	return running
}

// setStatus says in a pod's status that a container runs. Another UID replaces the pod.
func (c *fakeCluster) setStatus(running *fakeCgroup) {
	started := metav1.NewTime(c.onClock(running.started).Truncate(time.Second))
	pod := c.pods[running.pod]
	if pod == nil || string(pod.UID) != running.uid {
		pod = runningPod(running.pod, running.uid, "node-0")
		pod.Spec.Containers, pod.Status.StartTime = nil, &started
	}
	i := slices.IndexFunc(pod.Spec.Containers, func(other corev1.Container) bool {
		return other.Name == running.container
	})
	if i < 0 {
		i = len(pod.Spec.Containers)
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: running.container})
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses,
			corev1.ContainerStatus{Name: running.container})
	}
	pod.Status.ContainerStatuses[i].State = corev1.ContainerState{
		Running: &corev1.ContainerStateRunning{StartedAt: started},
	}
	c.putPod(pod)
}

func (c *fakeCluster) putPod(pod *corev1.Pod) {
	c.pods[pod.Name] = pod
	if c.Scraper != nil {
		c.config.Inventory.SetPod(pod)
	}
}

func runningPod(name, uid, node string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(uid)},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "app"}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning},
	}
}

// served is what the API has for a pod or a node. If why is set, it has nothing.
type served struct {
	usage.Item
	why reason.Reason
}

func (c *fakeCluster) servedPod(name string) (got served) {
	for item, absence := range c.join.Pods(usage.Query{PodQuery: inventory.PodQuery{Namespace: "ns", Name: name}}) {
		got = served{*item.Clone(), absence.Reason}
	}
	return got
}

func (c *fakeCluster) servedNode() (got served) {
	for item, absence := range c.join.Nodes(usage.Query{PodQuery: inventory.PodQuery{Name: "node-0"}}) {
		got = served{*item.Clone(), absence.Reason}
	}
	return got
}

// value returns what storage has for a container.
func (c *fakeCluster) value(of *fakeCgroup) sample.Value {
	key := sample.Key{
		Pod:       sample.HashNamespaced(sample.HashOf("ns"), sample.HashOf(of.pod)),
		Container: sample.HashOf(of.container), UID: sample.HashOf(of.uid),
	}
	return c.stored("node-0").Value(key, sample.Now())
}

// watch calls look once a second.
func watch(length time.Duration, look func()) {
	for end := time.Now().Add(length); time.Now().Before(end); {
		look()
		time.Sleep(time.Second)
		synctest.Wait()
	}
}

// pass lets time pass.
func pass(length time.Duration) {
	time.Sleep(length)
	synctest.Wait()
}

// startFakeNodes scrapes that many nodes, each with one pod.
func startFakeNodes(t *testing.T, count int, answers func(fakePath) answer) (*Scraper, []*fakeKubelet) {
	network := fakeNetwork{}
	var kubelets []*fakeKubelet
	var nodes []*corev1.Node
	var pods []*corev1.Pod
	for i := range count {
		node := nodeAt(i, addressOf(i))
		k := newFakeKubelet(node.Name, uint64(i))
		k.answer = answers
		k.run(node.Name, "app", time.Hour)
		network[addressOf(i)] = k
		kubelets, nodes = append(kubelets, k), append(nodes, node)
		pods = append(pods, runningPod(node.Name, node.Name, node.Name))
	}
	s := newOffline(network)
	fill.Inventory(s.config.Inventory, nodes, pods)
	go s.Run(t.Context())
	return s, kubelets
}

func countRequests(kubelets []*fakeKubelet, path fakePath) (count int) {
	for _, k := range kubelets {
		count += k.asked()[path]
	}
	return count
}
