package scraper

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/klog/v2"

	"github.com/metricsserver/metrics-server/internal/decode"
	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/kubelet"
	"github.com/metricsserver/metrics-server/internal/panics"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
	"github.com/metricsserver/metrics-server/pkg/storage"
)

const (
	maxDetail = 400
	// maxIdle is just under the time after which a kubelet closes an idle connection.
	maxIdle = 85 * time.Second
	// maxOverrun is how long after its deadline a scrape can end unless this process was frozen or starved.
	maxOverrun = 3 * time.Second
)

// target is one node that is scraped.
type target struct {
	name   string
	values *storage.Node

	// These belong to the scrape in progress, of which there is at most one.
	// address is where the kubelet was last reached, and is tried first.
	address  kubelet.Address
	clock    clockWatch
	fallback fallback
	// nextSearch is when the node's other addresses may next be tried.
	nextSearch time.Time

	// These are guarded by the scraper's lock.
	node      *inventory.Node
	addresses []kubelet.Address
	due       sample.Instant
	// place is the index in the queue, in which it is unless a scrape is in progress.
	place int
	// abort is set while a scrape is in progress.
	abort     context.CancelFunc
	startedAt sample.Instant
	// last is written only at the end of a scrape, so that a scrape may read it.
	last          outcome
	firstResponse time.Time
	ownMetrics    nodeMetrics
}

// job is what a scrape needs to know, as it was when the scrape began.
type job struct {
	target *target
	// ctx ends if the node is dropped.
	ctx       context.Context
	abort     context.CancelFunc
	node      *inventory.Node
	addresses []kubelet.Address
	due       sample.Instant
	start     time.Time
}

// outcome is how a scrape ended.
type outcome struct {
	attempted bool
	failure   reason.Reason
	detail    string
	// failedAgain is whether the scrape before failed too.
	failedAgain bool
	// wrongNode is whether the values are those of another node, and so are not served.
	wrongNode bool
	// bytes counts what all its responses brought.
	bytes       int64
	certificate kubelet.Validity
	// source is that of the last response, or SourceAuto if there was none.
	source Source
	// fullFailure says why the reduced Summary stood in for the full one, and
	// summaryFailure why /metrics/resource did for either.
	fullFailure, summaryFailure string
	// summaryForbidden is whether /metrics/resource stood in for want of a permission.
	summaryForbidden bool
	// savesTraffic is whether /metrics/resource was asked for because the node is in another zone.
	savesTraffic bool
	// hurry asks for the next scrape at once.
	hurry              bool
	hasValues, warming bool
	hasBadEntries      bool
}

func (s *Scraper) scrape(job job) outcome {
	t := job.target
	f := &fetch{
		Scraper: s, target: t, job: job, locality: s.localityOf(job.node), deadline: job.start.Add(s.config.Timeout),
		outcome: outcome{attempted: true, source: t.last.source},
	}
	var err error
	if panicked := panics.Contain("scraping "+t.name, func() { err = f.runWithFreshCredentials() }); panicked != nil {
		err = &kubelet.Error{Reason: reason.InternalError, Err: panicked}
	}
	if s.config.Resolution > maxIdle {
		s.config.Client.Disconnect(t.name)
	}
	if err != nil {
		f.fullFailure, f.failedAgain = "", t.last.failure != reason.None
		f.failure, f.detail = f.blame(reasonOf(err)), reason.Printable(err.Error(), maxDetail)
		t.values.Fail(f.failure, f.detail, sample.Now())
	}
	tally := t.values.Tally(sample.Now())
	f.hasValues, f.warming = tally.Nodes+tally.Containers > 0, err == nil && tally.Warming > 0
	// A node whose Summary hangs from the start should not wait a resolution for the other source.
	f.hurry = !t.last.attempted && t.fallback.summary == summaryTimedOut
	return f.outcome
}

// blame keeps a fault of ours, or of the control plane, from being laid on the kubelet.
func (f *fetch) blame(why reason.Reason) reason.Reason {
	switch {
	case (why == reason.KubeletTimeout || why == reason.KubeletUnreachable) && time.Since(f.deadline) > maxOverrun:
		return reason.OutOfResources
	case why == reason.Unauthorized && f.config.Inventory.Stale():
		// A kubelet also answers 401 if its TokenReview fails.
		return reason.ControlPlaneUnavailable
	}
	return why
}

func reasonOf(err error) reason.Reason {
	if err == nil {
		return reason.None
	}
	if known, ok := errors.AsType[*kubelet.Error](err); ok {
		return known.Reason
	}
	switch {
	case errors.Is(err, decode.ErrTooLarge):
		return reason.ReplyTooLarge
	case errors.Is(err, decode.ErrProvider):
		return reason.KubeletError
	}
	return reason.BadReply
}

// finish hands a target back to the schedule.
func (s *Scraper) finish(job job, result outcome) {
	defer job.abort()
	t := job.target
	s.mu.Lock()
	before := t.last
	t.abort, t.last = nil, result
	if job.ctx.Err() != nil {
		s.config.Client.Disconnect(t.name)
		s.mu.Unlock()
		return
	}
	if result.failure == reason.None && t.firstResponse.IsZero() {
		t.firstResponse = job.start
	}
	if result.warming && time.Since(t.firstResponse) < secondSamplePatience {
		t.due = min(t.due, t.startedAt.Add(secondSampleDelay))
	}
	if result.hurry {
		t.due = sample.Now()
	}
	s.waiting.add(t)
	// Under the lock, so that a dropped node's series cannot come back.
	s.metrics.observe(job, result)
	s.mu.Unlock()

	logChanges(t.name, before, result, s.config.Source)
	s.config.Published(t.name)
}

func logChanges(node string, before, after outcome, configured Source) {
	if after.failure != reason.None {
		if after.failure != before.failure {
			klog.ErrorS(errors.New(after.detail), "Cannot scrape the node", "node", node, "reason", after.failure, "advice", after.failure.Advice())
		}
		return
	}
	if before.failure != reason.None {
		klog.InfoS("Scraping the node again", "node", node)
	}
	mayChange := configured == SourceAuto || configured == SourceZonal && !after.savesTraffic
	// A missing permission is one warning for all nodes.
	if mayChange && !after.summaryForbidden && after.source != cmp.Or(before.source, SourceSummary) {
		klog.InfoS("Changed the node's source", "node", node, "source", after.source, "summaryError", reason.Printable(after.summaryFailure, maxDetail))
	}
	if after.fullFailure != "" && before.fullFailure == "" {
		klog.ErrorS(errors.New(after.fullFailure), "The full Summary fails; serving only CPU and memory for the node", "node", node)
	}
	if after.hasBadEntries && !before.hasBadEntries {
		klog.InfoS("Skipping unreadable entries in the node's responses", "node", node)
	}
}
