//go:build realnode

package node

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/metricsserver/metrics-server/test/harness/must"
)

const (
	mebibyte = 1 << 20
	// anyServer selects the pods of the manifests and of the chart.
	anyServer = "pod-template-hash"
)

// near checks that got is within a share of want.
func near(what string, got, want, share float64) error {
	if math.Abs(got-want) > want*share {
		return fmt.Errorf("%s is %.1f, want %.1f within %.0f%%", what, got, want, share*100)
	}
	return nil
}

func (n realNode) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	output, err := n.Kubectl(t.Context(), args...)
	must.Succeed(t, err)
	return output.Stdout
}

func (n realNode) helm(t *testing.T, values string, args ...string) string {
	t.Helper()
	output, err := n.Helm(t.Context(), values, args...)
	must.Succeed(t, err)
	return output
}

func (n realNode) shell(t *testing.T, dir, script string) string {
	t.Helper()
	output, err := n.Shell(t.Context(), dir, script)
	must.Succeed(t, err)
	return output
}

func (n realNode) deploy(t *testing.T, variables ...string) {
	t.Helper()
	_, err := n.Deploy(t.Context(), append(variables, "IMAGE="+serverImage, "TIMEOUT="+must.Patience.String())...)
	must.Succeed(t, err)
}

// uninstall removes the server, without waiting out its pods' shutdown delay.
func (n realNode) uninstall(t *testing.T) {
	t.Helper()
	must.Succeed(t, n.Uninstall(t.Context()))
	n.kubectl(t, "--namespace=kube-system", "delete", "replicasets,pods", "--all", "--force", "--grace-period=0")
}

// awaitRollout waits until the pods that were replaced are gone too.
func (n realNode) awaitRollout(t *testing.T) {
	t.Helper()
	n.kubectl(t, "--namespace=kube-system", "rollout", "status", "deployment/metrics-server",
		"--timeout="+must.Patience.String())
	must.Eventually(t, func(context.Context) error {
		pods, err := n.Client.CoreV1().Pods(metav1.NamespaceSystem).List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, pod := range pods.Items {
			if pod.DeletionTimestamp != nil {
				return fmt.Errorf("%s is still terminating", pod.Name)
			}
		}
		return nil
	})
}

// get makes a query for metrics, by default with none of the client's usual retries.
func get[T any](ctx context.Context, n realNode, uri string) (T, error) {
	var answer T
	body, err := n.queries.Get().RequestURI(uri).MaxRetries(n.retries).Timeout(10 * time.Second).DoRaw(ctx)
	if err != nil {
		return answer, fmt.Errorf("%s: %w: %s", uri, err, strings.TrimSpace(string(body)))
	}
	return answer, json.Unmarshal(body, &answer)
}

// explainFailure logs the state of the cluster if the test has failed.
func (n realNode) explainFailure(t *testing.T) {
	if !t.Failed() {
		return
	}
	for _, command := range []string{
		"get pods --all-namespaces --output=wide",
		"get events --all-namespaces --field-selector=type=Warning,reason!=MissingClusterDNS",
		"logs --namespace=kube-system --prefix --ignore-errors --tail=40 --selector=" + anyServer,
	} {
		output, err := n.Kubectl(context.Background(), strings.Fields(command)...)
		t.Logf("kubectl %s (error: %v)\n%s", command, err, output.Stdout)
	}
}
