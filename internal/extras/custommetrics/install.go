// Package custommetrics serves custom.metrics.k8s.io and external.metrics.k8s.io. The custom metrics are the stats of
// the full Summary, such as RSS and network traffic. The external metrics are those of nodes, for an HPA that scales on
// a node pool.
//
// A subject is a node, a pod, or a PersistentVolumeClaim as one pod sees it. A metric is a function that reads one
// value of a subject. A reading is that value, or the reason why there is none.
//
// The HPA adds up an external metric over the selected nodes. The members are the nodes that this sum must include. A
// node is joining while it is Ready and has not yet given its first value.
//
// The routes and handlers come from sigs.k8s.io/custom-metrics-apiserver.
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

// NewScheme returns a scheme with the types of both API groups.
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

// installGroup adds an API group to the server. The first version is the preferred one. The library's own Install is
// not used, because it would build a second server and leave the group out of aggregated discovery.
func installGroup(server *genericapiserver.GenericAPIServer, routes installer.MetricsAPIGroupVersion,
	resources func(schema.GroupVersion) []apidiscoveryv2.APIResourceDiscovery, versions ...schema.GroupVersion,
) error {
	scheme := NewScheme()
	container := server.Handler.GoRestfulContainer
	group := metav1.APIGroup{Name: versions[0].Group}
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

// externalDiscovery gives each metric only the verb get, as the library does. Tools that list every resource then skip
// these metrics.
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

// customDiscovery lists each metric as a subresource, such as pods/memory_rss_bytes. The parent resource has no kind,
// so that kubectl does not mistake it for the real pods or nodes.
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
