package install_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/install"
)

// registered lists the APIServices that point at a Service.
func (o operator) registered(t *testing.T) string {
	t.Helper()
	return o.live(t, "apiservices", "{.items[?(@.spec.service)].metadata.name}")
}

func (o operator) wantRegistered(t *testing.T, when, want string) {
	t.Helper()
	if got := o.registered(t); got != want {
		t.Errorf("%s, the APIServices are %q, want %q", when, got, want)
	}
}

// finishRollout writes the status that the Deployment controller would.
func (o operator) finishRollout(t *testing.T) {
	t.Helper()
	status := fmt.Sprintf(
		`{"status": {"observedGeneration": %s, "replicas": %[2]s, "updatedReplicas": %[2]s, `+
			`"readyReplicas": %[2]s, "availableReplicas": %[2]s}}`,
		o.live(t, deployment, "{.metadata.generation}"), o.live(t, deployment, "{.spec.replicas}"))
	o.kubectl(t, "patch", deployment, "--subresource=status", "--type=merge", "--patch="+status)
}

func (o operator) testUpgrade(t *testing.T) {
	values := readFile(t, "testdata/values.yaml")
	for name, upgrade := range map[string]func(*testing.T) string{
		"with the values file": func(t *testing.T) string { return o.release(t, "upgrade", values) },
		"with --reuse-values":  func(t *testing.T) string { return o.release(t, "upgrade", "", "--reuse-values") },
	} {
		t.Run(name, func(t *testing.T) {
			o.uninstallAfter(t)
			_, err := o.Helm(t.Context(), values, "install", "metrics-server", install.UpstreamChart, "--values=-")
			must.Succeed(t, err)
			identity := func() string {
				return o.kubectl(t, "get", deployment, "service/metrics-server", "serviceaccount/metrics-server",
					"apiservice/v1beta1.metrics.k8s.io",
					"--output=jsonpath={.items[*].metadata.uid} {.items[*].spec.selector}")
			}
			before := identity()

			notes := upgrade(t)
			const first = "NOTES:\nOne step is left. After the rollout, run the same helm upgrade again"
			if !strings.Contains(notes, first) || strings.Contains(notes, "kubeadm") {
				t.Errorf("want notes that first ask for a second upgrade, with nothing on kubeadm:\n%s", notes)
			}
			if after := identity(); after != before {
				t.Errorf("objects or selectors changed from %s to %s", before, after)
			}
			if got, want := o.live(t, deployment,
				"{..containers[0].image} {..containers[0].args[-2]}"), image+" --kubelet-insecure-tls"; got != want {
				t.Errorf("the Deployment has %s, want %s", got, want)
			}
			upgrade(t)
			o.wantRegistered(t, "while upstream's pods remain", "v1beta1.metrics.k8s.io")
			must.Succeed(t, o.verifiesBy(t, ""))
			// --reuse-values brings upstream's default of tls.type.
			secret := ""
			o.finishRollout(t)
			if !strings.Contains(name, "reuse") {
				secret = "metrics-server-tls"
				t.Run("a pod starts", o.keepCertificate)
			}
			upgrade(t)
			o.wantRegistered(t, "after the rollout", "v1.metrics.k8s.io v1beta1.metrics.k8s.io")
			must.Succeed(t, o.verifiesBy(t, secret))

			_, err = o.Helm(t.Context(), "", "rollback", "metrics-server", "1")
			must.Succeed(t, err)
			o.wantRegistered(t, "after going back", "v1beta1.metrics.k8s.io")
			must.Succeed(t, o.verifiesBy(t, ""))
		})
	}
}

func (o operator) decoded(t *testing.T, object, template string) []byte {
	t.Helper()
	content, err := base64.StdEncoding.DecodeString(o.live(t, object, template))
	must.Succeed(t, err)
	return content
}

// checkTrusted verifies a certificate as kube-apiserver would.
func (o operator) checkTrusted(t *testing.T, certificate *x509.Certificate) {
	t.Helper()
	for _, name := range []string{"apiservice/v1beta1.metrics.k8s.io", "apiservice/v1.metrics.k8s.io"} {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(o.decoded(t, name, "{.spec.caBundle}"))
		if _, err := certificate.Verify(
			x509.VerifyOptions{Roots: roots, DNSName: "metrics-server.kube-system.svc"}); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func (o operator) testHelmCertificate(t *testing.T) {
	o.uninstallAfter(t)
	const values = "tls: {type: helm, helm: {certDurationDays: 30}}"
	// apply returns the installed certificate, and what makes the pods restart.
	apply := func(flags ...string) (*x509.Certificate, string) {
		o.release(t, "upgrade", values, append(flags, "--install")...)
		pair, err := tls.X509KeyPair(o.decoded(t, "secret/metrics-server", `{.data.tls\.crt}`),
			o.decoded(t, "secret/metrics-server", `{.data.tls\.key}`))
		must.Succeed(t, err)
		o.checkTrusted(t, pair.Leaf)
		return pair.Leaf, o.live(t, deployment, "{.spec.template.metadata.annotations}")
	}

	first, firstPods := apply()
	if lifetime := first.NotAfter.Sub(first.NotBefore); lifetime.Round(time.Hour) != 30*24*time.Hour {
		t.Errorf("the certificate lasts %s", lifetime)
	}
	if kept, pods := apply(); !kept.Equal(first) || pods != firstPods {
		t.Error("an upgrade replaced the certificate or the pods")
	}
	o.kubectl(t, "delete", "secret/metrics-server")
	renewed, pods := apply()
	if renewed.Equal(first) || pods == firstPods {
		t.Error("a renewal kept the certificate or the pods")
	}
	o.checkTrusted(t, first)
	if fresh, _ := apply("--set=tls.helm.lookup=false"); fresh.Equal(renewed) {
		t.Error("without lookup, an upgrade kept the certificate")
	}
}

func (o operator) testExistingSecret(t *testing.T) {
	o.uninstallAfter(t)
	serving, err := o.CA.Serving("metrics-server", "metrics-server.kube-system.svc")
	must.Succeed(t, err)
	pair, err := serving.TLS()
	must.Succeed(t, err)
	stem := filepath.Join(t.TempDir(), "tls")
	must.Succeed(t, serving.Write(stem))
	files := []string{"--from-file=" + stem + ".crt", "--from-file=" + stem + ".key"}
	o.kubectl(t, append([]string{"create", "secret", "generic", "without-authority"}, files...)...)
	o.kubectl(t, append([]string{"create", "secret", "generic", "with-authority", "--from-file=ca.crt=" + o.CAFile},
		files...)...)

	for settings, verified := range map[string]bool{
		"name=with-authority": true,
		"name=with-authority,tls.existingSecret.lookup=false":           false,
		"name=without-authority":                                        false,
		"name=without-authority,apiService.insecureSkipTLSVerify=false": true,
	} {
		o.release(t, "upgrade", "tls: {type: existingSecret}", "--install", "--set=tls.existingSecret."+settings)
		if verified {
			o.checkTrusted(t, pair.Leaf)
		} else if got := o.live(t, "apiservice/v1.metrics.k8s.io", "{.spec.insecureSkipTLSVerify}"); got != "true" {
			t.Errorf("with %s, insecureSkipTLSVerify is %q", settings, got)
		}
	}
}
