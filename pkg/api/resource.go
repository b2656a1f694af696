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

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/gaps"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// maxName is the longest name that Kubernetes allows.
const maxName = 253

// resource is the REST storage of nodes or of pods.
type resource struct {
	ofNodes bool
	// source is the provider's Nodes or Pods. If watches are on, it goes through log, which adds resource versions.
	source   usage.Source
	provider Provider
	gate     *gate
	metrics  *ownMetrics
	// log is nil unless watches are on.
	log usage.WatchLog
	// reports has the reports that are on. version and status go into them, and status may be nil.
	reports Reports
	version string
	status  func() reason.Status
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

// GetSingularName is empty, because "node" or "pod" would be ambiguous to kubectl.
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
	if err := r.provider.Synced(); err != nil {
		return nil, err
	}
	at := inventory.Position{Namespace: request.NamespaceValue(ctx), Name: name}
	query := usage.Query{PodQuery: inventory.PodQuery{Namespace: at.Namespace, Name: at.Name}}
	for item, absence := range r.source(query) {
		if absence.Reason != reason.None {
			return nil, r.notFound(at, absence)
		}
		r.warn(ctx, &gaps.Count{}, item)
		r.metrics.observeFreshness(item)
		return presenter(ctx)(item), nil
	}
	if r.ofNodes {
		return nil, r.notFound(at, usage.Absence{})
	}
	return nil, r.notFound(at, r.provider.Explain(ctx, at))
}

// notFound gives no reason for an object that does not exist.
func (r *resource) notFound(at inventory.Position, absence usage.Absence) error {
	name := reason.Printable(at.Name, maxName)
	if absence.Reason == reason.None {
		return apierrors.NewNotFound(r.groupResource(), name)
	}
	return absence.NotFound(r.groupResource(), name,
		fmt.Sprintf("metrics for %s %q", r.noun(), path.Join(reason.Printable(at.Namespace, maxName), name)))
}
