package scraper

import (
	"context"
	"fmt"
	"hash/fnv"
	"sync"
	"time"

	"github.com/metricsserver/metrics-server/internal/mono"
)

const (
	// slot is the grain of the schedule. Starting scrapes in small bursts costs
	// about half the CPU of waking up for each.
	slot = 250 * time.Millisecond
	// A small cluster uses only one slot a second, as long as that makes bursts of
	// at most maxCoarseBurst: there, waking up costs as much as the scrapes.
	coarseSlot     = time.Second
	maxCoarseBurst = 64
	// minStartsPerSlot paces the first scrapes of a large cluster, whose
	// handshakes would otherwise time one another out.
	minStartsPerSlot = 192
	// secondSampleDelay is how soon a new node is asked again while it lacks rates.
	secondSampleDelay = 6 * time.Second
	// secondSamplePatience is how long that goes on: kubelets sample every 10 to 30 s.
	secondSamplePatience = 30 * time.Second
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
	for started := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-timer.C:
			started = 0
		}
		var pause time.Duration
		started, pause = s.startDue(ctx, scrapes, started)
		timer.Reset(pause)
	}
}

// grain is the distance between two phases. The caller holds the lock.
func (s *Scraper) grain() time.Duration {
	slots := s.config.Resolution / coarseSlot
	if slots >= 10 && s.config.Resolution%coarseSlot == 0 && len(s.targets) <= maxCoarseBurst*int(slots) {
		return coarseSlot
	}
	return slot
}

// startDue adds to the scrapes started in this slot. It returns their new number,
// and the time until the next slot that matters.
func (s *Scraper) startDue(ctx context.Context, scrapes *sync.WaitGroup, started int) (int, time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastPass = mono.Now()
	// The timer and the phases follow different clocks, which may differ slightly.
	horizon := s.lastPass.Add(slot / 10)
	limit := max(minStartsPerSlot, 2*len(s.targets)*int(slot)/int(s.config.Resolution))
	grain := s.grain()
	for _, t := range s.targets {
		if started >= limit {
			return started, untilPhase(time.Now(), slot, 0)
		}
		if t.abort != nil || t.due > horizon {
			continue
		}
		started++
		job := job{node: t.node, addresses: t.addresses, due: min(t.due, s.lastPass), start: time.Now()}
		scrapeCtx, abort := context.WithCancel(ctx)
		t.abort, t.startedAt = abort, s.lastPass
		t.due = s.lastPass.Add(slot/2 + untilPhase(job.start.Add(slot/2), s.config.Resolution, phaseOf(t.name, s.config.Resolution).Truncate(grain)))
		scrapes.Go(func() {
			defer abort()
			s.finish(scrapeCtx, t, job, s.scrape(scrapeCtx, t, job))
		})
	}
	return started, untilPhase(time.Now(), grain, 0)
}

// phaseOf spreads nodes over the resolution, alike in every replica.
func phaseOf(node string, resolution time.Duration) time.Duration {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(node))
	return slot * time.Duration(hash.Sum64()%uint64(max(resolution/slot, 1)))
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
	now, limit := mono.Now(), max(s.config.Resolution*3/2, s.config.Timeout+stuckMargin)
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
