//go:build realnode

package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/metricsserver/metrics-server/test/harness/must"
)

// usage is a row of kubectl top.
type usage struct {
	millicores, mebibytes float64
}

// topContainers returns kubectl top's rows by pod/container.
func (n realNode) topContainers(t *testing.T) (map[string]usage, error) {
	output, err := n.Kubectl(t.Context(), "top", "pods", "--containers", "--no-headers")
	if err != nil {
		return nil, err
	}
	rows := map[string]usage{}
	for line := range strings.Lines(output.Stdout) {
		var pod, container string
		var row usage
		if _, err := fmt.Sscanf(line, "%s %s %fm %fMi", &pod, &container, &row.millicores, &row.mebibytes); err != nil {
			return nil, fmt.Errorf("reading %q: %w", line, err)
		}
		rows[pod+"/"+container] = row
	}
	return rows, nil
}

// checkUsage compares kubectl top with what the workloads are known to use, and returns its rows. others names any
// further containers that are expected to run.
func (n realNode) checkUsage(t *testing.T, others ...string) (rows map[string]usage) {
	t.Helper()
	must.Eventually(t, func(context.Context) (err error) {
		rows, err = n.topContainers(t)
		if err != nil {
			return err
		}
		if idle := rows["holding/app"].millicores; idle > 5 {
			return fmt.Errorf("an idle container reads %.0fm", idle)
		}
		return errors.Join(
			near("the spinning pod's millicores", rows["spinning/app"].millicores, 200, 0.05),
			near("the holding pod's MiB", rows["holding/app"].mebibytes, 64, 0.1),
			near("the sidecar's MiB", rows["with-sidecar/sidecar"].mebibytes, 48, 0.1),
			near("the static pod's MiB", rows["static-"+nodeName+"/app"].mebibytes, 32, 0.1),
			checkContainers(rows, others))
	})
	t.Logf("spinning: %+v; holding: %+v", rows["spinning/app"], rows["holding/app"])

	// Check that the containers without a row are really in the states that explain it.
	n.kubectl(t, "wait", "pod/completed", "--for=jsonpath={.status.phase}=Succeeded")
	n.kubectl(t, "wait", "pod/initializing", "--for=jsonpath={.status.initContainerStatuses[0].started}=true")
	n.kubectl(t, "wait", "pod/crash-looping",
		"--for=jsonpath={.status.containerStatuses[1].lastState.terminated.exitCode}=1")

	must.Eventually(t, func(context.Context) error {
		output, err := n.Kubectl(t.Context(), "top", "node", nodeName, "--no-headers")
		if err != nil {
			return err
		}
		var node usage
		var cpuShare string
		if _, err := fmt.Sscanf(output.Stdout, nodeName+" %fm %s %fMi", &node.millicores, &cpuShare,
			&node.mebibytes); err != nil {
			return fmt.Errorf("reading %q: %w", output.Stdout, err)
		}
		if node.millicores < 200 || node.mebibytes < 64+48+32 {
			return fmt.Errorf("the node reads %+v, less than its pods", node)
		}
		return nil
	})
	return rows
}

// checkContainers checks that there is a row for every running container, and for no other.
func checkContainers(rows map[string]usage, others []string) error {
	got := slices.DeleteFunc(slices.Sorted(maps.Keys(rows)),
		func(row string) bool { return strings.HasPrefix(row, "scaled-") })
	want := []string{
		"crash-looping/app", "holding/app", "initializing/init", "partly-completed/app",
		"receiving/app", "spinning/app",
		"static-" + nodeName + "/app", "with-sidecar/app", "with-sidecar/sidecar", "writing/app",
	}
	want = slices.Sorted(slices.Values(append(want, others...)))
	if !slices.Equal(got, want) {
		return fmt.Errorf("kubectl top shows %v, want %v", got, want)
	}
	return nil
}

// checkSource reads from the server's own metrics which kubelet endpoint it uses.
func (n realNode) checkSource(t *testing.T, source string) {
	t.Helper()
	replica := n.askingReplica(t, n.replicaAddresses(t)[0])
	want := fmt.Sprintf("metrics_server_nodes{source=%q} 1", source)
	must.Eventually(t, func(context.Context) error {
		body, err := replica.queries.Get().AbsPath("/metrics").Timeout(10 * time.Second).DoRaw(t.Context())
		if err == nil && !strings.Contains(string(body), want) {
			return fmt.Errorf("the server's /metrics lacks %s", want)
		}
		return err
	})
}
