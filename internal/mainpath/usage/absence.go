package usage

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
)

// Absence says why a node or pod has no metrics. The zero value means that it has metrics.
type Absence struct {
	Reason reason.Reason
	// Detail names a pod's container or phase, or says how a node's scrape failed.
	Detail string
	// Node is the node that the pod is bound to. It is empty for a node.
	Node string
	// IsNew is whether the container that lacks a value began only a few scrapes ago.
	IsNew bool
}

// IsLasting reports whether the absence is likely to stay until someone acts.
func (a Absence) IsLasting() bool {
	isWaiting := a.Reason == reason.WaitingForScrape || a.Reason == reason.WaitingForSecondSample
	isNotReportedYet := a.Reason == reason.NotReported && a.IsNew
	return !isWaiting && !isNotReportedYet
}

// NotFound returns the absence as an API error. what names the missing thing, such as `metrics for node "a"`.
func (a Absence) NotFound(resource schema.GroupResource, name, what string) error {
	detail := ""
	if a.Detail != "" {
		detail = " (" + a.Detail + ")"
	}
	err := apierrors.NewNotFound(resource, name)
	err.ErrStatus.Message = fmt.Sprintf("no %s [%s]: %s%s; %s", what, a.Reason, a.Reason.Cause(),
		detail, a.Reason.Advice())
	if a.Node != "" {
		err.ErrStatus.Message += fmt.Sprintf(". The pod is on node %q", a.Node)
	}
	return err
}

// TrueReason returns StaleInventory in place of a reason that an out-of-date inventory could have caused. For example,
// a kubelet is right not to report a pod that was deleted while we could not watch pods.
func (j *Join) TrueReason(why reason.Reason) reason.Reason {
	dependsOnInventory := why == reason.NotReported || why == reason.NodeUnknown || why == reason.NotRunning
	if dependsOnInventory && j.Inventory.Stale() {
		return reason.StaleInventory
	}
	return why
}

// Explain says why Pods did not yield a pod. The zero Absence means that there is no such pod.
func (j *Join) Explain(ctx context.Context, pod inventory.Position) Absence {
	phase, err := j.Inventory.LookUpPhase(ctx, pod)
	switch {
	case apierrors.IsNotFound(err), err == nil && phase == "":
		return Absence{}
	case err != nil:
		return Absence{Reason: j.TrueReason(reason.NotRunning), Detail: "the pod may not exist"}
	case phase != corev1.PodRunning:
		return Absence{Reason: reason.NotRunning, Detail: "phase " + reason.Printable(string(phase), 32)}
	case j.Inventory.Stale():
		return Absence{Reason: reason.StaleInventory}
	}
	// The pod is running, but its watch event has not reached us yet.
	return Absence{Reason: reason.WaitingForScrape}
}
