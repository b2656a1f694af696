package server

import (
	"context"
	"errors"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/metricsserver/metrics-server/internal/kubelet"
)

// tokensOf asks for the default audience, which is the one that kubelets check.
func tokensOf(client kubernetes.Interface, account objectFlag) *kubelet.Tokens {
	return kubelet.NewTokens(func(ctx context.Context, wanted time.Duration) (string, time.Duration, error) {
		issued, err := client.CoreV1().ServiceAccounts(account.namespace).CreateToken(ctx, account.name, &authenticationv1.TokenRequest{
			Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(wanted.Seconds()))},
		}, metav1.CreateOptions{})
		if err != nil {
			return "", 0, err
		}
		if issued.Status.Token == "" || issued.Spec.ExpirationSeconds == nil {
			return "", 0, errors.New("the answer holds no token")
		}
		return issued.Status.Token, time.Duration(*issued.Spec.ExpirationSeconds) * time.Second, nil
	})
}
