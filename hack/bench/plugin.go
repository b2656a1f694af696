package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/metricsserver/metrics-server/test/harness/cluster"
	"github.com/metricsserver/metrics-server/test/harness/testbed"
)

// measurePlugin times kubectl usage and kubectl get pods, each once, as a user runs them.
func measurePlugin(ctx context.Context, bed *testbed.Testbed, pods int) error {
	if err := cluster.InstallPlugin(ctx, bed.Dir); err != nil {
		return err
	}
	server, err := bed.StartServer(ctx, bed.ServerOptions(bed.Binary, nil))
	if err != nil {
		return err
	}
	if err := bed.Register(ctx, server, cluster.MetricsV1beta1); err != nil {
		return err
	}
	testbed.Progress("Measuring; KUBECONFIG=%s", bed.Kubeconfig)
	fmt.Printf("| Command | Seconds | Its CPU seconds | Peak MiB |\n|---|---|---|---|\n")
	commands := []string{"usage namespaces", "get pods -A", "usage nodes", "usage pods -A", "usage sizing -A"}
	for _, command := range commands {
		output, err := timeKubectl(ctx, bed, command)
		if err != nil {
			return err
		}
		if command != "usage namespaces" {
			continue
		}
		_, total, _ := strings.Cut(output, "TOTAL")
		if !strings.HasPrefix(strings.TrimSpace(total), strconv.Itoa(pods)+" ") || strings.Contains(total, "lacks") {
			testbed.Progress("The total should have %d pods, all with metrics, and is: %s", pods, total)
		}
	}
	return nil
}

func timeKubectl(ctx context.Context, bed *testbed.Testbed, command string) (string, error) {
	var output bytes.Buffer
	kubectl := bed.KubectlCommand(ctx, strings.Fields(command)...)
	kubectl.Stdout, kubectl.Stderr = &output, os.Stderr
	start := time.Now()
	if err := kubectl.Start(); err != nil {
		return "", err
	}
	ended := make(chan error)
	go func() { ended <- kubectl.Wait() }()
	// The peak that wait reports would include this process's own memory, from before the exec.
	var peak float64
	for readings := time.Tick(20 * time.Millisecond); ; {
		select {
		case <-readings:
			if mebibytes, err := proc(kubectl.Process.Pid).peakMiB(); err == nil {
				peak = mebibytes
			}
		case err := <-ended:
			if err != nil {
				return "", fmt.Errorf("kubectl %s: %w", command, err)
			}
			cpu := kubectl.ProcessState.UserTime() + kubectl.ProcessState.SystemTime()
			fmt.Printf("| `kubectl %s` | %.1f | %.1f | %.0f |\n",
				command, time.Since(start).Seconds(), cpu.Seconds(), peak)
			return output.String(), nil
		}
	}
}
