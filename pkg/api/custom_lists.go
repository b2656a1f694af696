package api

import (
	"net/http"

	"github.com/emicklei/go-restful/v3"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/metrics/pkg/apis/custom_metrics"

	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// limitCustomLists makes lists of custom metrics pass the gate, as all other lists do.
func (a *API) limitCustomLists(formats runtime.NegotiatedSerializer) restful.FilterFunction {
	return func(asked *restful.Request, response *restful.Response, chain *restful.FilterChain) {
		err := a.reserveForCustomList(asked.Request)
		if err != nil {
			responsewriters.ErrorNegotiated(err, formats, schema.GroupVersion{Version: "v1"},
				response.ResponseWriter, asked.Request)
			return
		}
		chain.ProcessFilter(asked, response)
	}
}

// reserveForCustomList estimates a list's size from the nodes or pods that it selects. For a list of claims, it counts
// pods.
func (a *API) reserveForCustomList(asked *http.Request) error {
	ctx := asked.Context()
	info, known := request.RequestInfoFrom(ctx)
	if !known || info.APIGroup != custom_metrics.GroupName || info.Name != custom_metrics.AllObjects {
		return nil
	}
	selector, err := labels.Parse(asked.URL.Query().Get("labelSelector"))
	if err != nil {
		return nil //nolint:nilerr // The handler refuses the selector, with the library's message.
	}
	query, err := usage.NewQuery(ctx, info.Namespace, selector, nil)
	if err != nil {
		return err
	}
	described := a.pods
	if info.Namespace == "" {
		described = a.nodes
	}
	_, err = search(ctx, described, page{query: query, builtWhole: true}, func(selected objects) (count int) {
		for range selected {
			count++
		}
		return count
	})
	return err
}
