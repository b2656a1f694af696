package world

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
)

// SetFault replaces the kubelet's fault.
func (n *Node) SetFault(fault simkubelet.Fault) {
	n.Disturbed, n.Previous = time.Now(), n.Kubelet.Fault()
	if EffectOf(fault) != Unnoticed || EffectOf(n.Previous) != Unnoticed {
		n.interrupted = n.Disturbed
	}
	n.frozen.follow(n.Previous == simkubelet.Frozen, fault == simkubelet.Frozen)
	n.timeless.follow(n.Previous.OmitsTimes(), fault.OmitsTimes())
	n.noSummary.follow(costsSummary(n.Previous), costsSummary(fault))
	n.Kubelet.SetFault(fault)
}

// follow keeps s as the latest time in which a state held.
func (s *span) follow(held, holds bool) {
	switch {
	case holds && (held || time.Since(s.until) < SettleTime):
		s.until = time.Time{} // there may have been no sample in between
	case holds:
		*s = span{from: time.Now()}
	case held:
		s.until = time.Now()
	}
}

// record makes a change on the node and notes the node's usage after it.
func (n *Node) record(change func()) {
	began := time.Now()
	change()
	n.Loaded = began
	n.usage.change(began, n.Kubelet.Usage(), false)
}

// ChangeLoad gives a container another load.
func (w *World) ChangeLoad(p *Pod, container int) { w.changeLoad(p, container, false) }

// RestartContainer replaces a container by an instance with another load.
func (w *World) RestartContainer(ctx context.Context, p *Pod, container int) error {
	w.changeLoad(p, container, true)
	return w.reportStatus(ctx, p)
}

func (w *World) changeLoad(p *Pod, container int, restart bool) {
	began, c := time.Now(), &p.truth.Containers[container]
	c.Usage, p.Loaded = w.newUsage(), began
	if restart {
		c.Started, p.Restarted = began, began
	}
	p.Node.record(func() { p.Node.Kubelet.SetPod(p.truth) })
	p.usage[container].change(began, c.Usage, restart)
}

func (w *World) reportStatus(ctx context.Context, p *Pod) (err error) {
	p.object, err = w.Bed.ReportStatus(ctx, p.object, p.Node.Kubelet)
	return err
}

// ReplacePod deletes a pod and starts one of its name on target. If that is
// another node, the first goes on reporting a stale copy.
func (w *World) ReplacePod(ctx context.Context, place int, target *Node) error {
	return w.replacePod(ctx, place, target, 0)
}

// ReplacePodSlowly replaces a pod on its node, while the old one runs on for a time. See EndLingering.
func (w *World) ReplacePodSlowly(ctx context.Context, place int, linger time.Duration) error {
	old := w.Pods[place]
	// Pods' statuses have only whole seconds, so nothing in /metrics/resource could tell two such starts apart.
	if time.Since(old.Restarted) < time.Second {
		linger = 0
	}
	return w.replacePod(ctx, place, old.Node, linger)
}

// EndLingering stops the deleted pods whose time is up. A caller of ReplacePodSlowly must call it often.
func (w *World) EndLingering() {
	for p, until := range w.lingering {
		// With neither times nor start times, nothing in /metrics/resource would tell the two pods apart.
		if !time.Now().Before(until) || p.Node.Kubelet.Fault() == simkubelet.AgeAsStart {
			w.stopLingering(p)
		}
	}
}

func (w *World) stopLingering(p *Pod) {
	p.Node.record(func() { p.Node.Kubelet.RemovePod(p.truth.UID) })
	delete(w.lingering, p)
}

func (w *World) replacePod(ctx context.Context, place int, target *Node, linger time.Duration) (err error) {
	old := w.Pods[place]
	if err := w.Bed.DeletePod(ctx, namespace, old.truth.Name); err != nil {
		return err
	}
	old.Gone = time.Now()
	w.lingering[old] = old.Gone.Add(linger)
	w.EndLingering()
	if stale := old.predecessor; stale != nil {
		stale.Node.Kubelet.RemovePod(stale.truth.UID)
	}
	p := w.newPod(place, time.Now())
	p.sharesNameUntil = old.sharesNameUntil
	if until := w.lingering[old]; until.After(p.sharesNameUntil) {
		p.sharesNameUntil = until
	}
	if target != old.Node {
		old.Node.Kubelet.AddStalePod(old.truth)
		p.predecessor, p.HasStaleCopy = old, true
	}
	w.assign(p, target)
	target.record(func() { p.object, err = w.Bed.StartPod(ctx, p.object, p.truth, target.Kubelet) })
	if err == nil {
		p.truth.UID = string(p.object.UID)
	}
	return err
}

// Reboot starts a node and its containers anew.
func (w *World) Reboot(ctx context.Context, n *Node) error {
	for p := range w.lingering {
		if p.Node == n {
			w.stopLingering(p)
		}
	}
	now := time.Now()
	n.Restarted, n.Disturbed, n.interrupted = now, now, now
	n.Kubelet.Reboot()
	n.usage.change(now, n.Kubelet.Usage(), true)
	// A kubelet reports its node's new boot ID as it starts.
	patch := fmt.Appendf(nil, `{"status": {"nodeInfo": {"bootID": %q}}}`, uuid.NewUUID())
	if _, err := w.Bed.Client.CoreV1().Nodes().PatchStatus(ctx, n.Kubelet.Name(), patch); err != nil {
		return fmt.Errorf("writing the boot ID of node %s: %w", n.Kubelet.Name(), err)
	}
	for _, p := range w.Pods {
		if p.Node == n {
			// The containers have restarted already; this gives each instance its own load.
			p.truth, _ = n.Kubelet.Pod(p.truth.UID)
			w.changeLoad(p, 0, true)
			if err := w.RestartContainer(ctx, p, 1); err != nil {
				return err
			}
		}
	}
	return nil
}

// ReplaceNode moves a node's pods to a new one, which may have its name.
func (w *World) ReplaceNode(ctx context.Context, place int, spec simkubelet.NodeSpec) error {
	old, objects := w.Nodes[place], w.Bed.Client.CoreV1().Nodes()
	name := old.Kubelet.Name()
	if err := objects.Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
		return fmt.Errorf("deleting node %s: %w", name, err)
	}
	w.Bed.Fleet.RemoveNode(name)
	old.Gone, old.Disturbed = time.Now(), time.Now()
	n, object, err := w.newNode(w.Bed.Fleet, place, spec)
	if err != nil {
		return err
	}
	if _, err := objects.Create(ctx, object, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("creating node %s: %w", spec.Name, err)
	}
	w.Nodes[place] = n
	for i, p := range w.Pods {
		if p.Node == old {
			if err := w.ReplacePod(ctx, i, n); err != nil {
				return err
			}
		}
	}
	return nil
}
