package api

import (
	"context"
	"fmt"
	"iter"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/registry/rest"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/metrics/pkg/apis/metrics"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/common/report"
	"github.com/metricsserver/metrics-server/internal/mainpath/gaps"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
	"github.com/metricsserver/metrics-server/internal/mainpath/wire"
	"github.com/metricsserver/metrics-server/internal/operation/connections"
)

// Config has all that the API needs.
type Config struct {
	// Usage is usually a *usage.Join.
	Usage      Provider
	Registerer prometheus.Registerer
	// Version is the server's. It goes into every report.
	Version string
	// Status, if set, gives the warnings that go into the report on the gaps of nodes.
	Status func() reason.Status
}

// Provider gives the usage of nodes and pods.
type Provider interface {
	// Synced fails while an answer could be incomplete.
	Synced() error
	// Nodes and Pods are each a usage.Source.
	Nodes(usage.Query) iter.Seq2[*usage.Item, usage.Absence]
	Pods(usage.Query) iter.Seq2[*usage.Item, usage.Absence]
	// Explain says why Pods did not yield a pod. The zero Absence means that the pod does not exist.
	Explain(context.Context, inventory.Position) usage.Absence
}

// API is the metrics API, ready to be installed on a server.
type API struct {
	// Census counts the nodes and pods that have no metrics, in the whole cluster.
	Census *gaps.Census

	provider    Provider
	metrics     *ownMetrics
	nodes, pods *resource

	// Add fills these.
	otherGroups   []func(*genericapiserver.GenericAPIServer) error
	nodeListeners []func(name string)
}

// New returns the API without any extras.
func New(config Config) (*API, error) {
	census := gaps.NewCensus(config.Usage.Nodes, config.Usage.Pods)
	own, err := registerMetrics(config.Registerer, census)
	if err != nil {
		return nil, err
	}
	sharedGate := newGate()
	nodes := &resource{
		ofNodes:  true,
		source:   config.Usage.Nodes,
		provider: config.Usage,
		gate:     sharedGate,
		metrics:  own,
		reports:  Reports{report.Absences: describeAbsence},
		version:  config.Version,
		status:   config.Status,
	}
	pods := &resource{
		source:   config.Usage.Pods,
		provider: config.Usage,
		gate:     sharedGate,
		metrics:  own,
		reports:  Reports{report.Absences: describeAbsence},
		version:  config.Version,
	}
	return &API{Census: census, provider: config.Usage, metrics: own, nodes: nodes, pods: pods}, nil
}

// Install adds the API to a server made from GenericConfig. The library derives the
// routes and discovery from the interfaces that each resource implements.
func (a *API) Install(server *genericapiserver.GenericAPIServer) error {
	scheme := newScheme()
	group := genericapiserver.NewDefaultAPIGroupInfo(metrics.GroupName, scheme, metav1.ParameterCodec,
		serializer.NewCodecFactory(scheme))
	group.NegotiatedSerializer = wire.Serializer(group.NegotiatedSerializer)
	for _, version := range group.PrioritizedVersions {
		group.VersionedResourcesStorageMap[version.Version] = map[string]rest.Storage{
			"nodes": a.nodes.storage(), "pods": a.pods.storage(),
		}
	}
	if err := server.InstallAPIGroup(&group); err != nil {
		return fmt.Errorf("installing %s: %w", metrics.GroupName, err)
	}
	server.Handler.GoRestfulContainer.Filter(a.pods.noteConversions(group.NegotiatedSerializer))
	server.Handler.GoRestfulContainer.Filter(noteKubectl)
	if len(a.otherGroups) > 0 {
		server.Handler.GoRestfulContainer.Filter(a.limitCustomLists(group.NegotiatedSerializer))
	}
	if a.pods.log == nil {
		server.Handler.GoRestfulContainer.Filter(explainNoWatch(group.NegotiatedSerializer))
	}
	server.Handler.FullHandlerChain = a.metrics.countPanics(connections.DropStalled(server.Handler.FullHandlerChain))
	for _, install := range a.otherGroups {
		if err := install(server); err != nil {
			return err
		}
	}
	return nil
}
