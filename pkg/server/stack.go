package server

import (
	"net/http"
	"runtime"

	"k8s.io/apiserver/pkg/authentication/authenticator"
)

// A request runs on two new goroutines, whose stacks the library's filters make
// double several times. Each doubling walks every frame, so it is far cheaper to
// grow them once, at the start.

// growStack makes the calling goroutine's stack at least 16 KiB.
//
//go:noinline
func growStack() {
	var frame [9 << 10]byte
	runtime.KeepAlive(&frame)
}

func withGrownStack(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		growStack()
		next.ServeHTTP(w, request)
	})
}

// stackGrower is our first chance on the goroutine that the timeout filter starts.
type stackGrower struct{ authenticator.Request }

func (s stackGrower) AuthenticateRequest(request *http.Request) (*authenticator.Response, bool, error) {
	growStack()
	return s.Request.AuthenticateRequest(request)
}
