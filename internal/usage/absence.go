package usage

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/metricsserver/metrics-server/internal/reason"
)

// Absence says why an object has no metrics. The zero value means that it has.
type Absence struct {
	Reason reason.Reason
	// Detail names a pod's container, or says how a node's scrape failed.
	Detail string
}

// NotFound explains the absence of what, such as `metrics for node "a"`, as an API error.
func (a Absence) NotFound(resource schema.GroupResource, name, what string) error {
	detail := ""
	if a.Detail != "" {
		detail = " (" + a.Detail + ")"
	}
	err := apierrors.NewNotFound(resource, name)
	err.ErrStatus.Message = fmt.Sprintf("no %s [%s]: %s%s; %s", what, a.Reason, a.Reason.Cause(), detail, a.Reason.Advice())
	return err
}
