package scraper

import (
	"slices"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/kubelet"
	"github.com/metricsserver/metrics-server/internal/mainpath/match"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/pkg/storage"
)

const (
	// An endpoint with a problem is paused for as long as the problem has lasted, within these bounds.
	minPause = time.Minute
	maxPause = 10 * time.Minute
	// urgentPause holds while values are missing that the endpoint may give once it works again.
	urgentPause = 20 * time.Second

	// maxEndpointChanges bounds the changes of endpoint within one round.
	maxEndpointChanges = 4
	// After maxEstimatedResponses responses in a row with mostly estimated rates, the Summary counts as inexact. A few
	// are normal: at 15 s, one window in twelve contains a sample that we did not see.
	maxEstimatedResponses = 8
)

// history is what a node's scrapes so far mean for the next. The zero value is a new node's.
type history struct {
	// boot is the node's boot ID. The history starts again when that changes.
	boot   sample.Hash
	health [endpoints]health
	// repeated is whether a failed request has been sent again since the last response.
	repeated bool
	// endpointChanges counts those of the present round.
	endpointChanges int

	// address is where the kubelet was last reached.
	address kubelet.Address
	// untried is what is left of a search for the node's kubelet at its other addresses.
	untried    []kubelet.Address
	searchedAt time.Time

	// The rest is from the responses that were stored.
	wrongNode, hasSharedName bool
	// hasMatchedPods is whether one was compared with the complete list of pods. Only that shows a shared name.
	hasMatchedPods     bool
	clockJumpedAt      time.Time
	estimatedResponses int
	// inexact is whether the Summary's whole seconds make rates inexact. It is never checked again, since that would
	// serve an inexact rate.
	inexact bool
}

// health is how one endpoint has done.
type health struct {
	problem problem
	failure reason.Reason
	// askedAt is when the endpoint was last asked, and since is when it began to have a problem.
	askedAt, since time.Time
}

// currentProblem forgets the problem after a pause. leastProblem is that of the node's best endpoint.
func (h *health) currentProblem(now time.Time, leastProblem problem) problem {
	pause := min(max(h.askedAt.Sub(h.since), minPause), maxPause)
	// If both endpoints lack the same usage, asking again soon is unlikely to help.
	lacksTheSame := h.problem < failed && leastProblem&^h.problem == 0
	switch {
	case leastProblem != noProblem && !lacksTheSame:
		pause = urgentPause
	case h.problem >= refused:
		// Each refusal costs kube-apiserver a review. See statsPermission for how a grant is noticed sooner.
		pause = maxPause
	}
	if now.Sub(h.askedAt) >= pause {
		return noProblem
	}
	return h.problem
}

// followUp says what an outcome calls for.
type followUp uint8

const (
	// endRound stores the outcome. All others send another request at once.
	endRound followUp = iota
	repeatRequest
	tryOtherEndpoint
	tryOtherAddress
)

func (f followUp) String() string {
	return [...]string{"store it", "ask again", "ask another endpoint", "ask another address"}[f]
}

func (h *history) isSearching() bool { return len(h.untried) > 0 }

// add remembers the outcome of a request. now is the start of the round. moved is whether the node's kubelet was found
// at another address, so that all earlier responses came from something else.
func (h *history) add(f *facts, asked endpoint, got outcome, now time.Time) (next followUp, moved bool) {
	switch {
	case h.isSearching() && got.answered() && !got.wrongAddress:
		*h = history{boot: h.boot, searchedAt: h.searchedAt}
		moved = true
	case h.isSearching():
		// Once no address is left, the usual one is asked again.
		h.untried = addressesAfter(h.untried, got.address)
		return tryOtherAddress, false
	case got.wrongAddress && len(f.addresses) > 1 && now.Sub(h.searchedAt) >= minPause:
		// Unless certificates are verified, only a response shows that an address leads elsewhere.
		h.untried = slices.DeleteFunc(slices.Clone(f.addresses), func(a kubelet.Address) bool {
			return a == got.address
		})
		h.searchedAt = now
		return tryOtherAddress, false
	}
	if got.address != (kubelet.Address{}) {
		h.address = got.address
	}

	if h.shouldRepeat(f, asked, got) {
		h.repeated = true
		return repeatRequest, moved
	}
	h.setHealth(asked, got, now)
	mayChange := got.problem != noProblem && h.endpointChanges < maxEndpointChanges
	if mayChange && chooseRequest(f, h, now).endpoint != asked {
		h.endpointChanges++
		return tryOtherEndpoint, moved
	}
	h.endpointChanges = 0
	return endRound, moved
}

// shouldRepeat gives a request that fails a second chance, so that a kubelet that fails now and then causes no change
// (containerd/containerd#10796). A 401 has made the client read its token again (kubernetes-sigs/metrics-server#232).
func (h *history) shouldRepeat(f *facts, asked endpoint, got outcome) bool {
	// With no values, a second timeout would delay the first ones from the other endpoint. After a change of endpoint,
	// it would make the round so long that the values expire.
	hasTimeToWait := f.hasValues && h.endpointChanges == 0
	if h.repeated || got.failure == reason.KubeletTimeout && !hasTimeToWait {
		return false
	}
	return got.problem == failed && h.health[asked].problem < failed
}

func (h *history) setHealth(asked endpoint, got outcome, now time.Time) {
	if got.answered() {
		h.repeated = false
	} else if got.problem == noProblem {
		// The failure says nothing about the endpoint.
		return
	}
	before := h.health[asked]
	if got.answered() && before.problem >= failed {
		// The kubelet has recovered, so what failed beside this endpoint may work again too.
		for e := range h.health {
			if h.health[e].problem == before.problem {
				h.health[e] = health{}
			}
		}
	}
	h.health[asked] = health{problem: got.problem, failure: got.failure, askedAt: now, since: before.since}
	if before.problem == noProblem {
		h.health[asked].since = now
	}
}

// addFindings remembers what a response that is about to be stored shows about the node.
func (h *history) addFindings(f *facts, asked endpoint, found match.Findings, clockJumped bool, now time.Time) {
	h.hasMatchedPods = f.podsAreListed
	if asked == resourceEndpoint {
		h.wrongNode = h.wrongNode && !found.HasOwnPod
	} else {
		h.wrongNode = found.IsFromOtherNode
		h.hasSharedName = found.HasSharedName
	}
	if clockJumped {
		h.clockJumpedAt = now
	}
}

// addAccuracy remembers how exact the rates from a stored response are.
func (h *history) addAccuracy(stored *storage.Outcome) {
	if stored.Judged == 0 {
		return
	}
	if 2*stored.Estimated > stored.Judged {
		h.estimatedResponses++
	} else {
		h.estimatedResponses = 0
	}
	if 4*stored.BadKubeletRates >= stored.Judged || h.estimatedResponses >= maxEstimatedResponses {
		h.inexact = true
	}
}
