package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/metricsserver/metrics-server/test/harness/cluster/simulated"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet/standin"
)

//go:embed shop.yaml
var shop string

const sizingCommand = "usage sizing -n shop --min-observed=5s"

func showUsage(ctx context.Context, c *simulated.Cluster) error {
	heading("Adding a shop, in which one container is nearly full, one is throttled, and one workload is wasteful")
	c.StandIn.SetLoad("shop", labels.Set{}, standin.Load{Containers: map[string]simkubelet.Usage{
		"app":    {CPU: 0.205, Memory: 400 << 20, Throttled: 0.86},
		"proxy":  {CPU: 0.02, Memory: 61 << 20},
		"search": {CPU: 0.15, Memory: 1100 << 20},
	}, Volumes: []simkubelet.Volume{{Name: "index", Claim: "search-index", Filesystem: simkubelet.Filesystem{
		Capacity: 50 << 30, Used: 47 << 30, Inodes: 3_200_000, InodesUsed: 96_000,
	}}}})
	if err := apply(ctx, c, shop); err != nil {
		return err
	}
	err := poll(ctx, func(ctx context.Context) (bool, error) {
		output, err := c.Kubectl(ctx, "usage", "containers", "--namespace=shop", "--no-headers")
		// The shop has four containers. A note in brackets or a question mark means that a value is still missing.
		return strings.Count(output.Stdout, "\n") == 4 && !strings.ContainsAny(output.Stdout, "(?"), err
	})
	if err != nil {
		return fmt.Errorf("waiting for the shop's metrics: %w", err)
	}
	err = poll(ctx, func(ctx context.Context) (bool, error) {
		sizing, sizingErr := c.Kubectl(ctx, strings.Fields(sizingCommand)...)
		volumes, volumesErr := c.Kubectl(ctx, "usage", "volumes", "--namespace=shop")
		isComplete := !strings.Contains(sizing.Stdout, "lacks") && !strings.Contains(volumes.Stdout, " - ")
		return isComplete, errors.Join(sizingErr, volumesErr)
	})
	if err != nil {
		return fmt.Errorf("waiting for the shop's suggestions and volumes: %w", err)
	}
	if err := waitForNodeWindows(ctx, c); err != nil {
		return err
	}
	for _, question := range []struct{ text, command string }{
		{text: "What is full?", command: "usage -n shop --sort-by memory-limit-percent"},
		{text: "What is wasted?", command: "usage workloads -A --sort-by cpu-unused"},
		{text: "What is throttled?", command: "usage containers -n shop --sort-by throttled"},
		{text: "Which node is overcommitted?", command: "usage nodes"},
		{text: "What should the requests be? Without --min-observed, the answer takes an hour", command: sizingCommand},
		{text: "Which disk is full?", command: "usage volumes -n shop"},
	} {
		heading(question.text)
		if err := show(ctx, c, question.command); err != nil {
			return err
		}
	}
	return nil
}
