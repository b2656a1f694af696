package e2e

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/metricsserver/metrics-server/test/harness/cluster"
	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
)

func healthy(ctx context.Context, server *cluster.Server) error {
	_, liveErr := server.Get(ctx, "/livez")
	_, readyErr := server.Get(ctx, "/readyz")
	return errors.Join(liveErr, readyErr)
}

// In a real cluster an unready server has no endpoint, and that blocks every namespace's
// deletion. Here the aggregator reaches it regardless, so the test checks readiness itself.
func TestNamespacesCanBeDeletedWithEveryKubeletDownOrWithNoPods(t *testing.T) {
	t.Parallel()
	e := private(t, setup{controllers: true})
	must.Eventually(t, servesFixture(e.metrics))
	e.Fleet.Node("node-a").SetFault(simkubelet.Down)
	e.Fleet.Node("node-b").SetFault(simkubelet.Down)

	deleteNamespace := func(namespace string) {
		t.Helper()
		must.Succeed(t, healthy(t.Context(), e.server))
		must.Succeed(t, e.Client.CoreV1().Namespaces().Delete(t.Context(), namespace, metav1.DeleteOptions{}))
		must.Eventually(t, func(ctx context.Context) error {
			_, err := e.Client.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{})
			return refused(err, apierrors.IsNotFound)
		})
	}
	deleteWithoutValues := func(namespace string) {
		t.Helper()
		must.Eventually(t, func(ctx context.Context) error {
			nodes, nodesErr := e.metrics.MetricsV1beta1().NodeMetricses().List(ctx, metav1.ListOptions{})
			pods, podsErr := e.metrics.MetricsV1beta1().PodMetricses(metav1.NamespaceAll).
				List(ctx, metav1.ListOptions{})
			if err := errors.Join(nodesErr, podsErr); err != nil {
				return err
			}
			_, err := e.metrics.MetricsV1beta1().NodeMetricses().Get(ctx, "node-a", metav1.GetOptions{})
			return errors.Join(same(0, len(nodes.Items)+len(pods.Items)),
				refused(err, apierrors.IsNotFound, "[kubelet_unreachable]"))
		})
		deleteNamespace(namespace)
	}
	deleteWithoutValues("batch")
	output, _ := e.Kubectl(t.Context(), "top", "pods", "-n", "shop") // It fails, as on any empty list.
	must.Succeed(t, contains(output.Stderr, "Warning: no metrics for 3 of 3 pods [kubelet_unreachable]"))

	replaceServer := func() {
		t.Helper()
		e.server.Kill()
		e.server = e.readyReplica(t)
		must.Succeed(t, e.Register(t.Context(), e.server, cluster.MetricsV1, cluster.MetricsV1beta1))
	}
	// A server that has never had a value becomes ready too, when no other is serving.
	replaceServer()
	deleteWithoutValues("shop")

	// The same holds in a new cluster, whose kubelets work and which has no pods.
	pods := must.Get(e.Client.CoreV1().Pods(metav1.NamespaceAll).List(t.Context(), metav1.ListOptions{}))
	must.Succeed(t, same(0, len(pods.Items)))
	e.Fleet.Node("node-a").SetFault(simkubelet.Healthy)
	e.Fleet.Node("node-b").SetFault(simkubelet.Healthy)
	replaceServer()
	must.Succeed(t, e.createNamespace(t.Context(), "empty"))
	deleteNamespace("empty")
}

// Package readiness tests that this has no time limit. Here the other replica is found through the aggregator.
func TestABrokenReplicaStaysUnreadyWhileAnotherServes(t *testing.T) {
	t.Parallel()
	e := standard(t)
	flag, connect := e.cuttable(t)
	connect(false)
	broken := e.replica(t, cluster.StatsAndMetrics, flag)
	must.Eventually(t, isWithdrawn(broken, "Staying unready"))
	connect(true)
	waitReady(t, broken)
}

