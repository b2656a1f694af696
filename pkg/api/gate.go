package api

import (
	"context"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// largeList is the number of items above which a list must pass the gate.
	largeList = 5000

	largeListsAtOnce = 2
	largeListsQueued = 32
	largeListWait    = 20 * time.Second
	retryAfter       = 2
)

// gate keeps large lists from taking the memory and CPU that small ones need. A
// turn lasts until its context ends, since a list holds its memory until the
// response is written.
type gate struct{ running, waiting chan struct{} }

func newGate() *gate {
	return &gate{running: make(chan struct{}, largeListsAtOnce), waiting: make(chan struct{}, largeListsQueued)}
}

// tryEnter takes a turn if one is free.
func (g *gate) tryEnter(ctx context.Context) bool {
	select {
	case g.running <- struct{}{}:
		g.hold(ctx)
		return true
	default:
		return false
	}
}

// enter waits for a turn.
func (g *gate) enter(ctx context.Context) error {
	select {
	case g.waiting <- struct{}{}:
		defer func() { <-g.waiting }()
	default:
		return overloaded()
	}
	patience, cancel := context.WithTimeout(ctx, largeListWait)
	defer cancel()
	select {
	case g.running <- struct{}{}:
		g.hold(ctx)
		return nil
	case <-patience.Done():
		return overloaded()
	}
}

// hold keeps a turn until ctx ends. The response must end by then too, or a client
// that stops reading would pin the list in memory with its turn given up.
func (g *gate) hold(ctx context.Context) {
	context.AfterFunc(ctx, func() { <-g.running })
	deadline, limited := ctx.Deadline()
	if w, ok := ctx.Value(responseKey{}).(http.ResponseWriter); ok && limited && ctx.Err() == nil {
		// It fails only on a connection that is already gone.
		_ = http.NewResponseController(w).SetWriteDeadline(deadline)
	}
}

type responseKey struct{}

// exposeResponse lets the gate reach the response, which REST storage is not given.
func exposeResponse(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		next.ServeHTTP(w, request.WithContext(context.WithValue(request.Context(), responseKey{}, w)))
	})
}

func overloaded() error {
	return apierrors.NewTooManyRequests("too many large lists at once; try again, or use a limit or a selector", retryAfter)
}
