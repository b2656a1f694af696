package api

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	openapinamer "k8s.io/apiserver/pkg/endpoints/openapi"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/metrics/pkg/apis/custom_metrics"
	"k8s.io/metrics/pkg/apis/metrics"
	"k8s.io/metrics/pkg/apis/metrics/install"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
	"github.com/metricsserver/metrics-server/internal/mainpath/wire"
	"github.com/metricsserver/metrics-server/internal/operation/openapi"
)

// newScheme knows the group's types in each version, and the fields that select them.
func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	install.Install(scheme)
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	for _, version := range scheme.PrioritizedVersionsForGroup(metrics.GroupName) {
		utilruntime.Must(scheme.AddFieldLabelConversionFunc(version.WithKind("NodeMetrics"),
			acceptFields(usage.NameField, usage.NamespaceField)))
		utilruntime.Must(scheme.AddFieldLabelConversionFunc(version.WithKind("PodMetrics"),
			acceptFields(usage.NameField, usage.NamespaceField, usage.NodeField)))
	}
	return scheme
}

func acceptFields(fields ...string) runtime.FieldLabelConversionFunc {
	return func(field, value string) (string, string, error) {
		if !slices.Contains(fields, field) && field != reason.ReportField {
			return "", "", fmt.Errorf("field label not supported: %q; only %s can be selected on",
				reason.Printable(field, 100), strings.Join(fields, ", "))
		}
		return field, value, nil
	}
}

// GenericConfig returns the configuration of a generic API server, with this API's codecs, compression and OpenAPI
// documents. extraTypes has the types of the other API groups that may be installed.
func GenericConfig(version string, extraTypes *runtime.Scheme) *genericapiserver.Config {
	scheme := newScheme()
	config := genericapiserver.NewConfig(serializer.NewCodecFactory(scheme))
	const title = "Kubernetes metrics-server"
	namer := openapinamer.NewDefinitionNamer(scheme, extraTypes)
	v2 := genericapiserver.DefaultOpenAPIConfig(openapi.GetOpenAPIDefinitions, namer)
	v3 := genericapiserver.DefaultOpenAPIV3Config(openapi.GetOpenAPIDefinitions, namer)
	v2.Info.Title, v2.Info.Version, v3.Info.Title, v3.Info.Version = title, version, title, version
	// The routes of custom metrics are wildcards, for which a schema would say nothing useful.
	const customMetricsPath = "/apis/" + custom_metrics.GroupName
	v2.IgnorePrefixes = append(v2.IgnorePrefixes, customMetricsPath)
	v3.IgnorePrefixes = append(v3.IgnorePrefixes, customMetricsPath)
	config.OpenAPIConfig, config.OpenAPIV3Config = v2, v3
	config.BuildHandlerChainFunc = func(handler http.Handler, config *genericapiserver.Config) http.Handler {
		return genericapiserver.DefaultBuildHandlerChain(wire.CompressLists(handler), config)
	}
	return config
}
