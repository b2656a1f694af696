package api

import (
	"context"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"

	"github.com/metricsserver/metrics-server/internal/mainpath/gaps"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

// BenchmarkAllPods leaves out encoding. Neighbours in a list are on different nodes, as in a real cluster.
func BenchmarkAllPods(b *testing.B) {
	const nodes, podsPerNode = 5000, 30
	f := newFixture(b, extras{})
	for n := range nodes {
		node, samples := fmt.Sprint("node-", n), []sample.Sample{using(nil, "", 500)}
		f.addNode(node, nil)
		for p := range podsPerNode {
			pod := podOn(node, fmt.Sprint("ns-", p, "-", n%17), fmt.Sprint("pod-", n*(2*p+7919)%100_003), "app", "side")
			f.inventory.SetPod(pod)
			samples = append(samples, using(pod, "app", 10), using(pod, "side", 5))
		}
		f.report(node, samples...)
	}
	b.Run("list", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			ctx, endRequest := context.WithCancel(b.Context())
			list := must.Get(f.pods.List(ctx, &internalversion.ListOptions{})).(*usage.List)
			endRequest()
			if len(list.Items) != nodes*podsPerNode {
				b.Fatalf("got %d pods", len(list.Items))
			}
		}
	})
	b.Run("count", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			gaps.Of(f.pods.source(usage.Query{}))
		}
	})
}
