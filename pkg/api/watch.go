package api

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/metricsserver/metrics-server/internal/common/panics"
	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// watchable is a resource that can be watched. It is a separate type because discovery lists the verb watch for every
// storage that has a Watch method.
type watchable struct{ *resource }

func (r *resource) storage() rest.Storage {
	if r.log != nil {
		return watchable{r}
	}
	return r
}

func (w watchable) Watch(ctx context.Context, options *internalversion.ListOptions) (watch.Interface, error) {
	if err := w.provider.Synced(); err != nil {
		return nil, err
	}
	query, err := usage.NewQuery(ctx, request.NamespaceValue(ctx), options.LabelSelector, options.FieldSelector)
	if err != nil {
		return nil, err
	}
	objects := usage.WatchObjects{Of: presenter(ctx), Blank: w.New}
	if !usage.SendsInitialItems(options) {
		return w.log.Watch(ctx, query, options, objects, usage.InitialItems{})
	}
	// Even a watch of one pod goes through all pods to find its first items.
	reserved, err := w.gate.reserve(ctx, listReserve)
	if err != nil {
		return nil, err
	}
	return w.log.Watch(ctx, query, options, objects, usage.InitialItems{
		Found: func(items []*usage.Item) {
			size := 0
			for _, item := range items {
				size += streamedSize(item)
			}
			reserved.keepOnly(size)
		},
		Sent: reserved.release,
	})
}

// EnableWatch allows watches, and returns the loop that sends them their events. It must be called before Install, and
// before the inventory runs.
func (a *API) EnableWatch(
	inv *inventory.Inventory, newLog func(source usage.Source, onPanic func()) usage.WatchLog,
) (loop func(context.Context)) {
	for _, r := range []*resource{a.nodes, a.pods} {
		r.log = newLog(r.source, a.metrics.panics.Inc)
		r.source = r.log.Select
	}
	inv.OnNode(func(name string) { a.nodes.log.Touch("", name) })
	inv.OnPod(a.pods.log.Touch)
	a.Add(Extra{NodeChanged: a.touchNode})
	return a.feedWatches
}

// touchNode makes the watch logs look at a node and its pods again.
func (a *API) touchNode(name string) {
	a.nodes.log.Touch("", name)
	a.pods.log.TouchNode(name)
}

func (a *API) feedWatches(ctx context.Context) {
	var logs sync.WaitGroup
	defer logs.Wait()
	logs.Go(func() { a.nodes.log.Run(ctx) })
	logs.Go(func() { a.pods.log.Run(ctx) })
	// The values of a failing node can expire between two scrapes, and nothing else would tell the watches.
	wait.UntilWithContext(ctx, func(context.Context) {
		err := panics.Contain("looking for failing nodes", a.touchFailingNodes)
		if err != nil {
			a.metrics.panics.Inc()
		}
	}, 2*time.Second)
}

func (a *API) touchFailingNodes() {
	for node := range a.provider.Nodes(usage.Query{}) {
		if node.ScrapeFailure != reason.None {
			a.touchNode(node.Name)
		}
	}
}
