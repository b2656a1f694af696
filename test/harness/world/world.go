// Package world is a simulated cluster with a record of all that was ever true in
// it, by which the soak run and the comparison judge what a server says. It needs
// Linux, and is not a stable API.
//
// Each pod and node has a serial number as a label, and each load of each container
// instance has a working set that nothing else ever has. So a served value shows
// where it came from.
package world

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/metricsserver/metrics-server/test/harness/cluster"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
	"github.com/metricsserver/metrics-server/test/harness/testbed"
)

const (
	namespace   = "soak"
	serialLabel = "serial"
)

// World is the cluster and its record. Callers that share one hold its lock for
// each change and each judgement.
type World struct {
	sync.Mutex
	Bed *testbed.Testbed
	// Nodes and Pods are the present ones. A replacement takes over the index.
	Nodes []*Node
	Pods  []*Pod
	// Began is when the first nodes were made. It is a multiple of the resolution, so that
	// scrapes, whose phases follow the wall clock, meet the same samples in each run of a seed.
	Began time.Time

	zone      func(node int) string
	templates *testbed.Templates
	random    *rand.Rand
	serials   uint64
	allNodes  map[string]*Node // by serial
	allPods   map[string]*Pod
	// lingering has the deleted pods that still run, with the time at which each stops.
	lingering map[*Pod]time.Time
}

// Object is what nodes and pods have in common.
type Object struct {
	// Path is where the metrics API has it.
	Path string
	// Node is the node itself, or the pod's.
	Node *Node
	// Born and Gone say when it was made and removed, and Restarted when its
	// counters last began at zero.
	Born, Restarted, Gone time.Time
	// Loaded is when its load last changed; zero if it never has.
	Loaded time.Time
	// HasStaleCopy says that another node still reports a pod of this name.
	HasStaleCopy bool

	serial string
	// sharesNameUntil is when the last earlier pod of this name stops running on the same node.
	sharesNameUntil time.Time
}

// IsNode tells a node from a pod.
func (o *Object) IsNode() bool { return o == &o.Node.Object }

// Node is a node with its past.
type Node struct {
	Object
	Kubelet *simkubelet.Node
	Zone    string
	// Disturbed is when it was last started or its fault changed, and Previous the fault before.
	Disturbed time.Time
	Previous  simkubelet.Fault

	usage history
	// interrupted is the last disturbance that may cost values.
	interrupted                 time.Time
	frozen, timeless, noSummary span // the latest; zero if there was none
}

// Pod is a pod of two containers with its past.
type Pod struct {
	Object
	truth  simkubelet.Pod
	object *corev1.Pod
	usage  [2]history
	// predecessor is the pod whose stale copy is still reported, if any.
	predecessor *Pod
}

// Options describe a new world.
type Options struct {
	// Binary is this project's server; empty to build it.
	Binary string
	// Nodes get their system and their pods from the world.
	Nodes       []simkubelet.NodeSpec
	PodsPerNode int
	// Seed chooses the loads, and when each cgroup is sampled.
	Seed uint64
	// Zone gives the zone of the node at an index, and of its replacements.
	Zone func(node int) string
}

// Start returns a world whose pods have run for an hour. The caller must stop its Bed.
func Start(ctx context.Context, o Options) (*World, error) {
	templates, err := testbed.NewTemplates()
	if err != nil {
		return nil, err
	}
	w := &World{
		Nodes: make([]*Node, len(o.Nodes)), Pods: make([]*Pod, len(o.Nodes)*o.PodsPerNode),
		zone: o.Zone, templates: templates, random: rand.New(rand.NewPCG(o.Seed, 0)), allNodes: map[string]*Node{},
		allPods: map[string]*Pod{}, lingering: map[*Pod]time.Time{},
	}
	testbed.Progress("Starting a cluster of %d nodes and %d pods", len(w.Nodes), len(w.Pods))
	w.Bed, err = testbed.Start(ctx, o.Binary,
		func(ctx context.Context, fleet *simkubelet.Fleet, seeder *cluster.Seeder) error {
			return w.seed(ctx, fleet, seeder, o)
		})
	return w, err
}

