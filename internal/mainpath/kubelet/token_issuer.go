package kubelet

import (
	"context"
	"errors"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// TokensOf returns the tokens of a ServiceAccount, as kube-apiserver issues them.
func TokensOf(client kubernetes.Interface, namespace, account string) *Tokens {
	issuer := tokenIssuer{client, namespace, account}
	return NewTokens(issuer.issue, issuer.isRevoked)
}

// tokenIssuer uses the default audience, which is the one that kubelets check.
type tokenIssuer struct {
	client             kubernetes.Interface
	namespace, account string
}

func (i tokenIssuer) issue(ctx context.Context, wanted time.Duration) (string, time.Duration, error) {
	accounts := i.client.CoreV1().ServiceAccounts(i.namespace)
	issued, err := accounts.CreateToken(ctx, i.account, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(wanted.Seconds()))},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", 0, err
	}
	if issued.Status.Token == "" || issued.Spec.ExpirationSeconds == nil {
		return "", 0, errors.New("the answer holds no token")
	}
	return issued.Status.Token, time.Duration(*issued.Spec.ExpirationSeconds) * time.Second, nil
}

func (i tokenIssuer) isRevoked(ctx context.Context, token string) bool {
	review, err := i.client.AuthenticationV1().TokenReviews().Create(ctx, &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: token},
	}, metav1.CreateOptions{})
	return err == nil && !review.Status.Authenticated
}
