package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/metricsserver/metrics-server/test/simkubelet"
)

// Each pod and node is touched this often, on average, and a fault lasts this long.
const (
	podPeriod   = 250 * time.Second
	nodePeriod  = 500 * time.Second
	faultLength = 2 * time.Minute
)

// churn keeps changing the cluster until end.
func (w *world) churn(ctx context.Context, end time.Time) error {
	faulty := len(w.nodes) / 10
	pods := time.NewTicker(podPeriod / time.Duration(len(w.pods)))
	nodes := time.NewTicker(nodePeriod / time.Duration(len(w.nodes)))
	faults := time.NewTicker(faultLength / time.Duration(faulty))
	rotate := func(context.Context) error { w.rotateFaults(faulty); return nil }
	for change := rotate; time.Now().Before(end); {
		w.mu.Lock()
		err := change(ctx)
		w.mu.Unlock()
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-pods.C:
			change = w.changePod
		case <-nodes.C:
			change = w.changeNode
		case <-faults.C:
			change = rotate
		}
	}
	return nil
}

// rotateFaults mends the oldest fault and breaks kubelets until count are faulty.
func (w *world) rotateFaults(count int) {
	all := []simkubelet.Fault{
		simkubelet.Down, simkubelet.Frozen, simkubelet.SummaryForbidden, simkubelet.ZeroContainers, simkubelet.DuplicateInstances,
		simkubelet.Hanging, simkubelet.Dripping, simkubelet.ServerError, simkubelet.Garbage, simkubelet.Oversize,
		simkubelet.SelfSigned, simkubelet.SummaryMissing, simkubelet.FullSummaryFails,
	}
	if len(w.faulty) == count {
		w.faulty[0].setFault(simkubelet.Healthy)
		w.faulty = w.faulty[1:]
	}
	for len(w.faulty) < count {
		if n := w.anyNode(); !slices.Contains(w.faulty, n) {
			n.setFault(all[w.faults%len(all)])
			w.faulty, w.faults = append(w.faulty, n), w.faults+1
			w.changes["kubelet faults"]++
		}
	}
}

func (n *node) setFault(fault simkubelet.Fault) {
	n.disturbed = time.Now()
	switch {
	case fault == simkubelet.Frozen && time.Since(n.frozen.until) < settleTime:
		n.frozen.until = time.Time{} // it may not have been sampled in between
	case fault == simkubelet.Frozen:
		n.frozen = span{from: n.disturbed}
	case n.kubelet.Fault() == simkubelet.Frozen:
		n.frozen.until = n.disturbed
	}
	n.kubelet.SetFault(fault)
}

func (w *world) anyNode() *node { return w.nodes[w.random.IntN(len(w.nodes))] }

// record makes a change on the node and notes the node's usage after it.
func (n *node) record(change func()) {
	began := time.Now()
	change()
	n.usage.change(began, n.kubelet.Usage(), false)
}

func (w *world) changePod(ctx context.Context) error {
	place, container := w.random.IntN(len(w.pods)), w.random.IntN(2)
	p := w.pods[place]
	switch w.random.IntN(5) {
	case 0:
		w.changes["container restarts"]++
		w.changeLoad(p, container, true)
		return w.reportStatus(ctx, p)
	case 1:
		w.changes["pods replaced in place"]++
		return w.replacePod(ctx, place, p.node)
	case 2:
		w.changes["pods moved"]++
		return w.replacePod(ctx, place, w.anyNode())
	}
	w.changes["changes of load"]++
	w.changeLoad(p, container, false)
	return nil
}

func (w *world) changeLoad(p *pod, container int, restart bool) {
	began, c := time.Now(), &p.truth.Containers[container]
	c.Usage = w.newUsage()
	if restart {
		c.Started, p.disturbed = began, began
	}
	p.node.record(func() { p.node.kubelet.SetPod(p.truth) })
	p.usage[container].change(began, c.Usage, restart)
}

func (w *world) reportStatus(ctx context.Context, p *pod) (err error) {
	p.object, err = w.bed.ReportStatus(ctx, p.object, p.node.kubelet)
	return err
}

func (w *world) replacePod(ctx context.Context, place int, target *node) (err error) {
	old := w.pods[place]
	if err := w.bed.DeletePod(ctx, namespace, old.truth.Name); err != nil {
		return err
	}
	old.gone = time.Now()
	old.node.record(func() { old.node.kubelet.RemovePod(old.truth.UID) })
	if stale := old.predecessor; stale != nil {
		stale.node.kubelet.RemovePod(stale.truth.UID)
	}
	p := w.newPod(place, time.Now())
	if target != old.node {
		old.node.kubelet.AddStalePod(old.truth)
		p.predecessor = old
	}
	w.assign(p, target)
	target.record(func() { p.object, err = w.bed.StartPod(ctx, p.object, p.truth, target.kubelet) })
	if err == nil {
		p.truth.UID = string(p.object.UID)
	}
	return err
}

func (w *world) changeNode(ctx context.Context) error {
	place := w.random.IntN(len(w.nodes))
	if w.random.IntN(2) == 0 {
		w.changes["reboots"]++
		return w.reboot(ctx, w.nodes[place])
	}
	w.changes["nodes replaced"]++
	return w.replaceNode(ctx, place)
}

func (w *world) reboot(ctx context.Context, n *node) error {
	n.disturbed = time.Now()
	n.kubelet.Reboot()
	n.usage.change(n.disturbed, n.kubelet.Usage(), true)
	for _, p := range w.pods {
		if p.node == n {
			// The containers have restarted already; this gives each instance its own load.
			p.truth, _ = n.kubelet.Pod(p.truth.UID)
			w.changeLoad(p, 0, true)
			w.changeLoad(p, 1, true)
			if err := w.reportStatus(ctx, p); err != nil {
				return err
			}
		}
	}
	return nil
}

// replaceNode moves a node's pods to a new one, which half the time has its name.
func (w *world) replaceNode(ctx context.Context, place int) error {
	old, objects := w.nodes[place], w.bed.Client.CoreV1().Nodes()
	name := old.kubelet.Name()
	if err := objects.Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
		return fmt.Errorf("deleting node %s: %w", name, err)
	}
	w.bed.Fleet.RemoveNode(name)
	old.gone, old.disturbed = time.Now(), time.Now()
	w.faulty = slices.DeleteFunc(w.faulty, func(n *node) bool { return n == old })
	if w.random.IntN(2) == 0 {
		name = fmt.Sprintf("node-%d-%s", place, old.serial)
	}
	n, object, err := w.newNode(w.bed.Fleet, name, nil)
	if err != nil {
		return err
	}
	if _, err := objects.Create(ctx, object, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("creating node %s: %w", name, err)
	}
	w.nodes[place] = n
	for i, p := range w.pods {
		if p.node == old {
			if err := w.replacePod(ctx, i, n); err != nil {
				return err
			}
		}
	}
	return nil
}