// Objects returns the present nodes and pods.
func (w *World) Objects() []*Object {
	objects := make([]*Object, 0, len(w.Nodes)+len(w.Pods))
	for _, n := range w.Nodes {
		objects = append(objects, &n.Object)
	}
	for _, p := range w.Pods {
		objects = append(objects, &p.Object)
	}
	return objects
}

func nodePath(name string) string { return "nodes/" + name }
func podPath(name string) string  { return "namespaces/" + namespace + "/pods/" + name }

func (w *World) newObject(path string) Object {
	w.serials++
	return Object{Path: path, Born: time.Now(), Restarted: time.Now(), serial: strconv.FormatUint(w.serials, 10)}
}

// newUsage returns a usage with a working set of its own.
func (w *World) newUsage() simkubelet.Usage {
	w.serials++
	return simkubelet.Usage{CPU: 0.01 + 0.5*w.random.Float64(), Memory: 8<<20 + 4096*w.serials}
}

// newNode starts a kubelet and returns it with its object.
func (w *World) newNode(fleet *simkubelet.Fleet, place int, spec simkubelet.NodeSpec) (*Node, *corev1.Node, error) {
	spec.System, spec.Seed = simkubelet.DefaultSystem(), w.random.Uint64()
	spec.System.Other = w.newUsage()
	kubelet, err := fleet.AddNode(spec)
	if err != nil {
		return nil, nil, err
	}
	n := &Node{Object: w.newObject(nodePath(spec.Name)), Kubelet: kubelet, Zone: w.zone(place)}
	n.Node, n.Disturbed, n.interrupted = n, n.Born, n.Born
	n.usage.change(time.Time{}, kubelet.Usage(), false)
	w.allNodes[n.serial] = n
	object := w.templates.Node(kubelet)
	object.Labels[serialLabel], object.Labels[corev1.LabelTopologyZone] = n.serial, n.Zone
	return n, object, nil
}

// newPod fills a place with a pod that is on no node yet. Like a StatefulSet's,
// it has the name of the one before it.
func (w *World) newPod(place int, started time.Time) *Pod {
	name := fmt.Sprintf("store-%d", place)
	p := &Pod{Object: w.newObject(podPath(name)), truth: simkubelet.Pod{Namespace: namespace, Name: name}}
	for i, name := range testbed.ContainerNames() {
		usage := w.newUsage()
		p.truth.Containers = append(p.truth.Containers, simkubelet.Container{Name: name, Usage: usage})
		p.usage[i].change(started, usage, false)
	}
	w.Pods[place], w.allPods[p.serial] = p, p
	return p
}

func (w *World) assign(p *Pod, n *Node) {
	p.Node, p.object = n, w.templates.Pod(p.truth, "store", n.Kubelet.Name())
	p.object.Labels[serialLabel] = p.serial
}

func (w *World) seed(ctx context.Context, fleet *simkubelet.Fleet, seeder *cluster.Seeder, o Options) error {
	if err := testbed.SeedNamespace(ctx, seeder, namespace); err != nil {
		return err
	}
	w.Began = time.Now().Truncate(testbed.Resolution).Add(testbed.Resolution)
	if err := testbed.Pause(ctx, time.Until(w.Began)); err != nil {
		return err
	}
	started := w.Began.Add(-time.Hour)
	for i, spec := range o.Nodes {
		first, end := i*o.PodsPerNode, (i+1)*o.PodsPerNode
		for place := first; place < end; place++ {
			p := w.newPod(place, started)
			p.truth.UID, p.truth.Started = string(uuid.NewUUID()), started
			spec.Pods = append(spec.Pods, p.truth)
		}
		n, object, err := w.newNode(fleet, i, spec)
		if err != nil {
			return err
		}
		w.Nodes[i] = n
		for _, p := range w.Pods[first:end] {
			w.assign(p, n)
			if err := testbed.SeedPod(ctx, seeder, p.object, n.Kubelet); err != nil {
				return err
			}
		}
		if err := seeder.Put(ctx, object); err != nil {
			return err
		}
	}
	return nil
}
