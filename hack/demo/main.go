// Command demo shows the metrics server at work in a throw-away cluster: a real kube-apiserver,
// kube-controller-manager and kubectl, and simulated nodes. It needs no root.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/metricsserver/metrics-server/test/harness/cluster"
	"github.com/metricsserver/metrics-server/test/harness/cluster/binaries"
	"github.com/metricsserver/metrics-server/test/harness/cluster/simulated"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
)

func main() {
	keep := flag.Bool("keep", false, "keep the cluster running until Ctrl-C, and print its kubeconfig")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "demo: unexpected argument %q\n", flag.Arg(0))
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *keep)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, keep bool) (err error) {
	heading("Starting a throw-away Kubernetes control plane")
	c, err := simulated.Start(ctx, cluster.Options{Progress: os.Stdout, ControllerManager: true})
	if err != nil {
		return err
	}
	defer func() {
		heading("Cleaning up")
		err = errors.Join(err, c.Stop())
	}()

	heading("Adding three simulated nodes: their kubelets report a scripted load, and no container runs")
	for i := range 3 {
		if _, err := c.StandIn.AddNode(ctx, simkubelet.NodeSpec{Name: fmt.Sprintf("simulated-%d", i+1)}); err != nil {
			return err
		}
	}
	if err := startServer(ctx, c); err != nil {
		return err
	}
	if err := showScaling(ctx, c); err != nil {
		return err
	}
	if err := showUsage(ctx, c); err != nil {
		return err
	}
	if err := showFault(ctx, c); err != nil {
		return err
	}
	if keep {
		heading("The cluster runs until you press Ctrl-C. It runs no containers, so do not install on it. To use it:")
		fmt.Printf("export KUBECONFIG='%s' PATH='%s':\"$PATH\"\n'%s' usage\n", c.Kubeconfig, c.Dir,
			c.Binaries[binaries.Kubectl])
		<-ctx.Done()
	}
	return nil
}

func startServer(ctx context.Context, c *simulated.Cluster) error {
	heading("Building metrics-server (the first build takes a few minutes)")
	binary, err := cluster.BuildServer(ctx, c.Dir)
	if err != nil {
		return err
	}
	heading("Building the plugin, kubectl usage")
	if err := cluster.InstallPlugin(ctx, c.Dir); err != nil {
		return err
	}
	heading("Starting metrics-server, and registering it for metrics.k8s.io")
	flags := simulated.ServerFlags("--enable-throttling", "--enable-ephemeral-storage")
	server, err := c.StartServer(ctx, cluster.ServerOptions{Binary: binary, Flags: flags})
	if err != nil {
		return err
	}
	return c.Register(ctx, server, cluster.MetricsV1, cluster.MetricsV1beta1)
}

func heading(text string) { fmt.Printf("\n==> %s\n", text) }
