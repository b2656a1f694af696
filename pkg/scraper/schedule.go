package scraper

import (
	"context"
	"fmt"
	"hash/fnv"
	"sync"
	"time"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

const (
	// tick is how often scrapes are started. Starting them in small bursts costs
	// about half the CPU of waking up for each.
	tick = 250 * time.Millisecond
	// A small cluster ticks only once a second, as long as that makes bursts of at
	// most maxSlowBurst: there, waking up costs as much as the scrapes.
	slowTick     = time.Second
	maxSlowBurst = 64
	// Due nodes are scraped by a few workers, which keeps a burst from holding up
	// requests, and a large cluster's first handshakes from timing one another out.
	minWorkers     = 2
	nodesPerWorker = 600
	// Slow kubelets must not hold up the rest, so each backlogInterval more scrapes are
	// started, up to one and a half times the cluster's rate and at least minStartsPerSecond.
	backlogInterval    = 20 * time.Millisecond
	minStartsPerSecond = 400
	// secondSampleDelay is how soon a new node is asked again while it lacks rates.
	secondSampleDelay = 6 * time.Second
	// secondSampleTimeout is how long that goes on: a kubelet may take sample.Period between two samples.
	secondSampleTimeout = 30 * time.Second
	// stuckMargin keeps a short resolution from failing liveness on a busy machine.
	stuckMargin = 30 * time.Second
)

func (s *Scraper) wakeSchedule() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *Scraper) schedule(ctx context.Context, scrapes *sync.WaitGroup) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-timer.C:
		}
		timer.Reset(s.startDue(ctx, scrapes))
	}
}

// tickInterval is the distance between two bursts. The caller holds the lock.
func (s *Scraper) tickInterval() time.Duration {
	ticks := s.config.Resolution / slowTick
	if ticks >= 10 && s.config.Resolution%slowTick == 0 && len(s.targets) <= maxSlowBurst*int(ticks) {
		return slowTick
	}
	return tick
}

// workers is how many scrapes run at once while they keep up. The caller holds the lock.
func (s *Scraper) workers() int { return max(minWorkers, len(s.targets)/nodesPerWorker) }

// startDue starts workers, and more scrapes if those fall behind. It returns when to look again.
func (s *Scraper) startDue(ctx context.Context, scrapes *sync.WaitGroup) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastPass = sample.Now()
	rate := max(minStartsPerSecond, 1.5*float64(len(s.targets))/s.config.Resolution.Seconds())
	owed := s.backlog.owed(s.lastPass, rate)
	if s.isOverloaded() {
		owed, s.backlog = 0, backlog{}
	}
	for ; owed > 0 || s.running < s.workers(); owed-- {
		first, found := s.take(ctx)
		if !found {
			break
		}
		scrapes.Go(func() { s.work(ctx, first) })
	}
	if s.waiting.hasDue(s.lastPass) {
		return backlogInterval
	}
	s.backlog = backlog{}
	return untilPhase(time.Now(), s.tickInterval(), 0)
}

// work scrapes one node, and goes on to others that are due unless there are workers enough.
func (s *Scraper) work(ctx context.Context, next *scrape) {
	for found := true; found; {
		next.finish(next.run())
		s.mu.Lock()
		s.running--
		if s.running < s.workers() && ctx.Err() == nil {
			next, found = s.take(ctx)
		} else {
			found = false
		}
		s.mu.Unlock()
	}
}

// take begins the scrape that has been due the longest. The caller holds the lock.
func (s *Scraper) take(ctx context.Context) (_ *scrape, found bool) {
	now := sample.Now()
	if !s.waiting.hasDue(now) {
		return nil, false
	}
	t := s.waiting[0]
	s.waiting.remove(t)
	s.running++
	s.backlog.started++
	next := &scrape{Scraper: s, target: t, node: t.node, round: t.round, start: time.Now()}
	if next.round.start.IsZero() {
		next.round = round{due: min(t.due, now), start: next.start}
	}
	next.facts = facts{
		source:            s.config.Source,
		windows:           t.node.Machine.Windows,
		hasOwnPath:        t.node.ResourcePath != "",
		podsAreListed:     s.config.Inventory.Synced(),
		hasValues:         t.status.hasValues,
		awaitsFirstValues: t.status.awaitsFirstValues(next.round.start),
		addresses:         t.addresses,
	}
	next.where, next.facts.otherZone = s.zones.locate(t.node)
	next.ctx, next.abort = context.WithCancel(ctx)
	t.abort, t.startedAt = next.abort, now
	rest := tick / 2
	if !s.config.Inventory.Synced() {
		// Nothing is served yet, and a second scrape so soon would only delay that.
		rest = s.config.Resolution / 2
	}
	t.due = s.nextPhase(t, rest)
	return next, true
}

// nextPhase returns when a node is next due, after a rest. The caller holds the lock.
func (s *Scraper) nextPhase(t *target, rest time.Duration) sample.Instant {
	phase := phaseOf(t.name, s.config.Resolution).Truncate(s.tickInterval())
	return sample.Now().Add(rest + untilPhase(time.Now().Add(rest), s.config.Resolution, phase))
}

// backlog counts the scrapes started while others have had to wait. The zero value
// means that none wait.
type backlog struct {
	waiting bool
	since   sample.Instant
	started int
}

// owed returns how many starts are lacking for a rate a second.
func (b *backlog) owed(now sample.Instant, rate float64) int {
	if !b.waiting {
		*b = backlog{waiting: true, since: now}
	}
	// A pause of the whole process is not made up for at once.
	owed := int(min(now.Sub(b.since), 2*tick).Seconds()*rate) - b.started
	if now.Sub(b.since) >= tick {
		// An earlier lead must not let slow kubelets stall the rest.
		*b = backlog{waiting: true, since: now, started: -max(owed, 0)}
	}
	return owed
}

// phaseOf spreads nodes over the resolution, alike in every replica.
func phaseOf(node string, resolution time.Duration) time.Duration {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(node))
	return tick * time.Duration(hash.Sum64()%uint64(max(resolution/tick, 1)))
}

// untilPhase returns the time, above zero, until the wall clock is next at phase
// within period.
func untilPhase(now time.Time, period, phase time.Duration) time.Duration {
	return period - (time.Duration(now.UnixNano())-phase)%period
}

// CheckTimely fails if the scraper is stuck. Failing scrapes are not stuck: each
// ends at its timeout.
func (s *Scraper) CheckTimely() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, limit := sample.Now(), max(s.config.Resolution*3/2, s.config.Timeout+stuckMargin)
	if idle := now.Sub(s.lastPass); idle > limit {
		return fmt.Errorf("the scraper has not looked for due nodes for %s", idle.Round(time.Second))
	}
	for _, t := range s.targets {
		if running := now.Sub(t.startedAt); t.abort != nil && running > limit {
			return fmt.Errorf("a scrape has outlived its timeout: it has run for %s", running.Round(time.Second))
		}
	}
	return nil
}
