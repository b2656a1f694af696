package e2e

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/metricsserver/metrics-server/test/cluster"
)

// The APIServices lead to another namespace, so this server leaves them alone.
func TestApplyingKeepsTheDataOfASecretThatTheServerMade(t *testing.T) {
	t.Parallel()
	e := standard(t)
	namespace := e.newNamespace(t)
	server := e.replica(t, cluster.StatsAndMetrics, "--tls-cert-file=", "--tls-private-key-file=", "--tls-secret="+namespace+"/tls")
	account := " --serviceaccount=kube-system:" + server.Name
	e.kubectl(t, "", "create clusterrole "+namespace+" --verb=get --resource=apiservices")
	e.kubectl(t, "", "create clusterrolebinding "+namespace+" --clusterrole="+namespace+account)
	e.kubectl(t, "", "-n "+namespace+" create role tls --verb=get,create,update,patch --resource=secrets --resource-name=tls")
	e.kubectl(t, "", "-n "+namespace+" create rolebinding tls --role=tls"+account)
	eventually(t, func(context.Context) error { return contains(server.Logs(), "Serving the Secret's certificate") })
	server.Kill()

	data := func() map[string][]byte {
		secret, err := e.Client.CoreV1().Secrets(namespace).Get(t.Context(), "tls", metav1.GetOptions{})
		check(t, err)
		return secret.Data
	}
	written := data()
	const manifest = "apiVersion: v1\nkind: Secret\nmetadata: {name: tls}\ntype: Opaque\n"
	for _, flags := range []string{"", "--server-side --force-conflicts"} {
		e.kubectl(t, manifest, "-n "+namespace+" apply --filename - "+flags)
		if err := same(written, data()); err != nil {
			t.Fatalf("after kubectl apply %s, %d of the Secret's %d keys are left", flags, len(data()), len(written))
		}
	}
}
