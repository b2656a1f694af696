package servingcert

import (
	"bytes"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
)

const (
	// A replica takes itself for the last one after this many failed requests.
	leaveRequests, leavePause = 8, 250 * time.Millisecond
	// leaveTimeout fits into a pod's default grace period of 30 s, after a shutdown delay of 10 s.
	leaveTimeout = 10 * time.Second
)

// leave removes the caBundle if no replica serves any more. kube-apiserver refuses insecureSkipTLSVerify beside a
// caBundle, so an installer could otherwise never go back to a server that signs its own certificate.
//
// Verification stays on, and no request is lost: all fail already, and any other replica sets the bundle again.
func (k *Keeper) leave(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	if k.servedCA == nil || !k.apiIsUnavailable(ctx) {
		return nil
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		verifying, _, err := k.apiServices.read(ctx)
		if err != nil {
			return err
		}
		var failures []error
		for _, a := range verifying {
			if !bytes.Equal(a.Spec.CABundle, k.servedBundle) {
				continue
			}
			klog.InfoS("Removing the caBundle, since no replica is serving", "apiService", a.Metadata.Name)
			failures = append(failures, k.apiServices.setBundle(ctx, &a, nil))
		}
		return errors.Join(failures...)
	})
}

// apiIsUnavailable believes only status 503, which kube-apiserver gives if it reaches no replica that it trusts.
func (k *Keeper) apiIsUnavailable(ctx context.Context) bool {
	for range leaveRequests {
		err := k.requestAPI(ctx, "/apis/metrics.k8s.io/v1beta1")
		if !apierrors.IsServiceUnavailable(err) {
			return false
		}
		time.Sleep(leavePause)
	}
	return true
}
