//go:build realnode

package node

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/metricsserver/metrics-server/test/harness/cluster"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

// startQuestions runs a pod for each question that the plugin answers, until the test ends.
func (n realNode) startQuestions(t *testing.T) *cpuStats {
	mountVolume(t)
	manifest := strings.ReplaceAll(string(must.Get(os.ReadFile("testdata/questions.yaml"))), "$BUSYBOX", busyboxImage)
	// Apply on the server side, because a controller creates the same ServiceAccount at the same time.
	must.Succeed(t, n.Apply(t.Context(), manifest, "--server-side"))
	t.Cleanup(func() {
		_, err := n.Kubectl(context.Background(), "--namespace=questions", "delete", "pods", "--all")
		must.Succeed(t, err)
	})
	n.kubectl(t, "--namespace=questions", "wait", "pod/throttled", "--for=condition=Ready",
		"--timeout="+must.Patience.String())
	return n.recordCPUStat(t)
}

func (n realNode) testPlugin(t *testing.T) {
	must.Succeed(t, cluster.InstallPlugin(t.Context(), t.TempDir()))
	for command, want := range map[string]string{
		"usage --sort-by memory-limit-percent": `NEAREST\nkilled .*\(OOM\).*\nfull .* 9\d% +0  cache\n`,
		"usage workloads --sort-by cpu-unused": `UNUSED\nwasteful +Pod `,
		"usage containers --sort-by throttled": `RESTARTS\nthrottled +app (?s:.*)\nkilled .*\(OOM\)`,
		"usage sizing --min-observed=20s":      `FREED\nwasteful +app .* 300m .* \d\dm\* +2\d\dm .* 32Mi\* +480Mi\n`,
		// It holds 50 MiB and a little, to which 15% is added.
		"usage sizing undersized --min-observed=20s": ` 16Mi +- +5[01]Mi +(58|59|60)Mi\* +-4[234]Mi\n`,
		"usage sizing killed --min-observed=0s":      ` 40Mi +40Mi .* 46Mi\* +-6Mi +\(OOM-killed; raise `,
		"usage sizing throttled --min-observed=20s":  ` 100m +100m .* 100m\* +0m .*\(throttled\)`,
	} {
		var output string
		must.Eventually(t, func(context.Context) error {
			output = n.kubectl(t, strings.Fields(command+" -n questions")...)
			if !regexp.MustCompile(want).MatchString(output) {
				return fmt.Errorf("kubectl %s does not match %s:\n%s", command, want, output)
			}
			return nil
		})
		t.Logf("kubectl %s\n%s", command, output)
	}
}

// volumePath is the path of the PersistentVolume in questions.yaml. It exists only in the test's mount namespace.
const volumePath = "/run/questions-volume"

// mountVolume makes a filesystem of 16 MiB, with a file of 12 MiB.
func mountVolume(t *testing.T) {
	must.Succeed(t, os.Mkdir(volumePath, 0o755))
	must.Succeed(t, syscall.Mount("tmpfs", volumePath, "tmpfs", 0, "size=16m,nr_inodes=50"))
	must.Succeed(t, os.WriteFile(filepath.Join(volumePath, "file"), make([]byte, 12*mebibyte), 0o600))
}

func (n realNode) testVolumes(t *testing.T) {
	must.Succeed(t, cluster.InstallPlugin(t.Context(), t.TempDir()))
	// The node's own files are on a filesystem that others write to as well, so only its size can be compared.
	for _, c := range []struct{ name, path, dfColumns string }{
		{name: "data", path: volumePath, dfColumns: "size,used,avail,itotal,iused,pcent"},
		{name: "nodefs", path: "/var/lib/kubelet", dfColumns: "size"},
	} {
		df := exec.CommandContext(t.Context(), "df", "--block-size=1", "--output="+c.dfColumns, c.path)
		_, values, _ := strings.Cut(string(must.Get(df.Output())), "\n")
		want := strings.Join(strings.Fields(values), " ") + " "
		must.Eventually(t, func(context.Context) error {
			var table struct {
				Items []struct {
					SizeBytes, UsedBytes, AvailableBytes, Inodes, InodesUsed int64
					UsedPercent                                              float64
				}
			}
			output := n.kubectl(t, "usage", "volumes", c.name, "--namespace=questions", "--output=json")
			must.Succeed(t, json.Unmarshal([]byte(output), &table))
			v := table.Items[0]
			got := fmt.Sprintf("%d %d %d %d %d %.0f%% ",
				v.SizeBytes, v.UsedBytes, v.AvailableBytes, v.Inodes, v.InodesUsed, v.UsedPercent)
			if !strings.HasPrefix(got, want) {
				return fmt.Errorf("%s has %s, and df has %s", c.name, got, want)
			}
			return nil
		})
	}
	t.Logf("kubectl usage volumes\n%s", n.kubectl(t, "usage", "volumes", "--all-namespaces"))
}
