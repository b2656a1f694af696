//go:build realnode

package node

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/install"
)

// tokenSentToANode registers a node whose address is this test's, and returns the first token that comes.
func (n realNode) tokenSentToANode(t *testing.T) string {
	tokens := make(chan string, 1)
	impostor := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case tokens <- strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "):
		default:
		}
	}))
	must.Succeed(t, impostor.Listener.Close())
	var err error
	impostor.Listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", nodeAddress+":11250")
	must.Succeed(t, err)
	impostor.StartTLS()
	defer impostor.Close()
	_, err = n.Client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "impostor"},
		Status: corev1.NodeStatus{
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: nodeAddress}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: 11250}},
		},
	}, metav1.CreateOptions{})
	must.Succeed(t, err)
	defer n.kubectl(t, "delete", "node", "impostor")
	select {
	case token := <-tokens:
		return token
	case <-time.After(must.Patience):
		t.Fatal("the node was not scraped")
		return ""
	}
}

func (n realNode) testKubeletToken(t *testing.T) {
	// try returns what a token gets for paths of kube-apiserver and of the real kubelet.
	try := func(token string) (results []string) {
		kubelet := "https://" + nodeAddress + ":10250"
		for _, url := range [][2]string{
			{n.URL, "/api/v1/pods"}, {n.URL, "/api/v1/nodes"}, {kubelet, "/pods"}, {kubelet, "/stats/summary"},
		} {
			client, err := kubernetes.NewForConfig(
				&rest.Config{Host: url[0], BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAFile: n.CAFile}})
			must.Succeed(t, err)
			switch _, err := client.RESTClient().Get().AbsPath(url[1]).DoRaw(t.Context()); {
			case err == nil:
				results = append(results, url[1])
			case !apierrors.IsForbidden(err):
				t.Fatal(err)
			}
		}
		return results
	}
	n.uninstall(t)
	n.deploy(t, "ARGS=--kubelet-insecure-tls")
	if got := fmt.Sprint(try(n.tokenSentToANode(t))); got != "[/stats/summary]" {
		t.Errorf("the token for kubelets reads %s", got)
	}
	n.checkSource(t, "summary")

	doctorSays := n.doctor(t)
	n.kubectl(t, "patch", "apiservice", "v1beta1.metrics.k8s.io", "--type=merge",
		`--patch={"spec": {"caBundle": null, "insecureSkipTLSVerify": true}}`)
	doctorSays(true, "kube-apiserver does not verify the server's certificate")
	must.Eventually(t, func(context.Context) error {
		return mentions(n.kubectl(t, "--namespace=kube-system", "logs", "deployment/metrics-server"),
			"v1beta1.metrics.k8s.io has insecureSkipTLSVerify")
	})
	// The role does not name this flag's APIService.
	n.deploy(t, "ARGS=--kubelet-insecure-tls --enable-external-metrics")
	n.awaitRollout(t)
	n.kubectl(t, "--namespace=kube-system", "delete", "rolebinding", "metrics-server-kubelet-token")
	doctorSays(false, "lacks permissions: create serviceaccounts/token metrics-server-kubelet")

	n.kubectl(t, "--namespace=kube-system", "delete", "rolebinding", "metrics-server-tls")
	n.kubectl(t, "delete", "clusterrolebinding", "system:metrics-server-ca-bundle")
	n.checkWrongCAFails(t)
}

// servedFromSecret returns the Secret's certificate, once that differs from the one before and both pods serve it.
func (n realNode) servedFromSecret(t *testing.T, before *x509.Certificate) (stored *x509.Certificate) {
	must.Eventually(t, func(context.Context) error {
		secret, err := n.Client.CoreV1().Secrets(metav1.NamespaceSystem).Get(t.Context(),
			"metrics-server-tls", metav1.GetOptions{})
		if err != nil {
			return err
		}
		chain, err := cert.ParseCertsPEM(secret.Data[corev1.TLSCertKey])
		if err != nil || before != nil && chain[0].SerialNumber.Cmp(before.SerialNumber) == 0 {
			return errors.Join(err, errors.New("the Secret has no new certificate"))
		}
		stored = chain[0]
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(secret.Data["ca.crt"])
		addresses := n.replicaAddresses(t)
		if len(addresses) != 2 {
			return fmt.Errorf("the pods are %v", addresses)
		}
		for _, address := range addresses {
			conn, err := (&tls.Dialer{Config: &tls.Config{RootCAs: roots, ServerName: "metrics-server.kube-system.svc",
				VerifyConnection: func(s tls.ConnectionState) error {
					if !s.PeerCertificates[0].Equal(stored) {
						return errors.New(address + " serves another certificate")
					}
					return nil
				}}}).DialContext(t.Context(), "tcp", address+":10250")
			if err != nil {
				return err
			}
			_ = conn.Close()
		}
		return nil
	})
	return stored
}

