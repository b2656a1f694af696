//go:build realnode

package node

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/install"
)

// TestRealNode's parts share the node. Each installs what it needs, so any can run alone:
// make test-node RUN=/failover.
func TestRealNode(t *testing.T) {
	nodeTarget.only(t)
	n := startNode(t)
	for i, part := range []struct {
		name string
		test func(*testing.T)
	}{
		{"kubectl top from both sources", n.testBothSources},
		{"a rolling restart has no gap", n.testRollingRestart},
		{"the HPA scales under load", n.testAutoscaler},
		{"a pod is replaced under its name", n.testReplacedPod},
		{"failover moves the traffic", n.testFailover},
		{"extras and kubectl usage", n.testExtras},
		{"replacing upstream's manifests", n.testReplacingManifests},
		{"replacing upstream's release", n.testReplacingRelease},
		{"upgrading the last release", n.testUpgradingTheRelease},
		{"a first Helm install, then a certificate from Helm", n.testHelmCertificate},
		{"kubelets get a least-privilege token", n.testKubeletToken},
		{"the server keeps its own certificate", n.testSelfManagedCertificate},
		{"mistakes are diagnosed", n.testDiagnosis},
		{"the first ten minutes", n.testFirstTenMinutes},
	} {
		passed := t.Run(part.name, func(t *testing.T) {
			defer n.explainFailure(t)
			part.test(t)
		})
		if i == 0 && !passed {
			t.Fatal("without working metrics, the other parts could only time out")
		}
	}
}

func (n realNode) testBothSources(t *testing.T) {
	// Our image alone, under a role that has nodes/metrics and not nodes/stats.
	must.Succeed(t, n.ApplyUpstream(t.Context(), serverImage))
	resource := n.checkUsage(t)
	n.checkSource(t, "resource")

	n.firstInstall(t, func() { n.deploy(t) })
	summary := n.checkUsage(t)
	n.checkSource(t, "summary")

	must.Succeed(t, errors.Join(
		near("the Summary's millicores", summary["spinning/app"].millicores, resource["spinning/app"].millicores, 0.05),
		near("the Summary's MiB", summary["holding/app"].mebibytes, resource["holding/app"].mebibytes, 0.02)))
}

func (n realNode) testAutoscaler(t *testing.T) {
	n.deploy(t)
	n.kubectl(t, "wait", "deployment/scaled", "--for=jsonpath={.status.readyReplicas}=3",
		"--timeout="+must.Patience.String())
	must.Eventually(t, func(context.Context) error {
		autoscaler, err := n.Client.AutoscalingV1().HorizontalPodAutoscalers(metav1.NamespaceDefault).Get(t.Context(),
			"scaled", metav1.GetOptions{})
		if err != nil {
			return err
		}
		utilization := autoscaler.Status.CurrentCPUUtilizationPercentage
		if utilization == nil {
			return errors.New("the HPA has no utilization")
		}
		return near("the utilization of pods that spin at their request", float64(*utilization), 100, 0.1)
	})
}

func (n realNode) testRollingRestart(t *testing.T) {
	n.deploy(t)
	pods := func() string { return n.kubectl(t, "--namespace=kube-system", "get", "pods", "--output=name") }
	before := pods()
	n.withoutGap(t,
		func() { n.kubectl(t, "--namespace=kube-system", "rollout", "restart", "deployment/metrics-server") })
	if after := pods(); strings.Contains(before, after) {
		t.Errorf("%s was not replaced", after)
	}
}

func (n realNode) testHelmCertificate(t *testing.T) {
	settings := []string{"metrics-server", install.Chart, "--set=image.reference=" + serverImage}
	n.firstInstall(t, func() { n.helm(t, "", append([]string{"install"}, settings...)...) })
	settings = append(settings, "--set=tls.type=helm")
	n.withoutGap(t, func() { n.helm(t, "", append([]string{"upgrade"}, settings...)...) })

	// A renewal, as docs/certificate.md describes it.
	n.withoutGap(t, func() {
		n.kubectl(t, "--namespace=kube-system", "delete", "secret", "metrics-server")
		n.helm(t, "", append([]string{"upgrade"}, settings...)...)
	})

	n.checkWrongCAFails(t)
}

// Being Available proves nothing, since some versions probe without verifying.
func (n realNode) checkWrongCAFails(t *testing.T) {
	n.kubectl(t, "patch", "apiservice", "v1beta1.metrics.k8s.io", "--type=merge",
		fmt.Sprintf(`--patch={"spec": {"caBundle": %q}}`, base64.StdEncoding.EncodeToString(n.CA.CertPEM)))
	must.Eventually(t, func(context.Context) error {
		if err := n.queryEverything(t.Context()); err == nil || !strings.Contains(err.Error(), "unknown authority") {
			return fmt.Errorf("with a wrong CA, a request gave: %s", fmt.Sprint(err))
		}
		return nil
	})
}
