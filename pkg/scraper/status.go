package scraper

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/klog/v2"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/kubelet"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

const (
	maxDetail = 400
	// maxOverrun is how long after its deadline a scrape can end unless this process was frozen or starved.
	maxOverrun = 3 * time.Second
)

// status is how a node stands after a scrape. The zero value is before the first.
type status struct {
	failure reason.Reason
	// failingSince is when the first of the failed scrapes in a row began.
	failingSince time.Time
	// firstResponse is when the first scrape that was stored began, or the first after an outage.
	firstResponse time.Time
	// source is that of the last response that was stored, if there was one.
	source      Source
	certificate kubelet.Validity

	hasValues bool
	// warming is whether a value awaits its second sample, and settled whether no more than a few do.
	warming, settled bool
	// covered is whether the node gives most of its values.
	covered       bool
	hasBadEntries bool
	// leavesSummary is whether the last response was a Summary, and the next is to be /metrics/resource.
	leavesSummary bool
	// inexact and usesFallback are kept so that only their changes are logged.
	inexact, usesFallback bool
}

// awaitsFirstValues reports whether the node is new or has just come back, and is still worth asking for second
// samples.
func (s *status) awaitsFirstValues(now time.Time) bool {
	return s.warming && now.Sub(s.firstResponse) < secondSampleTimeout
}

// statusWithinRound returns the status after a scrape that another follows at once.
func (s *scrape) statusWithinRound(r *result) status {
	next := s.target.status
	// If the requests that follow time out too, the values may expire before the round ends.
	if r.next == repeatRequest {
		next.failingSince = cmp.Or(next.failingSince, s.start)
		s.target.values.Fail(s.blame(kubelet.ReasonOf(r.err)), reason.Printable(r.err.Error(), maxDetail), sample.Now())
	}
	if r.err != nil && s.keepsFailing(&next) {
		next.covered = false
	}
	return next
}

// keepsFailing reports whether failures had lasted for the grace period when this scrape began.
func (s *scrape) keepsFailing(node *status) bool {
	// A tenth of a resolution allows for a first failure that began late.
	gracePeriod := GracePeriod(s.config.Resolution) - s.config.Resolution/10
	return !node.failingSince.IsZero() && s.start.Sub(node.failingSince) >= gracePeriod
}

// statusAfterRound stores a failure, logs what has changed, and returns the new status.
func (s *scrape) statusAfterRound(r *result) status {
	t, before := s.target, s.target.status
	next := before
	next.certificate = r.response.Certificate
	if r.err == nil {
		next.failure, next.failingSince = reason.None, time.Time{}
		if before.firstResponse.IsZero() || before.failure != reason.None && !before.hasValues {
			next.firstResponse = s.start
		}
		next.source = r.endpoint.source()
		next.hasBadEntries = r.badEntries > 0
		next.inexact = t.history.inexact
		s.logChanges(before, &next, r)
	} else {
		next.failure = s.blame(kubelet.ReasonOf(r.err))
		next.failingSince = cmp.Or(before.failingSince, s.round.start)
		detail := reason.Printable(r.err.Error(), maxDetail)
		t.values.Fail(next.failure, detail, sample.Now())
		if next.failure != before.failure && s.ctx.Err() == nil {
			klog.ErrorS(errors.New(detail), "Cannot scrape the node", "node", t.name, "reason", next.failure,
				"advice", next.failure.Advice())
		}
	}

	tally := t.values.Tally(sample.Now())
	values := tally.Nodes + tally.Containers
	next.hasValues = values > 0
	next.warming = r.err == nil && tally.Warming > 0
	// Without the Summary's rates, nearly everything needs the second sample.
	hasMostValues := next.hasValues && (next.source == SourceSummary || before.settled && before.hasValues)
	next.settled = !next.warming || hasMostValues
	// One container holds up nothing, but kubectl top nodes needs the node's own value.
	next.covered = next.hasValues && values >= tally.Warming && !tally.NodeWarming && !t.history.wrongNode &&
		!s.keepsFailing(&next)
	return next
}

// blame keeps a fault of ours, or of the control plane, from being laid on the kubelet.
func (s *scrape) blame(why reason.Reason) reason.Reason {
	switch {
	case (why == reason.KubeletTimeout || why == reason.KubeletUnreachable) &&
		time.Since(s.start) > s.config.Timeout+maxOverrun:
		return reason.OutOfResources
	case why == reason.Unauthorized && s.config.Inventory.Stale():
		// A kubelet also answers 401 if its TokenReview fails.
		return reason.ControlPlaneUnavailable
	}
	return why
}

func (s *scrape) logChanges(before status, after *status, r *result) {
	node, h := s.node.Name, &s.target.history
	if before.failure != reason.None {
		klog.InfoS("Scraping the node again", "node", node)
	}
	preferred, _ := preferredEndpoint(&s.facts, h, s.round.start)
	// A missing permission is one warning for all nodes, and unclear names are no fault.
	health := &h.health[preferred]
	after.usesFallback = r.endpoint != preferred && health.problem > unclearNames && health.failure != reason.Forbidden
	if after.usesFallback && !before.usesFallback {
		klog.InfoS("Reading another endpoint of the node, since the preferred one has a problem", "node", node,
			"endpoint", r.endpoint.String(), "preferred", preferred.String(), "problem", health.problem.String(),
			"failure", health.failure.String())
	}
	if after.inexact && !before.inexact && preferred == resourceEndpoint {
		klog.InfoS("Reading the node's CPU from /metrics/resource, since its Summary cannot give it exactly",
			"node", node)
	}
	if after.hasBadEntries && !before.hasBadEntries {
		klog.InfoS("Skipping unreadable entries in the node's responses", "node", node)
	}
}

// Progress says how far the first scrapes have come.
type Progress struct {
	// Unsettled counts the nodes that have neither given values nor failed.
	Unsettled int
	// Warming counts the nodes where some value still needs a second sample.
	Warming int
	// AnyValues is whether any kubelet has given a value.
	AnyValues bool
}

// Progress sums up the state of all nodes.
func (s *Scraper) Progress() (progress Progress) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.targets {
		if !t.status.settled {
			progress.Unsettled++
		}
		if t.status.warming {
			progress.Warming++
		}
		progress.AnyValues = progress.AnyValues || t.status.hasValues
	}
	return progress
}

// Covered counts the nodes that give most of their values. Failures count once they have lasted for GracePeriod.
func (s *Scraper) Covered() (nodes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.targets {
		if t.status.covered {
			nodes++
		}
	}
	return nodes
}

// Status returns what costs no value yet, for whoever diagnoses the cluster.
func (s *Scraper) Status() (status reason.Status) {
	if s.config.HasExtras || s.config.Source == SourceAuto || s.config.Source == SourceSummary {
		status.Summaries = &reason.CrossZone{
			Bytes: s.metrics.summariesAcrossZones.Load(), Seconds: int64(time.Since(s.started).Seconds()),
			ForExtras: s.config.HasExtras,
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.targets {
		if valid := t.status.certificate; !valid.NotAfter.IsZero() && time.Until(valid.NotAfter) < reason.NearExpiry {
			status.Certificates = append(status.Certificates,
				reason.Certificate{Name: t.name, NotBefore: valid.NotBefore, NotAfter: valid.NotAfter})
		}
	}
	slices.SortFunc(status.Certificates, func(a, b reason.Certificate) int { return strings.Compare(a.Name, b.Name) })
	return status
}
