package api

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/registry/rest"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/metrics/pkg/apis/metrics"

	"github.com/metricsserver/metrics-server/internal/connections"
	"github.com/metricsserver/metrics-server/internal/custommetrics"
	"github.com/metricsserver/metrics-server/internal/extras/sizing"
	"github.com/metricsserver/metrics-server/internal/extras/volumes"
	"github.com/metricsserver/metrics-server/internal/gaps"
	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/report"
	"github.com/metricsserver/metrics-server/internal/sample"
	"github.com/metricsserver/metrics-server/internal/throttling"
	"github.com/metricsserver/metrics-server/internal/usage"
	"github.com/metricsserver/metrics-server/internal/wire"
	"github.com/metricsserver/metrics-server/pkg/storage"
)

// Config holds the API's settings and collaborators.
type Config struct {
	Inventory  *inventory.Inventory
	Store      *storage.Store
	Registerer prometheus.Registerer
	// Resolution is the usual time between two scrapes of a node.
	Resolution time.Duration
	// Throttling is nil unless that is measured.
	Throttling *throttling.Store

	EphemeralStorage, CustomMetrics, ExternalMetrics, Watch bool
	// Version and Status, if set, go into reports.
	Version string
	Status  func() reason.Status
}

// HasVolumes reports whether any extra reads the full Summary, which has them.
func (c *Config) HasVolumes() bool { return c.EphemeralStorage || c.CustomMetrics || c.ExternalMetrics }

// provider is all that metrics.k8s.io knows of usage. *usage.Join implements it.
type provider interface {
	// Synced fails while an answer would lack objects without saying so.
	Synced() error
	// Nodes and Pods are each a usage.Source.
	Nodes(usage.Query) iter.Seq2[*usage.Item, usage.Absence]
	Pods(usage.Query) iter.Seq2[*usage.Item, usage.Absence]
	// Explain says why Pods did not yield a pod, if that exists.
	Explain(context.Context, inventory.Position) usage.Absence
}

// API is the metrics API, ready to be installed on a server.
type API struct {
	// Census counts what all lists together lack.
	Census *gaps.Census

	provider    provider
	metrics     *ownMetrics
	nodes, pods *resource
	sizing      *sizing.Store
	// external is nil unless external metrics are on.
	external *custommetrics.Provider
	// otherGroups installs those that are on, of custom and external metrics.
	otherGroups []func(*genericapiserver.GenericAPIServer) error
}

// New returns the API for an inventory, which must not be running yet.
func New(config Config) (*API, error) {
	join := &usage.Join{
		Inventory: config.Inventory, EphemeralStorage: config.EphemeralStorage,
		Stored: func(node inventory.Name) usage.NodeValues {
			if values := config.Store.NodeByHandle(node); values != nil {
				return values
			}
			return nil
		},
	}
	a, err := newAPI(join, config.Registerer)
	if err != nil {
		return nil, err
	}
	a.nodes.version, a.pods.version, a.nodes.status = config.Version, config.Version, config.Status
	if config.Watch {
		a.enableWatch(config.Inventory)
	}
	a.addReports(config, join)
	if config.CustomMetrics {
		a.otherGroups = append(a.otherGroups, custommetrics.NewProvider(join, config.Throttling).InstallCustom)
	}
	if config.ExternalMetrics {
		a.external = custommetrics.NewProvider(join, nil)
		config.Inventory.OnNode(a.external.NodeChanged)
		a.otherGroups = append(a.otherGroups, a.external.InstallExternal)
	}
	return a, nil
}

// addReports adds the reports that have items, as far as their extras are on.
func (a *API) addReports(config Config, join *usage.Join) {
	a.sizing = sizing.NewStore(join, config.Resolution)
	a.nodes.describers = describers{report.Absences: describeAbsence}
	a.pods.describers = describers{report.Absences: describeAbsence, report.Sizing: a.sizing.Describe}
	if config.Throttling != nil {
		a.pods.describers[report.Throttling] = func(item *usage.Item, _ usage.Absence) (report.Item, bool) {
			return config.Throttling.Describe(config.Inventory.Pod(item.Position))
		}
	}
	if config.HasVolumes() {
		reporter := volumes.Reporter{Join: join}
		a.nodes.describers[report.Volumes] = reporter.DescribeNode
		a.pods.describers[report.Volumes] = reporter.DescribePod
	}
}

func newAPI(p provider, registerer prometheus.Registerer) (*API, error) {
	census := gaps.NewCensus(p.Nodes, p.Pods)
	own, err := registerMetrics(registerer, census)
	shared := newGate()
	return &API{
		Census: census, provider: p, metrics: own,
		nodes: &resource{ofNodes: true, source: p.Nodes, provider: p, gate: shared, metrics: own},
		pods:  &resource{source: p.Pods, provider: p, gate: shared, metrics: own},
	}, err
}

// NodeChanged says that a node's stored values may have changed. It does not block.
func (a *API) NodeChanged(name string) {
	if a.external != nil {
		a.external.NodeChanged(name)
	}
	a.touchNode(name)
	a.sizing.Observe(name, sample.Now())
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
	server.Handler.GoRestfulContainer.Filter(a.limitCustomLists(group.NegotiatedSerializer))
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
