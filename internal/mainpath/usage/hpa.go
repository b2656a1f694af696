package usage

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// AskedByHPA reports whether a request comes from the HPA in kube-controller-manager. The HPA fails on an empty list,
// but kubectl describe then shows no cause. It does show the text of an error, so the HPA gets NotFound with the
// reason. A 5xx would count against kube-apiserver's availability.
func AskedByHPA(ctx context.Context) bool {
	client, known := request.UserFrom(ctx)
	return known && (client.GetName() == user.KubeControllerManager ||
		client.GetName() == serviceaccount.MakeUsername(metav1.NamespaceSystem, "horizontal-pod-autoscaler"))
}
