package api

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// largeList is the number of items above which a list must pass the gate.
	largeList = 5000
	unbounded = -1

	largeListsAtOnce = 2
	largeListsQueued = 32
	largeListWait    = 20 * time.Second
	retryAfter       = 2
)

// gate keeps large lists from taking the memory and CPU that small ones need.
type gate struct {
	// admitted counts those that run or wait.
	admitted, running chan struct{}
}

func newGate() *gate {
	return &gate{admitted: make(chan struct{}, largeListsAtOnce+largeListsQueued), running: make(chan struct{}, largeListsAtOnce)}
}

// enter waits for a turn, which lasts until ctx ends: a list takes its memory
// until the response is written.
func (g *gate) enter(ctx context.Context) error {
	select {
	case g.admitted <- struct{}{}:
	default:
		return overloaded()
	}
	patience, cancel := context.WithTimeout(ctx, largeListWait)
	defer cancel()
	select {
	case g.running <- struct{}{}:
		context.AfterFunc(ctx, func() {
			<-g.running
			<-g.admitted
		})
		return nil
	case <-patience.Done():
		<-g.admitted
		return overloaded()
	}
}

func overloaded() error {
	return apierrors.NewTooManyRequests("too many large lists at once; try again, or use a limit or a selector", retryAfter)
}
