package api

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/usage"
)

// sink takes the items of a list, in order.
type sink interface{ Append(*usage.Item) }

// listing is what a list holds beside its items.
type listing struct {
	meta    metav1.ListMeta
	count   int
	missing missingNodes
	ages    ages
}

func (r *resource) List(ctx context.Context, options *internalversion.ListOptions) (runtime.Object, error) {
	var list *usage.List
	meta, err := r.list(ctx, request.NamespaceValue(ctx), options, func() sink {
		list = &usage.List{OfNodes: r.ofNodes}
		return list
	})
	if err != nil {
		return nil, err
	}
	list.ListMeta = meta
	return list, nil
}

// list fills a sink from newSink. If it has to wait for a turn, it begins again with another.
func (r *resource) list(ctx context.Context, namespace string, options *internalversion.ListOptions, newSink func() sink) (metav1.ListMeta, error) {
	if err := r.synced(); err != nil {
		return metav1.ListMeta{}, err
	}
	p := page{query: usage.NewQuery(namespace, options.LabelSelector, options.FieldSelector), limit: options.Limit}
	if err := r.position(&p, options); err != nil {
		return metav1.ListMeta{}, err
	}
	found := r.collect(p, newSink(), func() bool { return r.large.tryEnter(ctx) })
	if found == nil {
		if err := r.large.enter(ctx); err != nil {
			return metav1.ListMeta{}, err
		}
		found = r.collect(p, newSink(), func() bool { return true })
	}
	found.missing.warn(ctx, found.count)
	r.freshness.observe(&found.ages)
	return found.meta, nil
}

// collect finds a page. It returns nil if that turns out large and may not be.
func (r *resource) collect(p page, items sink, mayBeLarge func() bool) *listing {
	found := &listing{meta: metav1.ListMeta{ResourceVersion: usage.FormatVersion(p.version)}, ages: r.freshness.begin()}
	last := p.query.After
	for item, absence := range r.source(p.query) {
		switch {
		case absence.Reason != reason.None:
			// Pod lists carry no warning: the HPA would log it at every sync.
			if r.ofNodes && absence.Reason != reason.OutsideSelector {
				found.missing.add(item.Name, absence.Reason)
			}
		case p.limit > 0 && int64(found.count) == p.limit:
			found.meta.Continue = encodeToken(last, p.version)
			return found
		case found.count == largeList && !mayBeLarge():
			return nil
		default:
			items.Append(item)
			found.ages.add(item)
			found.count++
		}
		last = item.Position
	}
	return found
}
