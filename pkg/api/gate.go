package api

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/metricsserver/metrics-server/internal/operation/connections"
)

// These are estimated bytes of memory.
const (
	// A response up to smallResponse needs no reservation, so that an HPA's query never waits for a large list.
	// --max-requests-inflight bounds how many there are.
	smallResponse = 128 << 10
	// responseBudget is what all larger responses may hold together.
	responseBudget = 20 << 20

	// A response reserves one of these before it is built, and returns the part that it turns out not to need. It may
	// need more, so they also decide how many very large responses exist at once: two, of which one may be a Table.
	listReserve, tableReserve = 8 << 20, 12 << 20
	// writeBuffers is what encoding and compression add to a large response.
	writeBuffers = 1536 << 10
)

const (
	// Beyond maxWaiting requests, only a user with fewer than waitingPerUser may add one. So one user cannot fill
	// --max-requests-inflight, and the HPA's five workers always get a place.
	maxWaiting, waitingPerUser = 128, 5
	maxWait                    = 20 * time.Second
	retryAfterSeconds          = 2

	slowClientCheck = 100 * time.Millisecond
)

// gate bounds the memory of the responses in progress. It is safe for concurrent use.
type gate struct {
	budget *semaphore.Weighted

	mu           sync.Mutex
	reservations map[*reservation]struct{}
	queues       map[string]*userQueue
	waiting      int
}

// userQueue is one user's waiting requests. Only its head competes for the budget, so a user with many requests
// delays another no more than a user with one.
type userQueue struct {
	head   chan struct{}
	length int
}

// reservation is the part of the budget that one response holds, at most until its request ends.
type reservation struct {
	gate     *gate
	response *connections.Response
	// bytes is guarded by the gate's mutex.
	bytes int64
}

func newGate() *gate {
	return &gate{
		budget:       semaphore.NewWeighted(responseBudget),
		reservations: map[*reservation]struct{}{}, queues: map[string]*userQueue{},
	}
}

// tryReserve returns nil if the request would have to wait.
func (g *gate) tryReserve(ctx context.Context, bytes int64) *reservation {
	if !g.budget.TryAcquire(bytes) {
		return nil
	}
	return g.record(ctx, bytes)
}

// reserve waits for its turn. Meanwhile, clients that are slow to read lose their responses.
func (g *gate) reserve(ctx context.Context, bytes int64) (*reservation, error) {
	var user string
	if info, known := request.UserFrom(ctx); known {
		user = info.GetName()
	}
	queue, hasRoom := g.join(user)
	defer g.leave(user)
	if !hasRoom {
		return nil, overloaded()
	}
	waiting, stopWaiting := context.WithTimeout(ctx, maxWait)
	defer stopWaiting()
	select {
	case queue.head <- struct{}{}:
		defer func() { <-queue.head }()
	case <-waiting.Done():
		return nil, overloaded()
	}
	go g.dropSlowClients(waiting)
	if g.budget.Acquire(waiting, bytes) != nil {
		return nil, overloaded()
	}
	return g.record(ctx, bytes), nil
}

func (g *gate) join(user string) (_ *userQueue, hasRoom bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.queues[user] == nil {
		g.queues[user] = &userQueue{head: make(chan struct{}, 1)}
	}
	queue := g.queues[user]
	queue.length++
	g.waiting++
	return queue, g.waiting <= maxWaiting || queue.length <= waitingPerUser
}

func (g *gate) leave(user string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting--
	g.queues[user].length--
	if g.queues[user].length == 0 {
		delete(g.queues, user)
	}
}

func (g *gate) record(ctx context.Context, bytes int64) *reservation {
	r := &reservation{gate: g, response: connections.ResponseOf(ctx), bytes: bytes}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.reservations[r] = struct{}{}
	context.AfterFunc(ctx, func() {
		r.release()
		// After a timeout, a slow client would keep the list in memory without a reservation.
		if r.response.IsSlow() {
			r.response.Disconnect()
		}
	})
	return r
}

func (g *gate) dropSlowClients(ctx context.Context) {
	checks := time.Tick(slowClientCheck)
	for {
		select {
		case <-ctx.Done():
			return
		case <-checks:
		}
		for _, slow := range g.slowReservations() {
			slow.response.Disconnect()
			slow.release()
		}
	}
}

func (g *gate) slowReservations() (slow []*reservation) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for r := range g.reservations {
		if r.response.IsSlow() {
			slow = append(slow, r)
		}
	}
	return slow
}

// keepOnly returns to the budget what a response of that size does not need.
func (r *reservation) keepOnly(size int) { r.shrinkTo(int64(size) + writeBuffers) }

// release may be called more than once.
func (r *reservation) release() { r.shrinkTo(0) }

func (r *reservation) shrinkTo(bytes int64) {
	r.gate.mu.Lock()
	defer r.gate.mu.Unlock()
	if bytes < r.bytes {
		r.gate.budget.Release(r.bytes - bytes)
		r.bytes = bytes
	}
	if r.bytes == 0 {
		delete(r.gate.reservations, r)
	}
}

func overloaded() error {
	return apierrors.NewTooManyRequests("too many large lists at once; try again, or use a limit or a selector",
		retryAfterSeconds)
}
