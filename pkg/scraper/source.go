package scraper

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/metricsserver/metrics-server/internal/kubelet"
	"github.com/metricsserver/metrics-server/internal/reason"
)

// Source names the kubelet endpoint to read.
type Source uint8

// The sources. SourceAuto is the Summary where that works. SourceZonal is the same,
// except that it prefers /metrics/resource for nodes in other zones.
const (
	SourceAuto Source = iota
	SourceSummary
	SourceResource
	SourceZonal
)

func (s Source) String() string { return [...]string{"auto", "summary", "resource", "zonal"}[s] }

// The time until the other source is tried again doubles from minRetry to maxRetry.
// A refusal gets maxRetry at once, since each costs kube-apiserver a review; but see statsPermission.
const (
	minRetry = time.Minute
	maxRetry = 10 * time.Minute
)

// summaryHealth is how a node's Summary has done.
type summaryHealth uint8

const (
	// summaryWorks: it is asked for, with all the time.
	summaryWorks summaryHealth = iota
	// summaryFailed: /metrics/resource is asked for if it fails again.
	summaryFailed
	// summaryTimedOut is summaryFailed, with half the time kept for /metrics/resource.
	summaryTimedOut
	// summaryReplaced: /metrics/resource is read until the retry.
	summaryReplaced
)

// fallback is a node's choice of source under SourceAuto and SourceZonal. The zero value
// reads the preferred one.
type fallback struct {
	summary summaryHealth
	// forbidden is when the Summary last answered 403, or zero if it has worked since.
	forbidden time.Time
	// backoff holds back the source that is not in use.
	backoff
	// acrossZones holds back /metrics/resource, after it has let a node in another zone down.
	acrossZones backoff
}

type backoff struct {
	retry time.Time
	pause time.Duration
}

func pauseAfter(err error) time.Duration {
	if isRefusal(err) {
		return maxRetry
	}
	return minRetry
}

func (b *backoff) postpone(now time.Time, atLeast time.Duration) {
	if now.Sub(b.retry) > maxRetry {
		b.pause = 0
	}
	b.pause = min(max(2*b.pause, atLeast), maxRetry)
	b.retry = now.Add(b.pause)
}

// fromSource reads the configured source.
func (f *fetch) fromSource(b *fallback) (*response, error) {
	switch {
	case f.config.Source == SourceSummary:
		return f.summary(f.deadline)
	case f.config.Source == SourceResource, f.job.node.ResourcePath != "":
		return f.resource()
	}
	// A node that will not be asked for its Summary must not take the turn to probe the permission.
	savesTraffic := f.maySaveTraffic(b) && f.target.last.hasValues
	switch {
	case b.summary == summaryReplaced && f.job.start.Before(b.retry) && (savesTraffic || b.forbidden.IsZero() || !f.stats.isWorthTrying(b.forbidden, f.job.start)):
		return f.insteadOfSummary(b)
	case savesTraffic:
		return f.acrossZones(b)
	}
	return f.preferSummary(b)
}

// preferSummary rides out one failure, which the last values outlast, so that a
// Summary that fails now and then causes no change of source.
func (f *fetch) preferSummary(b *fallback) (*response, error) {
	was, deadline := b.summary, f.deadline
	if was == summaryTimedOut || was == summaryReplaced {
		deadline = halfwayTo(f.deadline)
	}
	summary, err := f.summary(deadline)
	if err == nil && !b.forbidden.IsZero() {
		f.stats.granted(time.Now())
	}
	b.forbidden = time.Time{}
	switch {
	case err == nil:
		b.summary = summaryWorks
		return f.betterOf(summary, b, was), nil
	case !isEndpointFault(err):
		return nil, err
	case reasonOf(err) == reason.KubeletTimeout && deadline.Equal(f.deadline):
		b.summary = summaryTimedOut
		return nil, err
	case was == summaryWorks && f.target.last.hasValues && !isRefusal(err):
		b.summary = summaryFailed
		return nil, err
	}

	resource, resourceErr := f.resource()
	if resourceErr != nil {
		// The next Summary gets all the time again, in case the kubelet is only slow.
		b.summary = summaryFailed
		if isRefusal(err) && (reasonOf(err) != reason.Forbidden || !isRefusal(resourceErr)) {
			return nil, resourceErr
		}
		return nil, err
	}
	b.summary, f.summaryFailure = summaryReplaced, err.Error()
	if reasonOf(err) == reason.Forbidden {
		b.forbidden, f.summaryForbidden = time.Now(), true
		f.stats.refused(f.target.name, b.forbidden, err)
	}
	b.postpone(f.job.start, pauseAfter(err))
	return resource, nil
}

// betterOf returns /metrics/resource in place of a Summary that lacks the node or
// all its containers, if it has what that has and more.
func (f *fetch) betterOf(summary *response, b *fallback, was summaryHealth) *response {
	has := f.coverageOf(summary)
	if has == everything {
		if f.job.start.Before(b.retry) {
			b.retry = f.job.start
		}
		return summary
	}
	if f.isFromOtherNode(summary) || was != summaryReplaced && f.job.start.Before(b.retry) {
		return summary
	}
	b.postpone(f.job.start, minRetry)
	resource, err := f.resource()
	if err != nil {
		return summary
	}
	if other := f.coverageOf(resource); other == has || other&has != has {
		f.release(resource)
		return summary
	}
	f.release(summary)
	b.summary, f.summaryFailure = summaryReplaced, "the Summary lacks the CPU counter or working set of the node, or of all containers"
	return resource
}

func (f *fetch) insteadOfSummary(b *fallback) (*response, error) {
	resource, err := f.resource()
	if !isEndpointFault(err) {
		return resource, err
	}
	// Something has changed, such as the permissions, so the Summary is worth another try.
	b.summary = summaryFailed
	if reasonOf(err) == reason.KubeletTimeout {
		return nil, err
	}
	summary, summaryErr := f.summary(f.deadline)
	if summaryErr != nil {
		return nil, err
	}
	b.summary = summaryWorks
	return summary, nil
}

func halfwayTo(deadline time.Time) time.Time { return deadline.Add(-time.Until(deadline) / 2) }

// isEndpointFault reports whether another path of the same kubelet may do better.
func isEndpointFault(err error) bool {
	failure, ok := errors.AsType[*kubelet.Error](err)
	if !ok {
		return err != nil
	}
	return !failure.NoConnection && !slices.Contains([]reason.Reason{reason.Unauthorized, reason.NoCredentials, reason.ControlPlaneUnavailable}, failure.Reason)
}

// isRefusal reports whether the kubelet forbids or lacks what was asked for.
func isRefusal(err error) bool {
	failure, ok := errors.AsType[*kubelet.Error](err)
	return ok && (failure.Status == http.StatusForbidden || failure.Status == http.StatusNotFound ||
		failure.Status == http.StatusMethodNotAllowed || failure.Status == http.StatusNotImplemented)
}
