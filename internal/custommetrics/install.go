// Package custommetrics serves the rest of the Summary as custom.metrics.k8s.io, and
// nodes' metrics as external.metrics.k8s.io.
//
// A metric is a function that reads one value of a subject: a node, a pod, or a claim as one pod sees it. A reading is
// that value, or the reason why there is none. An external metric describes a group of nodes, and its members are the
// nodes that count. The routes and handlers are those of sigs.k8s.io/custom-metrics-apiserver.
package custommetrics

import (
	"fmt"
	"maps"
	"slices"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/endpoints"
	"k8s.io/apiserver/pkg/endpoints/discovery"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/metrics/pkg/apis/custom_metrics"
	"k8s.io/metrics/pkg/apis/custom_metrics/install"
	"k8s.io/metrics/pkg/apis/custom_metrics/v1beta1"
	"k8s.io/metrics/pkg/apis/custom_metrics/v1beta2"
	externalinstall "k8s.io/metrics/pkg/apis/external_metrics/install"
	externalv1beta1 "k8s.io/metrics/pkg/apis/external_metrics/v1beta1"
	"sigs.k8s.io/custom-metrics-apiserver/pkg/apiserver/installer"
	"sigs.k8s.io/custom-metrics-apiserver/pkg/provider"
	registry "sigs.k8s.io/custom-metrics-apiserver/pkg/registry/custom_metrics"
	externalregistry "sigs.k8s.io/custom-metrics-apiserver/pkg/registry/external_metrics"
)

// PathPrefix begins every route of the custom metrics.
const PathPrefix = "/apis/" + custom_metrics.GroupName

// NewScheme knows both groups.
func NewScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	install.Install(scheme)
	externalinstall.Install(scheme)
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	utilruntime.Must(installer.RegisterConversions(scheme))
	return scheme
}

// InstallCustom adds custom.metrics.k8s.io to a server.
func (p *Provider) InstallCustom(server *genericapiserver.GenericAPIServer) error {
	routes := installer.MetricsAPIGroupVersion{
		DynamicStorage: registry.NewREST(p), ResourceLister: provider.NewCustomMetricResourceLister(p),
		Handlers: &installer.CMHandlers{},
	}
	return installGroup(server, routes, p.customDiscovery, v1beta2.SchemeGroupVersion, v1beta1.SchemeGroupVersion)
}

// InstallExternal adds external.metrics.k8s.io to a server.
func (p *Provider) InstallExternal(server *genericapiserver.GenericAPIServer) error {
	routes := installer.MetricsAPIGroupVersion{
		DynamicStorage: externalregistry.NewREST(p), ResourceLister: provider.NewExternalMetricResourceLister(p),
		Handlers: &installer.EMHandlers{},
	}
	return installGroup(server, routes, p.externalDiscovery, externalv1beta1.SchemeGroupVersion)
}

// installGroup takes the preferred version first. The library's own Install would build a
// second server, and leave the group out of aggregated discovery.
func installGroup(server *genericapiserver.GenericAPIServer, routes installer.MetricsAPIGroupVersion,
	resources func(schema.GroupVersion) []apidiscoveryv2.APIResourceDiscovery, versions ...schema.GroupVersion,
) error {
	scheme, container, group := NewScheme(), server.Handler.GoRestfulContainer, metav1.APIGroup{Name: versions[0].Group}
	for _, version := range versions {
		ofVersion := routes
		ofVersion.APIGroupVersion = &endpoints.APIGroupVersion{
			Root: genericapiserver.APIGroupPrefix, GroupVersion: version,
			ParameterCodec: runtime.NewParameterCodec(scheme), Serializer: serializer.NewCodecFactory(scheme),
			Creater: scheme, Convertor: scheme, Typer: scheme, UnsafeConvertor: runtime.UnsafeObjectConvertor(scheme),
			Namer: meta.NewAccessor(),
		}
		if version.Group == externalv1beta1.GroupName {
			ofVersion.OptionsExternalVersion = &schema.GroupVersion{Version: "v1"}
		}
		if err := ofVersion.InstallREST(container); err != nil {
			return fmt.Errorf("installing %s: %w", version, err)
		}
		server.AggregatedDiscoveryGroupManager.AddGroupVersion(version.Group, apidiscoveryv2.APIVersionDiscovery{
			Version: version.Version, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent,
			Resources: resources(version),
		})
		group.Versions = append(group.Versions,
			metav1.GroupVersionForDiscovery{GroupVersion: version.String(), Version: version.Version})
	}
	group.PreferredVersion = group.Versions[0]
	server.DiscoveryGroupManager.AddGroup(group)
	container.Add(discovery.NewAPIGroupHandler(server.Serializer, group).WebService())
	return nil
}

// externalDiscovery names the verb get, as the library's does: tools that list every resource then leave these out.
func (p *Provider) externalDiscovery(version schema.GroupVersion) (resources []apidiscoveryv2.APIResourceDiscovery) {
	for _, info := range p.ListAllExternalMetrics() {
		resources = append(resources, apidiscoveryv2.APIResourceDiscovery{
			Resource: info.Metric, Scope: apidiscoveryv2.ScopeNamespace, Verbs: []string{"get"},
			ResponseKind: &metav1.GroupVersionKind{
				Group: version.Group, Version: version.Version, Kind: "ExternalMetricValueList",
			},
		})
	}
	return resources
}

// customDiscovery lists each metric as a subresource of what it describes. The parent
// has no kind, so that kubectl does not take it for pods or nodes.
func (p *Provider) customDiscovery(version schema.GroupVersion) (resources []apidiscoveryv2.APIResourceDiscovery) {
	for _, kind := range p.kinds {
		parent := apidiscoveryv2.APIResourceDiscovery{
			Resource: kind.resource, Scope: apidiscoveryv2.ScopeCluster, ResponseKind: &metav1.GroupVersionKind{},
		}
		if kind.namespaced {
			parent.Scope = apidiscoveryv2.ScopeNamespace
		}
		for _, name := range slices.Sorted(maps.Keys(kind.metrics)) {
			parent.Subresources = append(parent.Subresources, apidiscoveryv2.APISubresourceDiscovery{
				Subresource: name, Verbs: []string{"get"},
				ResponseKind: &metav1.GroupVersionKind{
					Group: version.Group, Version: version.Version, Kind: "MetricValueList",
				},
			})
		}
		resources = append(resources, parent)
	}
	return resources
}
