package api

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
	"github.com/metricsserver/metrics-server/internal/usage"
)

// sink takes the items of a list, in order.
type sink interface{ Append(*usage.Item) }

type nowhere struct{}

func (nowhere) Append(*usage.Item) {}

// listing is what a list holds beside its items.
type listing struct {
	meta    metav1.ListMeta
	count   int
	missing missingNodes
	// times holds the timestamps of the items.
	times []sample.Time
}

func (r *resource) List(ctx context.Context, options *internalversion.ListOptions) (runtime.Object, error) {
	list, meta, err := listInto(ctx, r, request.NamespaceValue(ctx), options, func() *usage.List { return &usage.List{OfNodes: r.ofNodes} })
	if err != nil {
		return nil, err
	}
	list.ListMeta = meta
	return list, nil
}

// listInto fills a new sink. If it has to wait for a turn, it begins again with another.
func listInto[S sink](ctx context.Context, r *resource, namespace string, options *internalversion.ListOptions, newSink func() S) (none S, _ metav1.ListMeta, _ error) {
	if err := r.synced(); err != nil {
		return none, metav1.ListMeta{}, err
	}
	p := page{query: usage.NewQuery(namespace, options.LabelSelector, options.FieldSelector), limit: options.Limit}
	if err := r.position(&p, options); err != nil {
		return none, metav1.ListMeta{}, err
	}
	// Under overload, a list that would have to wait encodes nothing first.
	if r.large.hasRoom() || r.collect(p, nowhere{}, func() bool { return false }) != nil {
		items := newSink()
		if found := r.collect(p, items, func() bool { return r.large.tryEnter(ctx) }); found != nil {
			return items, r.conclude(ctx, found), nil
		}
	}
	if err := r.large.enter(ctx); err != nil {
		return none, metav1.ListMeta{}, err
	}
	items := newSink()
	return items, r.conclude(ctx, r.collect(p, items, func() bool { return true })), nil
}

func (r *resource) conclude(ctx context.Context, found *listing) metav1.ListMeta {
	found.missing.warn(ctx, found.count)
	r.freshness.observe(found.times...)
	return found.meta
}

// collect finds a page. It returns nil if that turns out large and may not be.
func (r *resource) collect(p page, items sink, mayBeLarge func() bool) *listing {
	found := &listing{meta: metav1.ListMeta{ResourceVersion: usage.FormatVersion(p.version)}}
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
			found.times = append(found.times, item.Time)
			found.count++
		}
		last = item.Position
	}
	return found
}
