package api

import (
	"net/http"
	"net/url"
	"strings"

	"k8s.io/apiserver/pkg/endpoints/request"
)

// selectorOnlyResolver gives the library's results. For a query that holds only a
// label selector, as an HPA's does, it spares the decoding of all list options,
// from which the library would learn nothing.
type selectorOnlyResolver struct{ library request.RequestInfoResolver }

func (r selectorOnlyResolver) NewRequestInfo(original *http.Request) (*request.RequestInfo, error) {
	if selector, only := onlySelector(original.URL.RawQuery); only {
		info, err := r.library.NewRequestInfo(&http.Request{Method: original.Method, URL: &url.URL{Path: original.URL.Path}})
		if err == nil && info.Verb == "list" {
			info.LabelSelector = selector
			return info, nil
		}
	}
	return r.library.NewRequestInfo(original)
}

func onlySelector(query string) (selector string, only bool) {
	escaped, found := strings.CutPrefix(query, "labelSelector=")
	if !found || strings.ContainsAny(escaped, "&;") {
		return "", false
	}
	selector, err := url.QueryUnescape(escaped)
	return selector, err == nil
}
