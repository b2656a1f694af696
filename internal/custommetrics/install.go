// Package custommetrics serves the rest of the Summary as custom.metrics.k8s.io.
//
// catalog.go names the metrics, provider.go finds their objects, and install.go
// mounts the handlers of sigs.k8s.io/custom-metrics-apiserver on our server.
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
	"k8s.io/apiserver/pkg/endpoints"
	"k8s.io/apiserver/pkg/endpoints/discovery"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/metrics/pkg/apis/custom_metrics"
	"k8s.io/metrics/pkg/apis/custom_metrics/install"
	"k8s.io/metrics/pkg/apis/custom_metrics/v1beta1"
	"k8s.io/metrics/pkg/apis/custom_metrics/v1beta2"
	"sigs.k8s.io/custom-metrics-apiserver/pkg/apiserver/installer"
	"sigs.k8s.io/custom-metrics-apiserver/pkg/provider"
	registry "sigs.k8s.io/custom-metrics-apiserver/pkg/registry/custom_metrics"
)

// PathPrefix begins every route of this group.
const PathPrefix = "/apis/" + custom_metrics.GroupName

// Install adds the group to a server. The library's own Install would build a
// second server, and leave the group out of aggregated discovery.
func (p *Provider) Install(server *genericapiserver.GenericAPIServer) error {
	scheme := runtime.NewScheme()
	install.Install(scheme)
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	if err := installer.RegisterConversions(scheme); err != nil {
		return err
	}
	container := server.Handler.GoRestfulContainer
	group := metav1.APIGroup{Name: custom_metrics.GroupName}
	for _, version := range []schema.GroupVersion{v1beta2.SchemeGroupVersion, v1beta1.SchemeGroupVersion} {
		routes := installer.MetricsAPIGroupVersion{
			DynamicStorage: registry.NewREST(p),
			ResourceLister: provider.NewCustomMetricResourceLister(p),
			Handlers:       &installer.CMHandlers{},
			APIGroupVersion: &endpoints.APIGroupVersion{
				Root: genericapiserver.APIGroupPrefix, GroupVersion: version,
				ParameterCodec: runtime.NewParameterCodec(scheme), Serializer: serializer.NewCodecFactory(scheme),
				Creater: scheme, Convertor: scheme, Typer: scheme, UnsafeConvertor: runtime.UnsafeObjectConvertor(scheme),
				Namer: meta.NewAccessor(),
			},
		}
		if err := routes.InstallREST(container); err != nil {
			return fmt.Errorf("installing %s: %w", version, err)
		}
		server.AggregatedDiscoveryGroupManager.AddGroupVersion(version.Group, p.discovery(version))
		group.Versions = append(group.Versions, metav1.GroupVersionForDiscovery{GroupVersion: version.String(), Version: version.Version})
	}
	group.PreferredVersion = group.Versions[0]
	server.DiscoveryGroupManager.AddGroup(group)
	container.Add(discovery.NewAPIGroupHandler(server.Serializer, group).WebService())
	return nil
}

// discovery lists each metric as a subresource of what it describes. The parent
// has no kind, so that kubectl does not take it for pods or nodes.
func (p *Provider) discovery(version schema.GroupVersion) apidiscoveryv2.APIVersionDiscovery {
	document := apidiscoveryv2.APIVersionDiscovery{Version: version.Version, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent}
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
				ResponseKind: &metav1.GroupVersionKind{Group: version.Group, Version: version.Version, Kind: "MetricValueList"},
			})
		}
		document.Resources = append(document.Resources, parent)
	}
	return document
}
