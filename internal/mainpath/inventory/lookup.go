package inventory

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Any tenant can cause a look-up, so their rate is limited. One that is over the limit fails at once.
const (
	lookUpsPerSecond = 10
	lookUpBurst      = 50
	lookUpTimeout    = 2 * time.Second
)

var errTooManyLookUps = errors.New("too many pods are being looked up")

// LookUpPhase asks kube-apiserver for the phase of a pod. It is for pods without a record, such as unscheduled and
// finished ones. Before Run has begun, the phase is empty.
func (inv *Inventory) LookUpPhase(ctx context.Context, at Position) (corev1.PodPhase, error) {
	client := inv.client.Load()
	if client == nil {
		return "", nil
	}
	if !inv.lookUps.TryAccept() {
		return "", errTooManyLookUps
	}
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	pod, err := client.Pods(at.Namespace).Get(ctx, at.Name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return pod.Status.Phase, nil
}
