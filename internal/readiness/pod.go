package readiness

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/kubernetes"
)

// ownPod returns the pod that the client's token is bound to, or nil if it is bound to none.
func ownPod(ctx context.Context, client kubernetes.Interface) (*corev1.Pod, error) {
	review, err := client.AuthenticationV1().SelfSubjectReviews().
		Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	user := review.Status.UserInfo
	names := user.Extra[serviceaccount.PodNameKey]
	if len(names) != 1 {
		return nil, nil
	}
	namespace, _, err := serviceaccount.SplitUsername(user.Username)
	if err != nil {
		return nil, err
	}
	return client.CoreV1().Pods(namespace).Get(ctx, names[0], metav1.GetOptions{})
}

// belongTo tells apart two installs that have the same flags, by their Deployments. It also has
// the garbage collector remove the Lease, since an uninstall takes the permission away first.
func (l *leases) belongTo(pod *corev1.Pod, leaseNamespace string) {
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "ReplicaSet" {
		l.install += "/" + strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	}
	// An owner in another namespace would count as gone.
	if pod.Namespace == leaseNamespace {
		l.owners = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}}
	}
}
