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
	// id marks our probes, since a Service that ignores readiness routes them to us.
	id       string
	cameBack atomic.Bool
}

func newPeerProbe(client rest.Interface) *peerProbe {
	return &peerProbe{client: client, id: rand.Text()}
}

// answerer is who answers for the API.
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

// mayBeAnother assumes another replica where nothing is known, since a warm-up cannot be taken back.
func (a answerer) mayBeAnother() bool { return a == anotherReplica || a == unknown }

// ask is not safe for concurrent use.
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
