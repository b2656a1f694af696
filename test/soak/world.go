package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/metricsserver/metrics-server/test/bench/testbed"
	"github.com/metricsserver/metrics-server/test/cluster"
	"github.com/metricsserver/metrics-server/test/simkubelet"
)

const (
	namespace   = "soak"
	serialLabel = "serial"
)

// world is the cluster and the record of all that was ever true in it. Each
// change holds mu from its first effect to its last.
type world struct {
	bed       *testbed.Testbed
	templates *testbed.Templates

	mu       sync.Mutex
	random   *rand.Rand
	serials  uint64
	nodes    []*node // the present ones
	pods     []*pod
	allNodes map[string]*node // by serial
	allPods  map[string]*pod
	faulty   []*node // oldest fault first
	faults   int
	changes  map[string]int
}

// life says when a node or pod was made, last disturbed and removed.
type life struct {
	serial                string
	born, disturbed, gone time.Time
}

type node struct {
	life
	kubelet *simkubelet.Node
	usage   history
	frozen  span // the latest; zero if there was none
}

type pod struct {
	life
	node   *node
	truth  simkubelet.Pod
	object *corev1.Pod
	usage  [2]history
	// predecessor is the pod whose stale copy is still reported, if any.
	predecessor *pod
}

func newWorld(nodes, podsPerNode int, seed uint64) (*world, error) {
	templates, err := testbed.NewTemplates()
	return &world{
		templates: templates, random: rand.New(rand.NewPCG(seed, 0)),
		nodes: make([]*node, nodes), pods: make([]*pod, nodes*podsPerNode),
		allNodes: map[string]*node{}, allPods: map[string]*pod{}, changes: map[string]int{},
	}, err
}

func (w *world) newLife() life {
	w.serials++
	return life{serial: strconv.FormatUint(w.serials, 10), born: time.Now(), disturbed: time.Now()}
}

// newUsage returns a usage with a working set of its own.
func (w *world) newUsage() simkubelet.Usage {
	w.serials++
	return simkubelet.Usage{CPU: 0.01 + 0.5*w.random.Float64(), Memory: 8<<20 + 4096*w.serials}
}

// newNode starts a kubelet and returns it with its object.
func (w *world) newNode(fleet *simkubelet.Fleet, name string, pods []simkubelet.Pod) (*node, *corev1.Node, error) {
	spec := simkubelet.NodeSpec{Name: name, Pods: pods, System: simkubelet.DefaultSystem()}
	spec.System.Other = w.newUsage()
	if w.random.IntN(10) == 0 {
		spec.ClockSkew = time.Duration(w.random.IntN(7200)-3600) * time.Second
	}
	kubelet, err := fleet.AddNode(spec)
	if err != nil {
		return nil, nil, err
	}
	n := &node{life: w.newLife(), kubelet: kubelet}
	n.usage.change(time.Time{}, kubelet.Usage(), false)
	w.allNodes[n.serial] = n
	object := w.templates.Node(kubelet)
	object.Labels[serialLabel] = n.serial
	return n, object, nil
}

// newPod fills a place with a pod that is on no node yet. Like a StatefulSet's,
// it has the name of the one before it.
func (w *world) newPod(place int, started time.Time) *pod {
	p := &pod{life: w.newLife(), truth: simkubelet.Pod{Namespace: namespace, Name: fmt.Sprintf("store-%d", place)}}
	for i, name := range testbed.ContainerNames() {
		usage := w.newUsage()
		p.truth.Containers = append(p.truth.Containers, simkubelet.Container{Name: name, Usage: usage})
		p.usage[i].change(started, usage, false)
	}
	w.pods[place], w.allPods[p.serial] = p, p
	return p
}

func (w *world) assign(p *pod, n *node) {
	p.node, p.object = n, w.templates.Pod(p.truth, "store", n.kubelet.Name())
	p.object.Labels[serialLabel] = p.serial
}

func (w *world) seed(ctx context.Context, fleet *simkubelet.Fleet, seeder *cluster.Seeder) error {
	if err := testbed.SeedNamespace(ctx, seeder, namespace); err != nil {
		return err
	}
	started, perNode := time.Now().Add(-time.Hour), len(w.pods)/len(w.nodes)
	for i := range w.nodes {
		var truths []simkubelet.Pod
		for place := i * perNode; place < (i+1)*perNode; place++ {
			p := w.newPod(place, started)
			p.truth.UID, p.truth.Started = string(uuid.NewUUID()), started
			truths = append(truths, p.truth)
		}
		n, object, err := w.newNode(fleet, fmt.Sprintf("node-%d", i), truths)
		if err != nil {
			return err
		}
		w.nodes[i] = n
		for _, p := range w.pods[i*perNode : (i+1)*perNode] {
			w.assign(p, n)
			if err := testbed.SeedPod(ctx, seeder, p.object, n.kubelet); err != nil {
				return err
			}
		}
		if err := seeder.Put(ctx, object); err != nil {
			return err
		}
	}
	return nil
}
