//go:build realnode

package node

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/metricsserver/metrics-server/test/harness/must"
)

// testReplacedPod makes the kubelet report two pods of one name. It holds /metrics/resource to what the simulated
// kubelets write then, and the server to the new pod's values.
func (n realNode) testReplacedPod(t *testing.T) {
	const name, oldMebibytes, newMebibytes = "replaced", 96, 24
	n.deploy(t)
	pods := n.Client.CoreV1().Pods(metav1.NamespaceDefault)
	create := func(mebibytes int, gracePeriod int64) {
		// As process 1, the shell ignores SIGTERM, and so runs on for its grace period.
		script := fmt.Sprintf("dd if=/dev/zero bs=%dM count=1 | sleep 1d", mebibytes)
		_, err := pods.Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: corev1.PodSpec{
				TerminationGracePeriodSeconds: &gracePeriod,
				Containers: []corev1.Container{
					{Name: "app", Image: busyboxImage, Args: []string{"sh", "-c", script}},
				},
			},
		}, metav1.CreateOptions{})
		must.Succeed(t, err)
	}
	awaitMemory := func(want float64) {
		must.Eventually(t, func(context.Context) error {
			rows, err := n.topContainers(t)
			if err != nil {
				return err
			}
			got := rows[name+"/app"].mebibytes
			if want == newMebibytes && got > 2*newMebibytes {
				t.Fatalf("the new pod has the old one's %.0f MiB", got)
			}
			return near("the pod's MiB", got, want, 0.1)
		})
	}
	create(oldMebibytes, 45)
	defer n.kubectl(t, "delete", "pod", name, "--ignore-not-found")
	awaitMemory(oldMebibytes)

	// The kubelet keeps the grace period with which it began to stop the pod.
	n.kubectl(t, "delete", "pod", name, "--wait=false")
	must.Eventually(t, func(context.Context) error {
		if events := n.kubectl(t, "events", "--for=pod/"+name); !strings.Contains(events, "Killing") {
			return fmt.Errorf("the kubelet has not begun to stop the pod:\n%s", events)
		}
		return nil
	})
	n.kubectl(t, "delete", "pod", name, "--force", "--grace-period=0")
	create(newMebibytes, 1)

	must.Eventually(t, func(ctx context.Context) error {
		response, err := n.Client.CoreV1().RESTClient().Get().
			RequestURI("/api/v1/nodes/" + nodeName + "/proxy" + resourcePath).DoRaw(ctx)
		count := func(family string) int {
			return strings.Count(string(response), family+`{container="app",namespace="default",pod="`+name+`"}`)
		}
		if counters := count("container_cpu_usage_seconds_total"); err != nil || counters != 2 {
			return fmt.Errorf("/metrics/resource has %d counters for the name: %w", counters, err)
		}
		workingSets, starts := count("container_memory_working_set_bytes"), count("container_start_time_seconds")
		if workingSets != 2 || starts != 1 {
			t.Errorf("beside two counters, there are %d working sets and %d start times", workingSets, starts)
		}
		return nil
	})
	awaitMemory(newMebibytes)
}
