package api

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	auditapi "k8s.io/apiserver/pkg/apis/audit"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/endpoints/handlers/negotiation"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	endpointmetrics "k8s.io/apiserver/pkg/endpoints/metrics"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/metrics/pkg/apis/metrics"

	"github.com/metricsserver/metrics-server/internal/cork"
	"github.com/metricsserver/metrics-server/internal/usage"
	"github.com/metricsserver/metrics-server/internal/wire"
)

// directLists answers plain lists in place of the library's router and list
// handler. It stands behind all the filters, so a request that reaches it has been
// authenticated, audited and authorized. Whatever is unusual or malformed is left
// to the library.
type directLists struct {
	api     *API
	library http.Handler
	codecs  runtime.NegotiatedSerializer
	bodies  wire.Bodies
}

// plainList is a request that directLists can answer.
type plainList struct {
	info     *request.RequestInfo
	resource *resource
	version  schema.GroupVersion
	options  internalversion.ListOptions
	format   wire.Format
	gzip     bool
}

func (d *directLists) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var l plainList
	if !d.route(r, &l) || !d.negotiate(r, &l) || !l.readOptions(r.URL.RawQuery) {
		d.library.ServeHTTP(w, r)
		return
	}
	const deprecated, removedRelease = false, ""
	endpointmetrics.InstrumentHandlerFunc("LIST", l.version.Group, l.version.Version, l.info.Resource, "",
		endpointmetrics.CleanScope(l.info), endpointmetrics.APIServerComponent, deprecated, removedRelease,
		func(w http.ResponseWriter, r *http.Request) { d.answer(w, r, &l) })(w, r)
}

// route goes by the same facts as the authorizer did.
func (d *directLists) route(r *http.Request, l *plainList) bool {
	info, known := request.RequestInfoFrom(r.Context())
	if !known || r.Method != http.MethodGet || info.Verb != "list" || info.APIGroup != metrics.GroupName || len(info.Parts) != 1 {
		return false
	}
	l.info, l.version = info, schema.GroupVersion{Group: info.APIGroup, Version: info.APIVersion}
	switch {
	case info.Resource == "pods":
		l.resource = d.api.pods
	case info.Resource == "nodes" && info.Namespace == "":
		l.resource = d.api.nodes
	default:
		return false
	}
	auditsResponse := audit.AuditContextFrom(r.Context()).GetEventLevel().GreaterOrEqual(auditapi.LevelRequestResponse)
	return !auditsResponse && !strings.Contains(info.Path, "//") && d.api.scheme.IsVersionRegistered(l.version) &&
		l.version.Version != runtime.APIVersionInternal
}

func (d *directLists) negotiate(r *http.Request, l *plainList) bool {
	// Parameters ask for Tables and the like, and the router knows no half wildcard.
	if accept := r.Header.Get("Accept"); strings.Contains(accept, ";") || strings.Contains(accept, "application/*") {
		return false
	}
	wanted, chosen, err := negotiation.NegotiateOutputMediaType(r, d.codecs, negotiation.DefaultEndpointRestrictions)
	switch {
	case err != nil, chosen.Serializer != wanted.Accepted.Serializer:
		return false
	case chosen.MediaType == runtime.ContentTypeProtobuf:
		l.format = wire.Protobuf
	case chosen.MediaType != runtime.ContentTypeJSON:
		return false
	}
	l.gzip = responsewriters.ContentEncodingSupported(r, features.APIResponseCompression) == "gzip"
	// Uncompressed, all pods take less memory as a usage.List than as a wire.Body.
	return l.gzip || l.info.Namespace != ""
}

func (l *plainList) readOptions(query string) bool {
	var err error
	if selector, only := onlySelector(query); only {
		l.options.LabelSelector, err = labels.Parse(selector)
		return err == nil
	}
	parameters, err := url.ParseQuery(query)
	for name, values := range parameters {
		if err != nil {
			break
		}
		switch name {
		case "labelSelector":
			l.options.LabelSelector, err = labels.Parse(values[0])
		case "limit":
			l.options.Limit, err = strconv.ParseInt(values[0], 10, 64)
		case "continue":
			l.options.Continue = values[0]
		case "resourceVersion", "timeout":
			// Any version gets the latest values, and a filter has applied the timeout.
		default:
			return false
		}
	}
	return err == nil
}

func (d *directLists) answer(w http.ResponseWriter, r *http.Request, l *plainList) {
	body, meta, err := listInto(r.Context(), l.resource, l.info.Namespace, &l.options, func() *wire.Body { return d.bodies.New(l.format, l.gzip) })
	if err != nil {
		responsewriters.ErrorNegotiated(err, d.codecs, l.version, w, r)
		return
	}
	// A client that is gone needs no answer.
	send := func() { _ = body.Send(w, l.version.WithKind(usage.ListKind(l.resource.ofNodes)), &meta) }
	if body.IsSmall(cork.MaxResponse) {
		cork.Hold(r.Context(), send)
	} else {
		send()
	}
}
