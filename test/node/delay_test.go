//go:build realnode

package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metrics "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/metricsserver/metrics-server/test/harness/cluster"
	"github.com/metricsserver/metrics-server/test/harness/cluster/binaries"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

const (
	steppingDeployments = 30
	// A pod steps from idle to its limit of 20m. The HPA then wants a second replica once it
	// sees a third of that, and the fourth once it sees over 90%.
	targetUsage  = "6m"
	fullReplicas = 4
	// longestPeriod is a multiple of every resolution and sync period that is tried.
	longestPeriod = 15 * time.Second
)

// intervals are the three settings that lie between a change in load and the HPA.
type intervals struct {
	name                                 string
	resolution, housekeeping, syncPeriod time.Duration
}

// stepping is a Deployment of one pod, whose load runs only between SIGCONT and SIGSTOP.
type stepping struct {
	name string
	pid  int
}

// TestHPADelay prints a measurement. It fails only if it cannot take it.
func TestHPADelay(t *testing.T) {
	delayTarget.only(t)
	binary, err := cluster.BuildServer(t.Context(), t.TempDir())
	must.Succeed(t, err)
	// The HPA's controller runs apart, so that it can be started with each sync period.
	n := startControlPlane(t, "--controllers=*,-horizontalpodautoscaling")
	n.startContainerd(t)
	kubelet := n.startKubelet(t)
	deployments := n.startStepping(t)
	kubelet.Kill()

	table := fmt.Sprintf("Seconds from a step in load; the median and range of %d Deployments.\n", len(deployments)) +
		"| Resolution | Housekeeping | Sync period | First new replica | All new replicas |\n" +
		"|---|---|---|---:|---:|\n"
	const s = time.Second
	for _, set := range []intervals{
		{"defaults", 15 * s, 10 * s, 15 * s},
		{"resolution", 5 * s, 10 * s, 15 * s},
		{"housekeeping", 15 * s, 5 * s, 15 * s},
		{"sync period", 15 * s, 10 * s, 5 * s},
		{"both on the node", 5 * s, 5 * s, 15 * s},
		{"all three", 5 * s, 5 * s, 5 * s},
	} {
		t.Run(set.name, func(t *testing.T) {
			n.startWith(t, binary, set)
			n.awaitIdle(t)
			row := fmt.Sprintf("| %s | %s | %s | %s |\n", set.resolution, set.housekeeping, set.syncPeriod,
				n.stepAll(t, deployments))
			load, _ := os.ReadFile("/proc/loadavg") // Only a help to readers.
			t.Logf("%sThe load average is %.4s", row, load)
			table += row
		})
	}
	t.Log(table)
}

func (n realNode) startStepping(t *testing.T) (all []stepping) {
	var objects []string
	for i := range steppingDeployments {
		all = append(all, stepping{name: fmt.Sprint("stepping-", i)})
		objects = append(objects, strings.ReplaceAll(n.expand(t, "stepping.yaml"), "NAME", all[i].name))
	}
	must.Succeed(t, n.Apply(t.Context(), strings.Join(objects, "---\n")))
	for i := range all {
		must.Eventually(t, func(context.Context) (err error) {
			all[i].pid, err = findProcess(all[i].name)
			return err
		})
		must.Succeed(t, syscall.Kill(all[i].pid, syscall.SIGSTOP))
	}
	n.kubectl(t, "wait", "pods", "--selector=stepping", "--for=condition=Ready", "--timeout="+must.Patience.String())
	// No new replica is made, so that the node's load is the same in every round.
	n.kubectl(t, "create", "quota", "stepping", "--hard=pods=0")
	return all
}

// findProcess goes by the last argument. This /proc has only the test's own processes.
func findProcess(lastArgument string) (int, error) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline") // The pattern is valid.
	for _, file := range files {
		if line, _ := os.ReadFile(file); bytes.HasSuffix(line, []byte("\x00"+lastArgument+"\x00")) {
			return strconv.Atoi(filepath.Base(filepath.Dir(file)))
		}
	}
	return 0, fmt.Errorf("%s does not run", lastArgument)
}

