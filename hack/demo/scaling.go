package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1"
	metricsclient "k8s.io/metrics/pkg/client/clientset/versioned"

	"github.com/metricsserver/metrics-server/test/harness/cluster/simulated"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet/standin"
)

//go:embed workload.yaml
var workload string

// hpaState is what the HPA last observed.
type hpaState struct {
	replicas, cpuPercent int32
}

func showScaling(ctx context.Context, c *simulated.Cluster) error {
	heading("Creating the Deployment web, which uses 60m of CPU, and an HPA that aims at 50% of each pod's 200m")
	setLoad(c, "database", simkubelet.Usage{CPU: 0.25, Memory: 900 << 20})
	setLoad(c, "web", simkubelet.Usage{CPU: 0.06, Memory: 96 << 20})
	if err := apply(ctx, c, workload); err != nil {
		return err
	}
	if err := followHPA(ctx, c, hpaState{replicas: 1, cpuPercent: 30}); err != nil {
		return err
	}
	if err := waitForNodeWindows(ctx, c); err != nil {
		return err
	}
	if err := show(ctx, c, "top nodes", "top pods", "get nodemetrics -o wide", "get podmetrics -o wide"); err != nil {
		return err
	}

	heading("Raising the load on web to 360m, which its pods share")
	setLoad(c, "web", simkubelet.Usage{CPU: 0.36, Memory: 384 << 20})
	if err := followHPA(ctx, c, hpaState{replicas: 4, cpuPercent: 45}); err != nil {
		return err
	}
	return show(ctx, c, "get hpa", "top pods")
}

func apply(ctx context.Context, c *simulated.Cluster, manifest string) error {
	kubectl := c.KubectlCommand(ctx, "apply", "--filename=-")
	kubectl.Stdin = strings.NewReader(manifest)
	kubectl.Stdout, kubectl.Stderr = os.Stdout, os.Stderr
	if err := kubectl.Run(); err != nil {
		return fmt.Errorf("applying the workload: %w", err)
	}
	return nil
}

func setLoad(c *simulated.Cluster, app string, total simkubelet.Usage) {
	load := standin.Load{Containers: map[string]simkubelet.Usage{app: total}, Shared: true}
	c.StandIn.SetLoad(metav1.NamespaceDefault, labels.Set{"app": app}, load)
}

// followHPA prints each change in the HPA's status until it is want.
func followHPA(ctx context.Context, c *simulated.Cluster, want hpaState) error {
	fmt.Println("Waiting for the HPA")
	var last hpaState
	err := poll(ctx, func(ctx context.Context) (bool, error) {
		hpa, err := c.Client.AutoscalingV1().HorizontalPodAutoscalers(metav1.NamespaceDefault).Get(ctx,
			"web", metav1.GetOptions{})
		if err != nil || hpa.Status.CurrentCPUUtilizationPercentage == nil {
			return false, err
		}
		now := hpaState{replicas: hpa.Status.CurrentReplicas, cpuPercent: *hpa.Status.CurrentCPUUtilizationPercentage}
		if now != last {
			fmt.Printf("HPA: CPU at %d%% of the request; replicas: %d, wanted: %d\n", now.cpuPercent,
				now.replicas, hpa.Status.DesiredReplicas)
		}
		last = now
		return now == want, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the HPA to see %d replicas at %d%%: %w", want.replicas, want.cpuPercent, err)
	}
	return nil
}

// waitForNodeWindows waits until the window of each node's CPU begins after the call. The node's CPU then includes the
// whole load of its pods.
func waitForNodeWindows(ctx context.Context, c *simulated.Cluster) error {
	client, err := metricsclient.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	now := time.Now()
	err = poll(ctx, func(ctx context.Context) (bool, error) {
		nodes, err := client.MetricsV1().NodeMetricses().List(ctx, metav1.ListOptions{})
		if err != nil {
			return false, err
		}
		return !slices.ContainsFunc(nodes.Items, func(node metricsv1.NodeMetrics) bool {
			return node.Timestamp.Add(-node.Window.Duration).Before(now)
		}), nil
	})
	if err != nil {
		return fmt.Errorf("waiting for fresh node metrics: %w", err)
	}
	return nil
}

func poll(ctx context.Context, done wait.ConditionWithContextFunc) error {
	return wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, 3*time.Minute, true, done)
}

func show(ctx context.Context, c *simulated.Cluster, commands ...string) error {
	for _, command := range commands {
		fmt.Printf("\n$ kubectl %s\n", command)
		// The output goes straight to the terminal, so that the plugin draws its bars.
		kubectl := c.KubectlCommand(ctx, strings.Fields(command)...)
		kubectl.Stdout, kubectl.Stderr = os.Stdout, os.Stderr
		if err := kubectl.Run(); err != nil {
			return fmt.Errorf("kubectl %s: %w", command, err)
		}
	}
	return nil
}
