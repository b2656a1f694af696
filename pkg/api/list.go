package api

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/usage"
)

// List implements rest.Lister. The library's handler passes the result to the
// serializer of package wire.
func (r *resource) List(ctx context.Context, options *internalversion.ListOptions) (runtime.Object, error) {
	if err := r.synced(); err != nil {
		return nil, err
	}
	p := page{query: usage.NewQuery(request.NamespaceValue(ctx), options.LabelSelector, options.FieldSelector), limit: options.Limit}
	if err := r.position(&p, options); err != nil {
		return nil, err
	}
	list, missing := r.collect(p, func() bool { return r.large.tryEnter(ctx) })
	if list == nil {
		// Begin again after the wait, so that waiting holds no items.
		if err := r.large.enter(ctx); err != nil {
			return nil, err
		}
		list, missing = r.collect(p, func() bool { return true })
	}
	missing.warn(ctx, len(list.Items))
	r.metrics.observeFreshness(list.Items...)
	return list, nil
}

// collect finds a page. It returns nil if that turns out large and may not be.
func (r *resource) collect(p page, mayBeLarge func() bool) (_ *usage.List, missing missingNodes) {
	list, last := &usage.List{OfNodes: r.ofNodes}, p.query.After
	list.ResourceVersion = usage.FormatVersion(p.version)
	for item, absence := range r.source(p.query) {
		switch {
		case absence.Reason != reason.None:
			// Pod lists carry no warning: the HPA would log it at every sync.
			if r.ofNodes && absence.Reason != reason.OutsideSelector {
				missing.add(item.Name, absence.Reason)
			}
		case p.limit > 0 && int64(len(list.Items)) == p.limit:
			list.Continue = encodeToken(last, p.version)
			return list, missing
		case len(list.Items) == largeList && !mayBeLarge():
			return nil, nil
		default:
			list.Append(item)
		}
		last = item.Position
	}
	return list, missing
}
