// Package self finds out where this process runs.
package self

import (
	"cmp"
	"context"
	"os"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/kubernetes"
)

// Namespace returns the namespace of this pod, from the same places as client-go. It is empty outside a pod.
func Namespace() string {
	mounted, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	return cmp.Or(os.Getenv("POD_NAMESPACE"), strings.TrimSpace(string(mounted)))
}

// Hostname returns the pod's name, or the node's name if the pod uses the host network. It may be empty.
func Hostname() string {
	name, _ := os.Hostname()
	return name
}

// Pod returns the pod that the client's token is bound to, or nil if it is bound to none.
func Pod(ctx context.Context, client kubernetes.Interface) (*corev1.Pod, error) {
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
