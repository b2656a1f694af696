package install_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

func (o operator) testSecretPolicy(t *testing.T) {
	o.uninstallAfter(t)
	const values = "tls: {type: self-managed}"
	o.release(t, "install", values)
	o.kubectl(t, "delete", "secret", "metrics-server-tls")
	create := func(ctx context.Context, secretType string) error {
		return o.Apply(ctx, `
apiVersion: v1
kind: Secret
metadata: {name: metrics-server-tls, namespace: kube-system, annotations: {kubernetes.io/service-account.name: default}}
type: `+secretType, "--server-side", "--dry-run=server", "--as=system:serviceaccount:kube-system:metrics-server")
	}
	// kube-apiserver takes a moment to load a policy.
	must(t, wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		err := create(ctx, "kubernetes.io/service-account-token")
		return err != nil && strings.Contains(err.Error(), "must be of the type Opaque"), nil
	}))
	must(t, create(t.Context(), "Opaque"))

	without := parse(t, o.release(t, "template", values, "--kube-version=1.29.4"))
	if verbs := without.field(t, "Role/metrics-server-tls", "{.rules[0].verbs[*]}"); verbs != "get list watch update patch" {
		t.Errorf("where there are no policies, the verbs are %s", verbs)
	}
}
