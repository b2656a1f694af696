package scraper

import (
	"time"

	"github.com/metricsserver/metrics-server/internal/mainpath/kubelet"
)

// Source is the value of --kubelet-source.
type Source uint8

// The sources. SourceAuto is the Summary where that works and is exact. SourceZonal, the
// default, is the same, except that it prefers /metrics/resource for nodes in other zones.
const (
	SourceZonal Source = iota
	SourceSummary
	SourceResource
	SourceAuto
)

func (s Source) String() string { return [...]string{"zonal", "summary", "resource", "auto"}[s] }

// endpoint is a path at which a kubelet gives CPU and memory.
type endpoint uint8

const (
	// summaryEndpoint is the Summary with only CPU and memory.
	summaryEndpoint endpoint = iota
	resourceEndpoint
	fullSummaryEndpoint
	endpoints
)

func (e endpoint) String() string {
	return [...]string{"Summary", "/metrics/resource", "full Summary"}[e]
}

func (e endpoint) source() Source {
	if e == resourceEndpoint {
		return SourceResource
	}
	return SourceSummary
}

// clockDistrust is for how long the Summary is preferred after a jump of the node's clock.
const clockDistrust = 2 * time.Minute

// facts is what the choice of a request depends on, beside the node's history.
type facts struct {
	source    Source
	windows   bool
	otherZone bool
	// hasOwnPath is whether an annotation names the node's /metrics/resource.
	hasOwnPath bool
	// podsAreListed is whether the inventory has them. Until then a name cannot be matched to a UID.
	podsAreListed bool
	// hasValues is whether anything of the node is served.
	hasValues bool
	// awaitsFirstValues is whether the node is new, and some of its values still need a second sample.
	awaitsFirstValues bool
	// mayBeGranted is whether the permission for the Summary, which was missing, may have been granted.
	mayBeGranted bool
	// addresses is in the order of --kubelet-preferred-address-types.
	addresses []kubelet.Address
}

// request is what one scrape asks for.
type request struct {
	endpoint endpoint
	// addresses are tried in order, until one takes a connection.
	addresses []kubelet.Address
	// why explains the endpoint, for the log.
	why string
}

// chooseRequest returns the next request to a node. now is the start of the round.
func chooseRequest(f *facts, h *history, now time.Time) request {
	r := request{addresses: withFirst(f.addresses, h.address)}
	if h.isSearching() {
		r.addresses = h.untried
	}
	r.endpoint, r.why = preferredEndpoint(f, h, now)

	allowed := allowedEndpoints(f, h)
	leastProblem := refused
	for e := range endpoints {
		if allowed[e] {
			leastProblem = min(leastProblem, h.health[e].problem)
		}
	}
	problemOf := func(e endpoint) problem {
		if e == summaryEndpoint && f.mayBeGranted && h.health[e].askedAt.Before(now) {
			return noProblem
		}
		return h.health[e].currentProblem(now, leastProblem)
	}
	preferredProblem := problemOf(r.endpoint)
	for e := range endpoints {
		if allowed[e] && problemOf(e) < problemOf(r.endpoint) {
			r.endpoint, r.why = e, preferredProblem.explanation()
		}
	}
	return r
}

// preferredEndpoint returns the endpoint to ask while none has a problem.
func preferredEndpoint(f *facts, h *history, now time.Time) (_ endpoint, why string) {
	switch {
	case f.source == SourceSummary:
		return summaryEndpoint, "--kubelet-source names it"
	case f.source == SourceResource:
		return resourceEndpoint, "--kubelet-source names it"
	case f.hasOwnPath:
		return resourceEndpoint, "the node's annotation names the path"
	case f.windows:
		// kubernetes/kubernetes#124734
		return summaryEndpoint, "only the Summary has a Windows node's true CPU"
	case h.wrongNode:
		// An address can pass to another node, which only a certificate or the Summary shows.
		return summaryEndpoint, "another node has answered, and only the Summary names its node"
	case h.hasSharedName:
		// kubernetes/kubernetes#137942
		return summaryEndpoint, "two pods or containers share a name, and only the Summary has UIDs"
	case now.Sub(h.clockJumpedAt) < clockDistrust:
		// microsoft/WSL#10006
		return summaryEndpoint, "the node's clock has jumped, and only the Summary has a rate"
	case h.inexact:
		// kubernetes/kubernetes#75934
		return resourceEndpoint, "the Summary cannot give this node's CPU exactly"
	case !f.hasValues || f.awaitsFirstValues || !h.hasMatchedPods:
		return summaryEndpoint, "the node needs its first values"
	case f.source == SourceZonal && f.otherZone:
		return resourceEndpoint, "the node is in another zone"
	}
	return summaryEndpoint, "it is the default"
}

func allowedEndpoints(f *facts, h *history) (allowed [endpoints]bool) {
	onlyResource := f.source == SourceResource || f.hasOwnPath && f.source != SourceSummary
	allowed[summaryEndpoint] = !onlyResource
	allowed[resourceEndpoint] = f.source != SourceSummary
	// Before Kubernetes 1.36, with PodAndContainerStatsFromCRI, only the full Summary has containers.
	allowed[fullSummaryEndpoint] = !onlyResource && h.health[summaryEndpoint].problem&noPodUsage != 0
	return allowed
}
