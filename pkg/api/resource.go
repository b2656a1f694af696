package api

import (
	"context"
	"fmt"
	"path"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/metrics/pkg/apis/metrics"

	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/mono"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/safetext"
	"github.com/metricsserver/metrics-server/internal/usage"
	"github.com/metricsserver/metrics-server/internal/watchlog"
)

// maxName is the longest name that Kubernetes allows.
const maxName = 253

// resource is the REST storage of nodes or of pods.
type resource struct {
	ofNodes   bool
	source    usage.Source
	synced    func() error
	large     *gate
	freshness prometheus.Observer
	// log is nil unless watches are on.
	log *watchlog.Log
}

var _ interface {
	rest.Storage
	rest.Scoper
	rest.SingularNameProvider
	rest.Getter
	rest.Lister
} = (*resource)(nil)

func (r *resource) Destroy()              {}
func (r *resource) NamespaceScoped() bool { return !r.ofNodes }

func (r *resource) New() runtime.Object {
	if r.ofNodes {
		return &metrics.NodeMetrics{}
	}
	return &metrics.PodMetrics{}
}

func (r *resource) NewList() runtime.Object { return (&usage.List{OfNodes: r.ofNodes}).Object() }

// GetSingularName is not "node" or "pod", which kubectl would find ambiguous.
func (r *resource) GetSingularName() string { return "" }

func (r *resource) noun() string {
	if r.ofNodes {
		return "node"
	}
	return "pod"
}

func (r *resource) groupResource() schema.GroupResource { return metrics.Resource(r.noun() + "s") }

func (r *resource) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	if err := r.synced(); err != nil {
		return nil, err
	}
	query := usage.Query{PodQuery: inventory.PodQuery{Namespace: request.NamespaceValue(ctx), Name: name}}
	for item, absence := range r.source(query) {
		if absence.Reason != reason.None {
			what := fmt.Sprintf("metrics for %s %q", r.noun(), path.Join(item.Namespace, item.Name))
			return nil, absence.NotFound(r.groupResource(), item.Name, what)
		}
		r.freshness.Observe(mono.Now().Sub(item.Updated).Seconds())
		return item.Object(), nil
	}
	return nil, apierrors.NewNotFound(r.groupResource(), safetext.Line(name, maxName))
}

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
		if err := r.large.enter(ctx); err != nil {
			return nil, err
		}
		list, missing = r.collect(p, func() bool { return true })
	}
	missing.warn(ctx, len(list.Items))
	now := mono.Now()
	for _, item := range list.Items {
		r.freshness.Observe(now.Sub(item.Updated).Seconds())
	}
	return list, nil
}

// collect returns a page, or no list if it turns out large and may not be.
func (r *resource) collect(p page, mayBeLarge func() bool) (*usage.List, missingNodes) {
	list := &usage.List{OfNodes: r.ofNodes}
	list.ResourceVersion = usage.FormatVersion(p.version)
	var missing missingNodes
	last := p.query.After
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
