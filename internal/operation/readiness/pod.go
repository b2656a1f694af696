package readiness

import (
	"cmp"
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// setPod records which pod this replica is. Its Deployment distinguishes two installs that have the same flags. The pod
// also becomes the Lease's owner: an uninstall removes our permissions first, so the garbage collector must delete it.
func (l *leases) setPod(pod *corev1.Pod, leaseNamespace string) {
	l.pod = pod
	if kind, name := workloadOf(pod); kind == "Deployment" {
		l.install += "/" + name
	}
	// The garbage collector would treat an owner in another namespace as deleted.
	if pod.Namespace == leaseNamespace {
		l.owners = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}}
	}
}

// workloadOf returns a pod's Deployment, or else its controller. Both results are empty if it has none.
func workloadOf(pod *corev1.Pod) (kind, name string) {
	owner := metav1.GetControllerOf(pod)
	switch {
	case owner == nil:
		return "", ""
	case owner.Kind == "ReplicaSet":
		return "Deployment", strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	}
	return owner.Kind, owner.Name
}

// isHeldByPeer asks kube-apiserver whether the pod that a Lease names is a peer. A replica that does not run in a pod
// of this cluster has no way to tell, and so believes the Lease.
func (l *leases) isHeldByPeer(ctx context.Context, lease *coordinationv1.Lease) (bool, error) {
	if l.pod == nil {
		return true, nil
	}
	var owner string
	if len(lease.OwnerReferences) > 0 {
		owner = lease.OwnerReferences[0].Name
	}
	name := cmp.Or(owner, lease.Annotations[podAnnotation])
	if len(validation.IsDNS1123Subdomain(name)) > 0 || name == l.pod.Name {
		return false, nil
	}
	// Resource version 0 reads kube-apiserver's cache.
	holder, err := l.pods.Pods(l.pod.Namespace).Get(ctx, name, metav1.GetOptions{ResourceVersion: "0"})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	kind, workload := workloadOf(holder)
	ownKind, ownWorkload := workloadOf(l.pod)
	sameWorkload := kind == ownKind && workload == ownWorkload &&
		holder.Spec.ServiceAccountName == l.pod.Spec.ServiceAccountName
	return sameWorkload && isInService(holder), nil
}

// isInService reports whether a Service that selects the pod sends it requests.
func isInService(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
