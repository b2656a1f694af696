package api

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/emicklei/go-restful/v3"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/handlers"
	"k8s.io/apiserver/pkg/endpoints/handlers/negotiation"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// conversion is a request for a list as a Table, or as metadata only. The library builds such a response whole in
// memory, while package wire streams a plain list.
type conversion struct {
	negotiation.MediaTypeOptions
	header http.Header
}

type conversionKey struct{}

// conversionOf returns nil for a plain list.
func conversionOf(ctx context.Context) *conversion {
	c, _ := ctx.Value(conversionKey{}).(*conversion)
	return c
}

// noteConversions puts a request's conversion into its context, where the REST storage can read it.
func (r *resource) noteConversions(formats runtime.NegotiatedSerializer) restful.FilterFunction {
	return func(request *restful.Request, response *restful.Response, chain *restful.FilterChain) {
		raw := request.Request
		if accept := raw.Header.Get("Accept"); strings.Contains(accept, ";") {
			options, _ := negotiation.NegotiateMediaTypeOptions(accept, formats.SupportedMediaTypes(),
				&handlers.RequestScope{TableConvertor: r})
			if options.Convert != nil {
				request.Request = raw.WithContext(
					context.WithValue(raw.Context(), conversionKey{}, &conversion{options, raw.Header}))
			}
		}
		chain.ProcessFilter(request, response)
	}
}

// sizeOf estimates the bytes that an item needs until its response is written. An object without metrics needs none,
// but takes as long to find as any other. So it counts as an item of a plain list.
func (p page) sizeOf(item *usage.Item, absence usage.Absence) int {
	switch {
	case p.builtWhole:
		return 512 + 256*len(item.Usages)
	case p.conversion == nil || absence.Reason != reason.None:
		return streamedSize(item)
	}
	return 2304 + 1024*len(item.Usages) + 12*item.Labels.Size()
}

func streamedSize(item *usage.Item) int { return 168 + 40*len(item.Usages) }

// encodedSize estimates an item's JSON.
func encodedSize(item *usage.Item) int { return 200 + 80*len(item.Usages) + item.Labels.Size() }

// reserve is how many bytes a large response reserves at the gate.
func (p page) reserve() int64 {
	if p.conversion != nil {
		return tableReserve
	}
	return listReserve
}

// avoidYAML changes a request for YAML into one for JSON, which is valid YAML and needs a tenth of the memory.
func (c *conversion) avoidYAML() {
	if c != nil && c.Accepted.MediaType == runtime.ContentTypeYAML {
		c.header.Set("Accept", fmt.Sprintf("%s;as=%s;g=%s;v=%s", runtime.ContentTypeJSON, c.Convert.Kind,
			c.Convert.Group, c.Convert.Version))
	}
}
