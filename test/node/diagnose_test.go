//go:build realnode

package node

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/metricsserver/metrics-server/test/harness/cluster"
	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/install"
)

func mentions(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is missing from:\n%s", part, text)
		}
	}
	return nil
}

// doctor returns a function that waits for a diagnosis.
func (n realNode) doctor(t *testing.T) func(healthy bool, parts ...string) {
	binary, err := cluster.BuildServer(t.Context(), t.TempDir())
	must.Succeed(t, err)
	return func(healthy bool, parts ...string) {
		t.Helper()
		var output []byte
		must.Eventually(t, func(context.Context) (err error) {
			if output, err = exec.CommandContext(t.Context(), binary, "doctor",
				"--kubeconfig="+n.Kubeconfig).Output(); (err == nil) != healthy {
				return fmt.Errorf("the doctor ended with %s:\n%s", fmt.Sprint(err), output)
			}
			return mentions(string(output), parts...)
		})
		t.Logf("\n%s", output)
	}
}

// testDiagnosis makes a new user's mistakes, one after the other.
func (n realNode) testDiagnosis(t *testing.T) {
	doctorSays := n.doctor(t)
	n.uninstall(t)
	_, err := n.Deploy(t.Context(), "IMAGE="+serverImage, "ARGS=--kubelet-port=1 --kubelet-use-node-status-port=false")
	must.Succeed(t,
		mentions(fmt.Sprint(err), "1 of 1 node [kubelet_unreachable]: real", "its port is open"))
	doctorSays(false, "Ready: 1 of 1 pod", "1 of 1 node [kubelet_unreachable]: real",
		"(real: connecting to "+nodeAddress+":1:", "has the permissions that it needs")

	n.uninstall(t)
	values := "{image: {reference: " + serverImage + "}, resources: {requests: {memory: 16Mi}, limits: {memory: 48Mi}}}"
	n.helm(t, values, "install", "metrics-server", install.Chart, "--values=-", "--set=args={--metric-resolution=soon}")
	doctorSays(false, "block the deletion of namespaces", "exited with 1", "remove --metric-resolution")
	must.Eventually(t, func(context.Context) error {
		return mentions(n.kubectl(t, "--namespace=kube-system", "describe", "pods"), "Message:", "invalid flags")
	})

	n.helm(t, values, "upgrade", "metrics-server", install.Chart, "--values=-")
	must.Succeed(t, mentions(n.helm(t, "", "test", "metrics-server", "--logs"), "Metrics for 1 of 1 node"))

	// A real kubelet remembers the permission for five minutes, so values are still served.
	n.kubectl(t, "delete", "clusterrolebinding", "system:metrics-server-kubelet")
	doctorSays(false, "Metrics for 1 of 1 node", "every kubelet refuses the server")

	n.kubectl(t, "delete", "clusterrolebinding", "system:metrics-server")
	doctorSays(false, "lacks permissions: list/watch nodes, list/watch pods", "rollback metrics-server 2")
	n.uninstall(t)
}