func TestAnOutageOfKubeAPIServerIsSurvivedAndNotBlamedOnKubelets(t *testing.T) {
	t.Parallel()
	e := private(t, setup{spareNode: true})
	steady, removed := simplePod("shop", "steady", "any", 0.1), simplePod("shop", "removed", "any", 0.1)
	must.Succeed(t, errors.Join(e.createPod(t.Context(), steady), e.createPod(t.Context(), removed)))
	must.Eventually(t, servesPod(e.metrics, removed))
	must.Eventually(t, servesPod(e.metrics, steady))
	const current = "metrics_server_inventory_age_seconds 0"
	must.Eventually(t, exposes(e.server, current))
	gone, err := e.Client.CoreV1().Pods("shop").Get(t.Context(), "web-1", metav1.GetOptions{})
	must.Succeed(t, err)

	e.StopAPIServer()
	steady = simplePod("shop", "steady", "any", 0.9)
	e.setLoad(steady) // This would bring a removed pod back.
	e.Fleet.Node("node-a").RemovePod(string(gone.UID))
	e.Fleet.Node("node-b").SetFault(simkubelet.ReviewsFail)
	// The administrator's certificate and group need no answer from kube-apiserver.
	direct := clientFor(t, e.server.Config)
	must.Eventually(t, servesPod(direct, steady))
	must.Eventually(t, func(ctx context.Context) error {
		_, goneErr := direct.MetricsV1beta1().PodMetricses("shop").Get(ctx, "web-1", metav1.GetOptions{})
		_, newErr := direct.MetricsV1beta1().PodMetricses("shop").Get(ctx, "new", metav1.GetOptions{})
		_, nodeErr := direct.MetricsV1beta1().NodeMetricses().Get(ctx, "node-b", metav1.GetOptions{})
		return errors.Join(
			refused(goneErr, apierrors.IsNotFound, "[stale_inventory]"),
			refused(newErr, apierrors.IsNotFound, "[stale_inventory]"),
			refused(nodeErr, apierrors.IsNotFound, "[control_plane_unavailable]"),
		)
	})
	if exposes(e.server, current)(t.Context()) == nil {
		t.Error("the inventory's age is still zero")
	}
	e.Fleet.Node("node-b").SetFault(simkubelet.Healthy)
	must.Succeed(t, healthy(t.Context(), e.server))

	suite.starting.Lock()
	err = e.StartAPIServer(t.Context())
	suite.starting.Unlock()
	must.Succeed(t, err)
	added := simplePod("shop", "added", "any", 0.4)
	added.node = "node-c"
	must.Succeed(t, errors.Join(
		e.addNode(t.Context(), simkubelet.NodeSpec{Name: added.node}, "north"),
		e.createPod(t.Context(), added),
		e.deletePod(t.Context(), removed),
	))
	must.Eventually(t, e.kubectlPrints("top pods -n shop -l app=any", "added 400m 64Mi", "steady 900m 64Mi"))
	must.Eventually(t, e.kubectlPrints("top node node-c", "node-c 500m 3% 576Mi 0%"))
}

// A rollout sends requests to a replica the moment that it is ready.
func TestAReadyServerKnowsItsClientsAtOnce(t *testing.T) {
	t.Parallel()
	e := standard(t)
	server := e.replica(t, cluster.StatsAndMetrics)
	must.Succeed(t, wait.PollUntilContextTimeout(t.Context(), 2*time.Millisecond, must.Patience, true,
		func(ctx context.Context) (bool, error) {
			_, err := server.Get(ctx, "/readyz")
			return err == nil, nil
		}))
	must.Succeed(t, listPods(t, vouchingFor(server, e.FrontProxy, "admin", "system:masters"), "shop"))
	must.Succeed(t, listPods(t, server.Config, "shop"))
}

func TestSIGTERMDrainsBeforeExiting(t *testing.T) {
	t.Parallel()
	server := standard(t).readyReplica(t, "--enable-watch", "--shutdown-delay-duration=15s")
	client := clientFor(t, server.Config)
	must.Eventually(t, servesFixture(client))
	// An open watch must not hold the exit up, or spoil its status.
	watcher, err := client.MetricsV1beta1().NodeMetricses().Watch(t.Context(), metav1.ListOptions{})
	must.Succeed(t, err)
	defer watcher.Stop()

	stopped := make(chan error, 1)
	go func() { stopped <- server.Stop(50 * time.Second) }() // Left to the library, a watch would take 60 s.
	must.Eventually(t, func(ctx context.Context) error {
		body, err := server.Get(ctx, "/readyz")
		if err := errors.Join(refused(err, apierrors.IsInternalError), contains(body, "[-]shutdown")); err != nil {
			return fmt.Errorf("/readyz does not announce the shutdown: %w", err)
		}
		return servesFixture(client)(ctx)
	})
	must.Succeed(t, <-stopped)
}