// startWith runs the kubelet, the server and the HPA's controller until the test ends.
func (n realNode) startWith(t *testing.T, binary string, set intervals) {
	n.kubectl(t, "delete", "horizontalpodautoscalers", "--all")
	n.kubectl(t, "scale", "deployments", "--all", "--replicas=1")

	command := n.kubeletCommand(t, nodeAddress)
	t.Cleanup(n.launch(t, append(command, "--housekeeping-interval="+set.housekeeping.String())...).Kill)

	server, err := n.StartServer(t.Context(), cluster.ServerOptions{Binary: binary, Flags: []string{
		"--kubelet-preferred-address-types=InternalIP", "--metric-resolution=" + set.resolution.String(),
	}})
	must.Succeed(t, err)
	t.Cleanup(server.Kill)
	must.Succeed(t, n.Register(t.Context(), server, cluster.MetricsV1beta1, cluster.MetricsV1))

	t.Cleanup(n.launch(t, n.Binaries[binaries.ControllerManager], "--kubeconfig="+n.Kubeconfig, "--leader-elect=false",
		"--secure-port=0", "--controllers=horizontalpodautoscaling",
		"--horizontal-pod-autoscaler-sync-period="+set.syncPeriod.String()).Kill)
}

// awaitIdle waits for a window in which each pod was idle. By then a new server is back on its usual schedule.
func (n realNode) awaitIdle(t *testing.T) {
	began := time.Now()
	must.Eventually(t, func(ctx context.Context) error {
		list, err := get[metrics.PodMetricsList](ctx, n,
			"/apis/metrics.k8s.io/v1beta1/namespaces/default/pods?labelSelector=stepping")
		if err != nil {
			return err
		}
		idle := slices.DeleteFunc(list.Items, func(pod metrics.PodMetrics) bool {
			return pod.Containers[0].Usage.Cpu().MilliValue() > 2 || pod.Timestamp.Time.Before(began.Add(5*time.Second))
		})
		if len(idle) != steppingDeployments {
			return fmt.Errorf("%d pods are idle", len(idle))
		}
		return nil
	})
}

// stepAll returns the measured cells of a row.
func (n realNode) stepAll(t *testing.T, all []stepping) string {
	first, full, errs := make([]float64, len(all)), make([]float64, len(all)), make([]error, len(all))
	// An HPA's syncs follow its creation. So the steps are spread evenly between the
	// scrapes, and in another order, between the syncs.
	slot, order := longestPeriod/time.Duration(len(all)), rand.New(rand.NewPCG(1, 2)).Perm(len(all))
	var running sync.WaitGroup
	for i, d := range all {
		running.Go(func() {
			step, sinceSync := longestPeriod+slot*time.Duration(i), slot*time.Duration(order[i])+slot/2
			time.Sleep(step - sinceSync)
			errs[i] = n.autoscale(t.Context(), d.name)
			if errs[i] == nil {
				time.Sleep(sinceSync)
				first[i], full[i], errs[i] = n.timeStep(t.Context(), d)
			}
		})
	}
	running.Wait()
	must.Succeed(t, errors.Join(errs...))
	return spread(first) + " | " + spread(full)
}

func (n realNode) autoscale(ctx context.Context, name string) error {
	target := autoscalingv2.MetricTarget{
		Type: autoscalingv2.AverageValueMetricType, AverageValue: new(resource.MustParse(targetUsage)),
	}
	_, err := n.Client.AutoscalingV2().HorizontalPodAutoscalers(metav1.NamespaceDefault).Create(ctx,
		&autoscalingv2.HorizontalPodAutoscaler{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
				ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{
					APIVersion: "apps/v1", Kind: "Deployment", Name: name,
				},
				MaxReplicas: fullReplicas,
				Metrics: []autoscalingv2.MetricSpec{{
					Type:     autoscalingv2.ResourceMetricSourceType,
					Resource: &autoscalingv2.ResourceMetricSource{Name: corev1.ResourceCPU, Target: target},
				}},
			},
		}, metav1.CreateOptions{})
	return err
}

// timeStep returns the seconds until the Deployment is to have more than one replica, and fullReplicas.
func (n realNode) timeStep(ctx context.Context, d stepping) (first, full float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, must.Patience)
	defer cancel()
	changes, err := n.Client.AppsV1().Deployments(metav1.NamespaceDefault).Watch(ctx,
		metav1.SingleObject(metav1.ObjectMeta{Name: d.name}))
	if err != nil {
		return 0, 0, err
	}
	defer changes.Stop()
	step := time.Now()
	if err := syscall.Kill(d.pid, syscall.SIGCONT); err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, syscall.Kill(d.pid, syscall.SIGSTOP)) }()
	for change := range changes.ResultChan() {
		deployment, ok := change.Object.(*appsv1.Deployment)
		if !ok || *deployment.Spec.Replicas == 1 {
			continue
		}
		if first == 0 {
			first = time.Since(step).Seconds()
		}
		if *deployment.Spec.Replicas == fullReplicas {
			return first, time.Since(step).Seconds(), nil
		}
	}
	return 0, 0, fmt.Errorf("%s did not reach %d replicas in %s", d.name, fullReplicas, time.Since(step))
}
