package server

import (
	"context"
	"net/http"
)

// shedConnections closes each connection after its next response once stopping has ended.
// kube-apiserver would otherwise keep its connection through the whole shutdown delay,
// and a request at the very end of that would be refused.
func shedConnections(stopping context.Context, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if stopping.Err() != nil {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, request)
	})
}
