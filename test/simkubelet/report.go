package simkubelet

import (
	"math/rand/v2"
	"time"
)

// report is what a node has to say at one time, before it takes either format.
// Its slices are reused from one request to the next.
type report struct {
	node                             *Node
	now                              instant
	system                           System
	root, kubelet, runtime, podsRoot reading
	pods                             []podReading
	containers                       []containerReading
}

type reading struct {
	started instant
	sample
}

type podReading struct {
	reading
	namespace, name, uid string
	processes            uint64
	volumes              []Volume
	first, end           int // its part of report.containers
}

type containerReading struct {
	reading
	name     string
	pod      int  // index in report.pods
	invented bool // zeros that the kubelet made up, which come without PSI
}

func readingOf(c *cgroup, h housekeeping) reading { return reading{c.started, c.read(h)} }

// report fills r. The caller holds n.mu.
func (n *Node) report(r *report) {
	h := n.housekeeping()
	*r = report{
		node: n, now: h.now, system: n.system, pods: r.pods[:0], containers: r.containers[:0],
		root: readingOf(&n.root, h), podsRoot: readingOf(&n.podsRoot, h),
		kubelet: readingOf(&n.kubelet, h), runtime: readingOf(&n.runtime, h),
	}
	// A kubelet lists pods in the order of a Go map.
	rand.Shuffle(len(n.pods), func(i, j int) { n.pods[i], n.pods[j] = n.pods[j], n.pods[i] })
	for _, pod := range n.pods {
		h := h
		h.frozen = h.frozen || pod.stale
		first := len(r.containers)
		for i := range pod.containers {
			r.addContainer(pod.Containers[i].Name, readingOf(&pod.containers[i], h), n.fault)
		}
		r.pods = append(r.pods, podReading{
			reading: readingOf(&pod.cgroup, h), namespace: pod.Namespace, name: pod.Name, uid: pod.UID,
			processes: pod.Processes, volumes: pod.Volumes, first: first, end: len(r.containers),
		})
	}
}

func (r *report) addContainer(name string, live reading, fault Fault) {
	c := containerReading{reading: live, name: name, pod: len(r.pods)}
	switch fault {
	case ZeroContainers:
		c.sample, c.invented = sample{at: r.now}, true
	case DuplicateInstances:
		old := c
		old.started, old.at = live.started-instant(time.Hour), live.started-instant(time.Minute)
		old.CPU, old.Memory = 3, 3<<30
		old.totals = totals{cpu: old.CPU * old.at.secondsSince(old.started)}
		if rand.N(2) == 0 {
			old, c = c, old
		}
		r.containers = append(r.containers, old)
	default:
	}
	r.containers = append(r.containers, c)
}

// clock returns an instant as the node's clock shows it.
func (r *report) clock(i instant) time.Time { return i.time().Add(r.node.skew).UTC() }

// reducedSwap returns a container's swap outside the full Summary.
func (r *report) reducedSwap(c *containerReading) uint64 {
	if r.node.hideContainerSwap {
		return 0
	}
	return c.Swap
}

// nano returns billionths, rounded.
func nano(v float64) uint64 { return uint64(v*1e9 + 0.5) }

// left returns the unused part of a capacity.
func left(capacity, used uint64) uint64 { return capacity - min(capacity, used) }