// age makes one of the Secret's certificates due for renewal, and leaves it valid.
func (n realNode) age(t *testing.T, key string) {
	secrets := n.Client.CoreV1().Secrets(metav1.NamespaceSystem)
	secret, err := secrets.Get(t.Context(), "metrics-server-tls", metav1.GetOptions{})
	must.Succeed(t, err)
	ca, caErr := tls.X509KeyPair(secret.Data["ca.crt"], secret.Data["ca.key"])
	chain, err := cert.ParseCertsPEM(secret.Data[key])
	must.Succeed(t, errors.Join(caErr, err))
	chain[0].NotBefore = chain[0].NotBefore.AddDate(-10, 0, 0)
	chain[0].Raw, err = x509.CreateCertificate(rand.Reader, chain[0], ca.Leaf, chain[0].PublicKey, ca.PrivateKey)
	must.Succeed(t, err)
	secret.Data[key], err = cert.EncodeCertificates(chain...)
	must.Succeed(t, err)
	_, err = secrets.Update(t.Context(), secret, metav1.UpdateOptions{})
	must.Succeed(t, err)
}

func (n realNode) testSelfManagedCertificate(t *testing.T) {
	objects := n.helm(t, "{replicas: 2, commonLabels: {k8s-app: metrics-server}}",
		"template", "metrics-server", install.Chart, "--skip-tests", "--values=-", "--set=image.reference="+serverImage)
	n.firstInstall(t, func() {
		must.Succeed(t, n.Apply(t.Context(), objects))
		n.awaitRollout(t)
	})
	// A new caBundle makes kube-apiserver connect again, perhaps to the other replica.
	n.awaitEveryReplica(t)
	certificate := n.servedFromSecret(t, nil)

	backup := n.kubectl(t, "--namespace=kube-system", "get", "secret", "metrics-server-tls",
		"--output=jsonpath={.data}")

	n.withoutGap(t, func() {
		for _, change := range []string{
			`patch secret metrics-server-tls --patch={"data":null}`,
			`patch secret metrics-server-tls --patch={"data":` + backup + `}`,
			`patch secret metrics-server-tls --patch={"stringData":{"ca.key":"damaged"}}`,
			`patch secret metrics-server-tls --patch={"stringData":{"tls.crt":"damaged"}}`,
		} {
			n.kubectl(t, strings.Fields("--namespace=kube-system "+change)...)
			certificate = n.servedFromSecret(t, certificate)
		}
		for _, key := range []string{corev1.TLSCertKey, "ca.crt"} {
			n.age(t, key)
			certificate = n.servedFromSecret(t, certificate)
		}
		// The two ways in which Argo CD applies.
		for _, flags := range [][]string{nil, {"--server-side", "--force-conflicts"}} {
			must.Succeed(t, n.Apply(t.Context(), objects, flags...))
			if !n.servedFromSecret(t, nil).Equal(certificate) {
				t.Fatalf("kubectl apply %v replaced the certificate; the server's log:\n%s", flags,
					n.kubectl(t, "--namespace=kube-system", "logs", "--selector="+anyServer, "--tail=40"))
			}
		}
		// These pods have run longest: a healthy kubelet must not have been judged inexact meanwhile.
		n.checkSource(t, "summary")
		n.kubectl(t, "--namespace=kube-system", "rollout", "restart", "deployment/metrics-server")
	})
	if !n.servedFromSecret(t, nil).Equal(certificate) {
		t.Error("a restart replaced the certificate")
	}

	// The last replica to stop removes the caBundle, and the next one sets it again.
	n.kubectl(t, "--namespace=kube-system", "scale", "deployment/metrics-server", "--replicas=0")
	must.Eventually(t, func(context.Context) error {
		left := n.kubectl(t, "get", "apiservice", "v1beta1.metrics.k8s.io",
			"--output=jsonpath={.spec.insecureSkipTLSVerify}{.spec.caBundle}")
		if left != "" {
			return fmt.Errorf("the APIService has %.20q", left)
		}
		return nil
	})
	n.kubectl(t, "--namespace=kube-system", "scale", "deployment/metrics-server", "--replicas=1")
	n.checkSafe(t)
	n.uninstall(t)
}
