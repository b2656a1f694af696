package readiness

import (
	"context"
	"crypto/rand"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

const (
	probeHeader  = "X-Metrics-Server-Probe"
	probeTimeout = 6 * time.Second
)

// peerProbe finds out whether another replica serves the API, by asking
// kube-apiserver for the group's discovery, which any user may do.
type peerProbe struct {
	client rest.Interface
	// id marks our own probes. A Service that ignores readiness can send them back to us, which sets cameBack.
	id       string
	cameBack atomic.Bool
}

func newPeerProbe(client rest.Interface) *peerProbe {
	return &peerProbe{client: client, id: rand.Text()}
}

// answerer is the result of a probe: who answered the request.
type answerer uint8

const (
	// unknown: kube-apiserver gave no answer.
	unknown answerer = iota
	anotherReplica
	thisReplica
	// nobody: the APIService is unavailable.
	nobody
	unregistered
)

// mayBeAnother is also true if the result is unknown. It is safer to wait, because a warm-up cannot be resumed.
func (a answerer) mayBeAnother() bool { return a == anotherReplica || a == unknown }

// ask sends one probe. It is not safe for concurrent use.
func (p *peerProbe) ask(ctx context.Context) answerer {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	p.cameBack.Store(false)
	var status int
	p.client.Get().AbsPath("/apis", v1beta1.SchemeGroupVersion.String()).
		SetHeader(probeHeader, p.id).MaxRetries(0).Do(ctx).StatusCode(&status)
	switch {
	case p.cameBack.Load():
		return thisReplica
	case status == http.StatusOK:
		return anotherReplica
	case status == http.StatusServiceUnavailable:
		return nobody
	case status == 0, status == http.StatusTooManyRequests:
		return unknown
	}
	return unregistered
}

// recognize notes our own probes among the requests that we serve.
func (p *peerProbe) recognize(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get(probeHeader) == p.id {
			p.cameBack.Store(true)
		}
		next.ServeHTTP(w, request)
	})
}
