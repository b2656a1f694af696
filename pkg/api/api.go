package api

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	openapinamer "k8s.io/apiserver/pkg/endpoints/openapi"
	"k8s.io/apiserver/pkg/registry/rest"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/metrics/pkg/apis/metrics"
	"k8s.io/metrics/pkg/apis/metrics/install"

	"github.com/metricsserver/metrics-server/internal/custommetrics"
	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/openapi"
	"github.com/metricsserver/metrics-server/internal/safetext"
	"github.com/metricsserver/metrics-server/internal/usage"
	"github.com/metricsserver/metrics-server/internal/wire"
	"github.com/metricsserver/metrics-server/pkg/storage"
)

// Config holds the API's settings and collaborators.
type Config struct {
	Inventory  *inventory.Inventory
	Store      *storage.Store
	Registerer prometheus.Registerer

	EphemeralStorage, CustomMetrics, Watch bool
}

// API is the metrics API, ready to be installed on a server.
type API struct {
	config      Config
	scheme      *runtime.Scheme
	join        *usage.Join
	nodes, pods *resource
}

// New returns the API for an inventory, which must not be running yet.
func New(config Config) (*API, error) {
	a := &API{config: config, join: &usage.Join{Inventory: config.Inventory, Store: config.Store, EphemeralStorage: config.EphemeralStorage}}
	var err error
	if a.scheme, err = newScheme(); err != nil {
		return nil, err
	}
	freshness, err := registerMetrics(config.Registerer, a.join)
	if err != nil {
		return nil, err
	}
	large := newGate()
	a.nodes = &resource{ofNodes: true, source: a.join.Nodes, synced: a.join.Synced, large: large, freshness: freshness}
	a.pods = &resource{source: a.join.Pods, synced: a.join.Synced, large: large, freshness: freshness}
	if config.Watch {
		a.enableWatch()
	}
	return a, nil
}

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	install.Install(scheme)
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	for _, version := range scheme.PrioritizedVersionsForGroup(metrics.GroupName) {
		for kind, fields := range map[string][]string{
			"NodeMetrics": {usage.NameField, usage.NamespaceField},
			"PodMetrics":  {usage.NameField, usage.NamespaceField, usage.NodeField},
		} {
			if err := scheme.AddFieldLabelConversionFunc(version.WithKind(kind), acceptFields(fields)); err != nil {
				return nil, err
			}
		}
	}
	return scheme, nil
}

func acceptFields(fields []string) runtime.FieldLabelConversionFunc {
	return func(field, value string) (string, string, error) {
		if !slices.Contains(fields, field) {
			return "", "", fmt.Errorf("field label not supported: %q; only %s can be selected on", safetext.Line(field, 100), strings.Join(fields, ", "))
		}
		return field, value, nil
	}
}

// ServerConfig returns a generic server's configuration with this API's codecs
// and OpenAPI documents.
func (a *API) ServerConfig(version string) *genericapiserver.Config {
	config := genericapiserver.NewConfig(serializer.NewCodecFactory(a.scheme))
	const title = "Kubernetes metrics-server"
	namer := openapinamer.NewDefinitionNamer(a.scheme)
	v2 := genericapiserver.DefaultOpenAPIConfig(openapi.GetOpenAPIDefinitions, namer)
	v3 := genericapiserver.DefaultOpenAPIV3Config(openapi.GetOpenAPIDefinitions, namer)
	v2.Info.Title, v2.Info.Version, v3.Info.Title, v3.Info.Version = title, version, title, version
	// The custom metrics' routes are wildcards that no schema describes usefully.
	v2.IgnorePrefixes = append(v2.IgnorePrefixes, custommetrics.PathPrefix)
	v3.IgnorePrefixes = append(v3.IgnorePrefixes, custommetrics.PathPrefix)
	config.OpenAPIConfig, config.OpenAPIV3Config = v2, v3
	config.BuildHandlerChainFunc = func(handler http.Handler, c *genericapiserver.Config) http.Handler {
		direct := &directLists{api: a, library: handler, codecs: c.Serializer}
		return exposeResponse(genericapiserver.DefaultBuildHandlerChain(direct, c))
	}
	config.RequestInfoResolver = selectorOnlyResolver{genericapiserver.NewRequestInfoResolver(config)}
	return config
}

// Install adds the API to a server made from ServerConfig.
func (a *API) Install(server *genericapiserver.GenericAPIServer) error {
	group := genericapiserver.NewDefaultAPIGroupInfo(metrics.GroupName, a.scheme, metav1.ParameterCodec, serializer.NewCodecFactory(a.scheme))
	group.NegotiatedSerializer = wire.Serializer(group.NegotiatedSerializer)
	for _, version := range group.PrioritizedVersions {
		group.VersionedResourcesStorageMap[version.Version] = map[string]rest.Storage{"nodes": a.nodes.storage(), "pods": a.pods.storage()}
	}
	if err := server.InstallAPIGroup(&group); err != nil {
		return fmt.Errorf("installing %s: %w", metrics.GroupName, err)
	}
	if a.config.CustomMetrics {
		return custommetrics.Install(server, a.join)
	}
	return nil
}
