package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/metricsserver/metrics-server/test/harness/cluster/simulated"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
)

func showFault(ctx context.Context, c *simulated.Cluster) error {
	const node = "simulated-1"
	kubelet := c.Fleet.Node(node)

	heading("Breaking the kubelet of " + node + ": it now refuses connections")
	kubelet.SetFault(simkubelet.Down)
	if err := waitForWarning(ctx, c, "no metrics for"); err != nil {
		return err
	}
	if err := show(ctx, c, "top nodes", "top pods -A"); err != nil {
		return err
	}
	err := show(ctx, c, "usage doctor")
	if _, failed := errors.AsType[*exec.ExitError](err); !failed {
		return errors.Join(errors.New("the doctor missed the broken kubelet"), err)
	}

	heading("Fixing the kubelet")
	kubelet.SetFault(simkubelet.Healthy)
	if err := waitForWarning(ctx, c, ""); err != nil {
		return err
	}
	return show(ctx, c, "top nodes", "top pods -A", "usage doctor --wait=1m")
}

// waitForWarning waits until kubectl top nodes prints a warning with that text. If the text is empty, it waits until
// there is no warning.
func waitForWarning(ctx context.Context, c *simulated.Cluster, text string) error {
	err := poll(ctx, func(ctx context.Context) (bool, error) {
		output, err := c.Kubectl(ctx, "top", "nodes")
		return strings.Contains(output.Stderr, text) && (output.Stderr == "") == (text == ""), err
	})
	if err != nil {
		return fmt.Errorf("waiting for kubectl top nodes to show the change: %w", err)
	}
	return nil
}
