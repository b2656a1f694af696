package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
	"github.com/metricsserver/metrics-server/test/harness/world"
)

// Each pod and node is touched this often, on average, and a fault lasts this long.
const (
	podPeriod   = 250 * time.Second
	nodePeriod  = 500 * time.Second
	faultLength = 2 * time.Minute
)

// maxLinger is the longest that a deleted pod runs beside the new one of its name.
const maxLinger = time.Minute

// churn chooses the changes to the cluster.
type churn struct {
	world   *world.World
	random  *rand.Rand
	faulty  []*world.Node // oldest fault first
	named   int
	faults  int
	changes map[string]int
}

// newNode describes a node with a name of its own.
func (c *churn) newNode() simkubelet.NodeSpec {
	c.named++
	spec := simkubelet.NodeSpec{Name: fmt.Sprintf("node-%d", c.named), Windows: c.random.IntN(20) == 0}
	if c.random.IntN(10) == 0 {
		spec.ClockSkew = time.Duration(c.random.IntN(7200)-3600) * time.Second
	}
	return spec
}

// run keeps changing the cluster until end.
func (c *churn) run(ctx context.Context, end time.Time) error {
	faulty := len(c.world.Nodes) / 10
	pods := time.NewTicker(podPeriod / time.Duration(len(c.world.Pods)))
	nodes := time.NewTicker(nodePeriod / time.Duration(len(c.world.Nodes)))
	faults := time.NewTicker(faultLength / time.Duration(faulty))
	rotate := func(context.Context) error { c.rotateFaults(faulty); return nil }
	for change := rotate; time.Now().Before(end); {
		c.world.Lock()
		err := change(ctx)
		c.world.EndLingering()
		c.world.Unlock()
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-pods.C:
			change = c.changePod
		case <-nodes.C:
			change = c.changeNode
		case <-faults.C:
			change = rotate
		}
	}
	return nil
}

// rotateFaults fixes the oldest fault and breaks kubelets until count are faulty.
func (c *churn) rotateFaults(count int) {
	if len(c.faulty) == count {
		c.faulty[0].SetFault(simkubelet.Healthy)
		c.faulty = c.faulty[1:]
	}
	for all := simkubelet.Faults(); len(c.faulty) < count; {
		// The first node's zone is the server's.
		if n := c.anyNode(); !slices.Contains(c.faulty, n) && (n.Zone == c.world.Nodes[0].Zone) == (c.faults%2 == 0) {
			n.SetFault(all[c.faults/2%len(all)])
			c.faulty, c.faults = append(c.faulty, n), c.faults+1
			c.changes["kubelet faults"]++
		}
	}
}

func (c *churn) anyNode() *world.Node { return c.world.Nodes[c.random.IntN(len(c.world.Nodes))] }

func (c *churn) changePod(ctx context.Context) error {
	place, container := c.random.IntN(len(c.world.Pods)), c.random.IntN(2)
	p := c.world.Pods[place]
	switch c.random.IntN(6) {
	case 0:
		c.changes["container restarts"]++
		return c.world.RestartContainer(ctx, p, container)
	case 1:
		c.changes["pods replaced in place"]++
		return c.world.ReplacePod(ctx, place, p.Node)
	case 2:
		c.changes["pods replaced while the old one lingers"]++
		return c.world.ReplacePodSlowly(ctx, place, time.Duration(c.random.Int64N(int64(maxLinger))))
	case 3:
		c.changes["pods moved"]++
		return c.world.ReplacePod(ctx, place, c.anyNode())
	}
	c.changes["changes of load"]++
	c.world.ChangeLoad(p, container)
	return nil
}

func (c *churn) changeNode(ctx context.Context) error {
	place := c.random.IntN(len(c.world.Nodes))
	old := c.world.Nodes[place]
	if c.random.IntN(2) == 0 {
		c.changes["reboots"]++
		return c.world.Reboot(ctx, old)
	}
	c.changes["nodes replaced"]++
	c.faulty = slices.DeleteFunc(c.faulty, func(n *world.Node) bool { return n == old })
	spec := c.newNode()
	if c.random.IntN(2) == 0 {
		spec.Name = old.Kubelet.Name()
	}
	return c.world.ReplaceNode(ctx, place, spec)
}
