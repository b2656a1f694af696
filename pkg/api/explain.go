package api

import (
	"context"
	"strings"

	"github.com/emicklei/go-restful/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/metrics/pkg/apis/metrics"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/gaps"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// warn adds the Warning headers that say which objects have no metrics, and which values are old.
func (r *resource) warn(ctx context.Context, missing *gaps.Count, served ...*usage.Item) {
	// AddWarning drops an empty text.
	switch {
	case r.ofNodes:
		warning.AddWarning(ctx, "", missing.NodeWarning())
	case isController(ctx):
		return
	default:
		warning.AddWarning(ctx, "", missing.PodWarning())
	}
	warning.AddWarning(ctx, "", gaps.OldValuesWarning(served...))
}

type kubectlKey struct{}

// noteKubectl tells the REST storage that a person is likely to read the answer.
func noteKubectl(asked *restful.Request, response *restful.Response, chain *restful.FilterChain) {
	if raw := asked.Request; strings.HasPrefix(raw.UserAgent(), "kubectl") {
		asked.Request = raw.WithContext(context.WithValue(raw.Context(), kubectlKey{}, true))
	}
	chain.ProcessFilter(asked, response)
}

// isController reports whether the client is a controller, such as the HPA, which would log a warning at every sync.
// The names of controllers and service accounts begin with "system:". People use those with kubectl too, so kubectl
// never counts as a controller.
func isController(ctx context.Context) bool {
	client, known := request.UserFrom(ctx)
	return known && strings.HasPrefix(client.GetName(), "system:") && ctx.Value(kubectlKey{}) == nil
}

// explainNoWatch refuses a watch as the library would, but also names the flag that allows it.
func explainNoWatch(formats runtime.NegotiatedSerializer) restful.FilterFunction {
	return func(asked *restful.Request, response *restful.Response, chain *restful.FilterChain) {
		info, known := request.RequestInfoFrom(asked.Request.Context())
		if !known || info.Verb != "watch" || info.APIGroup != metrics.GroupName {
			chain.ProcessFilter(asked, response)
			return
		}
		refusal := apierrors.NewMethodNotSupported(metrics.Resource(reason.Printable(info.Resource, maxName)),
			info.Verb)
		refusal.ErrStatus.Message += "; start metrics-server with --enable-watch to allow it"
		responsewriters.ErrorNegotiated(refusal, formats, schema.GroupVersion{Version: "v1"},
			response.ResponseWriter, asked.Request)
	}
}
