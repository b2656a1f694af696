//go:build realnode

package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	metrics "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/metricsserver/metrics-server/test/harness/must"
)

const queryInterval = 20 * time.Millisecond

var errIncomplete = errors.New("incomplete")

// isIncomplete tells an answer that lacks values from a request that failed.
func isIncomplete(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return !slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return !isIncomplete(err) })
	}
	// kube-apiserver says "page not found" of an API that is not registered.
	return errors.Is(err, errIncomplete) ||
		apierrors.IsNotFound(err) && !strings.Contains(err.Error(), "page not found")
}

// querySteadyPods asks what an autoscaler would, and checks that no pod or container is missing.
func (n realNode) querySteadyPods(ctx context.Context) error {
	list, err := get[metrics.PodMetricsList](ctx, n,
		"/apis/metrics.k8s.io/v1beta1/namespaces/default/pods?labelSelector=steady")
	if err != nil {
		return err
	}
	var got []string
	for _, pod := range list.Items {
		for _, container := range pod.Containers {
			got = append(got, pod.Name+"/"+container.Name)
		}
	}
	slices.Sort(got)
	want := []string{
		"holding/app", "partly-completed/app", "spinning/app", "static-" + nodeName + "/app",
		"with-sidecar/app", "with-sidecar/sidecar",
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("%w: served %v, want %v", errIncomplete, got, want)
	}
	return nil
}

// queryEverything asks for the node too.
func (n realNode) queryEverything(ctx context.Context) error {
	_, nodeErr := get[metrics.NodeMetrics](ctx, n, "/apis/metrics.k8s.io/v1beta1/nodes/"+nodeName)
	return errors.Join(nodeErr, n.querySteadyPods(ctx))
}

// awaitAnswers waits for a run of whole answers, since kube-proxy takes a moment to follow a change.
func (n realNode) awaitAnswers(t *testing.T) {
	t.Helper()
	must.Eventually(t, func(context.Context) error {
		for range 20 {
			if err := n.queryEverything(t.Context()); err != nil {
				return err
			}
		}
		return nil
	})
}

// awaitEveryReplica waits until each replica gives whole answers. At a first install no other replica serves, so a
// replica turns ready while some values still need a second sample. awaitAnswers cannot see that, because
// kube-apiserver sends all requests to one replica until it connects again.
func (n realNode) awaitEveryReplica(t *testing.T) {
	t.Helper()
	for _, address := range n.replicaAddresses(t) {
		n.askingReplica(t, address).awaitAnswers(t)
	}
}

func (n realNode) replicaAddresses(t *testing.T) []string {
	t.Helper()
	return strings.Fields(n.kubectl(t, "--namespace=kube-system", "get", "pods", "--output=jsonpath={..status.podIP}"))
}

// askingReplica returns a copy of n whose queries go straight to the replica at an address.
func (n realNode) askingReplica(t *testing.T, address string) realNode {
	t.Helper()
	config := rest.CopyConfig(n.Config)
	config.Host = "https://" + address + ":10250"
	config.CAData, config.CAFile = nil, ""
	config.Insecure = true
	client, err := discovery.NewDiscoveryClientForConfig(config)
	must.Succeed(t, err)
	n.queries = client.RESTClient()
	return n
}

// poll is one round of queries.
type poll struct {
	at  time.Time
	err error
}

type polls []poll

// poll makes a change under a steady stream of queries.
func (n realNode) poll(t *testing.T, change func()) (all polls) {
	var stream sync.WaitGroup
	done := make(chan struct{})
	stop := sync.OnceFunc(func() {
		close(done)
		stream.Wait()
	})
	defer stop()
	stream.Go(func() {
		for tick := time.Tick(queryInterval); ; {
			all = append(all, poll{time.Now(), n.queryEverything(t.Context())})
			select {
			case <-done:
				return
			case <-tick:
			}
		}
	})
	change()
	stop()
	return all
}

// allow counts the polls, and fails the test for any without a whole answer that is not excused.
func (all polls) allow(t *testing.T, excused func(poll) bool) {
	t.Helper()
	lacking := slices.DeleteFunc(slices.Clone(all), func(p poll) bool { return p.err == nil })
	failed := slices.DeleteFunc(slices.Clone(lacking), excused)
	t.Logf("%d polls: %d whole, %d excused, %d failed", len(all), len(all)-len(lacking),
		len(lacking)-len(failed), len(failed))
	if len(lacking) > 0 {
		t.Logf("the first that was not whole: %s\nthe last: %s", lacking[0], lacking[len(lacking)-1])
	}
	if len(failed) > 0 {
		t.Errorf("the first failure: %s\nthe last: %s", failed[0], failed[len(failed)-1])
	}
}

func (p poll) String() string { return fmt.Sprintf("%s: %.400s", p.at.Format(time.StampMilli), p.err) }

// withoutGap makes a change, during which every query must get a whole answer.
func (n realNode) withoutGap(t *testing.T, change func()) {
	t.Helper()
	n.awaitAnswers(t)
	n.poll(t, func() {
		change()
		n.awaitRollout(t)
	}).allow(t, func(poll) bool { return false })
}

// firstInstall excuses the queries before the first whole answer, unless they fail on the certificate.
func (n realNode) firstInstall(t *testing.T, change func()) {
	t.Helper()
	n.uninstall(t)
	all := n.poll(t, func() {
		change()
		n.awaitAnswers(t)
		n.checkSafe(t)
	})
	first := all[max(0, slices.IndexFunc(all, func(p poll) bool { return p.err == nil }))]
	all.allow(t, func(p poll) bool { return p.at.Before(first.at) && !strings.Contains(p.err.Error(), "x509") })
}
