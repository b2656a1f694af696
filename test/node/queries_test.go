//go:build realnode

package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	metrics "k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

const queryInterval = 20 * time.Millisecond

// querySteadyPods asks what an autoscaler would, and checks that no pod or container is missing.
func (n realNode) querySteadyPods(ctx context.Context) error {
	list, err := get[metrics.PodMetricsList](ctx, n, "/apis/metrics.k8s.io/v1beta1/namespaces/default/pods?labelSelector=steady")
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
	want := []string{"holding/app", "partly-completed/app", "spinning/app", "static-" + nodeName + "/app", "with-sidecar/app", "with-sidecar/sidecar"}
	if !slices.Equal(got, want) {
		return fmt.Errorf("served %v, want %v", got, want)
	}
	return nil
}

// queryEverything asks for the node too.
func (n realNode) queryEverything(ctx context.Context) error {
	_, nodeErr := get[metrics.NodeMetrics](ctx, n, "/apis/metrics.k8s.io/v1beta1/nodes/"+nodeName)
	return errors.Join(nodeErr, n.querySteadyPods(ctx))
}

// withoutGap makes a change under a steady stream of queries, all of which must get whole answers.
func (n realNode) withoutGap(t *testing.T, change func()) {
	t.Helper()
	// kube-proxy takes a moment to follow a fresh installation, so wait for a run of answers.
	eventually(t, func() error {
		for range 20 {
			if err := n.queryEverything(t.Context()); err != nil {
				return err
			}
		}
		return nil
	})

	var (
		stream   sync.WaitGroup
		rounds   int
		failures []error
	)
	done := make(chan struct{})
	stream.Go(func() {
		for tick := time.Tick(queryInterval); ; rounds++ {
			if err := n.queryEverything(t.Context()); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", time.Now().Format(time.StampMilli), err))
			}
			select {
			case <-done:
				return
			case <-tick:
			}
		}
	})
	defer func() {
		close(done)
		stream.Wait()
		t.Logf("%d rounds of queries, %d failed", rounds, len(failures))
		if len(failures) > 0 {
			t.Errorf("the first failure: %v\nthe last: %v", failures[0], failures[len(failures)-1])
		}
	}()
	change()
	n.awaitRollout(t)
}
