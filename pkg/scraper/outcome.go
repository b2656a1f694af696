package scraper

import (
	"errors"
	"net/http"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/kubelet"
	"github.com/metricsserver/metrics-server/internal/mainpath/match"
)

// problem is the set of what was wrong with an endpoint's response. A higher number is worse.
type problem uint8

const (
	// unclearNames is /metrics/resource that does not show whose samples it has.
	unclearNames problem = 1 << iota
	noNodeUsage
	noPodUsage
	// failed is an error, a timeout or a response that cannot be read.
	failed
	// refused is an HTTP status that says that the endpoint is not available to us.
	refused

	noProblem problem = 0
)

func (p problem) String() string {
	switch {
	case p >= refused:
		return "refused"
	case p >= failed:
		return "failed"
	case p >= noPodUsage:
		return "no usage of pods"
	case p >= noNodeUsage:
		return "no usage of the node"
	case p >= unclearNames:
		return "names are not enough"
	}
	return "none"
}

// explanation says why an endpoint is asked in place of the preferred one, which has this problem.
func (p problem) explanation() string {
	switch {
	case p >= failed:
		return "the preferred endpoint fails"
	case p >= noNodeUsage:
		return "the preferred endpoint lacks usage"
	}
	return "/metrics/resource does not show whose samples it has"
}

// outcome is what came of a request.
type outcome struct {
	// failure is reason.None if there is a response.
	failure reason.Reason
	// problem is noProblem also after a failure that is not the endpoint's, such as a connection that is refused.
	problem problem
	// address is where a connection was made, or zero.
	address kubelet.Address
	// wrongAddress is whether something else than the node's kubelet may have answered.
	wrongAddress bool
}

func (o *outcome) answered() bool { return o.failure == reason.None }

// outcomeOfResponse judges a response that could be read.
func outcomeOfResponse(f *facts, asked endpoint, found match.Findings) (o outcome) {
	if found.IsFromOtherNode {
		// The other endpoint would be that node's too.
		return outcome{wrongAddress: true}
	}
	if !found.HasPodUsage {
		o.problem |= noPodUsage
	}
	if !found.HasNodeUsage || f.windows && asked == resourceEndpoint {
		o.problem |= noNodeUsage
	}
	if asked != resourceEndpoint {
		return o
	}
	// /metrics/resource does not name its node. Only one of the node's pods in it shows whose it is.
	if found.HasSharedName || f.podsAreListed && !found.HasOwnPod {
		o.problem |= unclearNames
	}
	o.wrongAddress = found.HasOnlyOtherPods
	return o
}

// outcomeOfFailure judges a request that gave no response, or none that could be read.
func outcomeOfFailure(f *facts, err error) outcome {
	o := outcome{failure: kubelet.ReasonOf(err)}
	details, _ := errors.AsType[*kubelet.Error](err)
	if details == nil {
		details = &kubelet.Error{}
	}
	if details.NoConnection {
		return o
	}
	switch o.failure {
	case reason.NoCredentials, reason.NoKubeletToken:
		// No request was sent.
	default:
		o.problem = failed
	}
	switch details.Status {
	case http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		o.problem = refused
	}
	// If the node has values, its kubelet has just answered there, and now has a fault.
	isForeign := o.failure == reason.Unauthorized || o.failure == reason.BadReply ||
		details.Status == http.StatusNotFound
	o.wrongAddress = isForeign && !f.hasValues
	return o
}
