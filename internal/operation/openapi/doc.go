// Package openapi holds the generated schemas of the types that the server
// serves; k8s.io/metrics ships none. `make generate` writes them again.
package openapi

//go:generate go tool openapi-gen --output-dir . --output-file zz_generated.openapi.go --output-pkg github.com/metricsserver/metrics-server/internal/operation/openapi --go-header-file /dev/null --report-filename /dev/null k8s.io/metrics/pkg/apis/metrics/v1 k8s.io/metrics/pkg/apis/metrics/v1beta1 k8s.io/metrics/pkg/apis/external_metrics/v1beta1 k8s.io/apimachinery/pkg/apis/meta/v1 k8s.io/apimachinery/pkg/api/resource k8s.io/apimachinery/pkg/runtime k8s.io/apimachinery/pkg/version
