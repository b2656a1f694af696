package api

import (
	"context"
	"fmt"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/metrics/pkg/apis/metrics"

	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/usage"
	"github.com/metricsserver/metrics-server/internal/watchlog"
)

// maxName is the longest name that Kubernetes allows.
const maxName = 253

// resource is the REST storage of nodes or of pods.
type resource struct {
	ofNodes bool
	// source is the provider's Nodes or Pods. With watches on, log stands in between, to add resource versions.
	source  usage.Source
	synced  func() error
	large   *gate
	metrics *ownMetrics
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

// Get implements rest.Getter.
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
		r.metrics.observeFreshness(item)
		return item.Object(), nil
	}
	return nil, apierrors.NewNotFound(r.groupResource(), reason.Printable(name, maxName))
}
