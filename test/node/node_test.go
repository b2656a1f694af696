//go:build realnode

package node

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metrics "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/metricsserver/metrics-server/test/install"
)

// TestRealNode's parts share the node. Each installs what it needs, so any can run alone.
func TestRealNode(t *testing.T) {
	nodeTarget.only(t)
	n := startNode(t)
	for i, part := range []struct {
		name string
		test func(*testing.T)
	}{
		{"kubectl top from both sources", n.testBothSources},
		{"the HPA scales under load", n.testAutoscaler},
		{"a rolling restart has no gap", n.testRollingRestart},
		{"extras", n.testExtras},
		{"kubectl usage", n.testPlugin},
		{"replacing upstream's manifests", n.testReplacingManifests},
		{"replacing upstream's release", n.testReplacingRelease},
		{"a certificate from Helm is verified", n.testHelmCertificate},
		{"a token from a kubelet's request is worth little", n.testKubeletToken},
		{"the server keeps its own certificate", n.testSelfManagedCertificate},
		{"mistakes are diagnosed", n.testDiagnosis},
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
	must(t, n.ApplyUpstream(t.Context(), serverImage))
	resource := n.checkUsage(t)
	n.checkSource(t, "resource")

	n.uninstall(t)
	n.deploy(t)
	summary := n.checkUsage(t)
	n.checkSource(t, "summary")

	must(t, errors.Join(
		near("the Summary's millicores", summary["spinning/app"].millicores, resource["spinning/app"].millicores, 0.05),
		near("the Summary's MiB", summary["holding/app"].mebibytes, resource["holding/app"].mebibytes, 0.02)))
}

func (n realNode) testAutoscaler(t *testing.T) {
	n.deploy(t)
	n.kubectl(t, "wait", "deployment/scaled", "--for=jsonpath={.status.readyReplicas}=3", "--timeout="+patience.String())
	eventually(t, func() error {
		autoscaler, err := n.Client.AutoscalingV1().HorizontalPodAutoscalers(metav1.NamespaceDefault).Get(t.Context(), "scaled", metav1.GetOptions{})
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
	n.withoutGap(t, func() { n.kubectl(t, "--namespace=kube-system", "rollout", "restart", "deployment/metrics-server") })
	if after := pods(); strings.Contains(before, after) {
		t.Errorf("%s was not replaced", after)
	}
}

// upstreamRetries allows for what nothing outside upstream's process can prevent: as it exits, it
// answers a request on an open connection with Retry-After, which kubectl and the HPA obey.
// A refused connection or an incomplete answer still fails.
const upstreamRetries = 1

func (n realNode) testReplacingManifests(t *testing.T) {
	n.retries = upstreamRetries
	n.uninstall(t)
	must(t, n.ApplyUpstream(t.Context(), upstreamImage()))
	n.withoutGap(t, func() { n.deploy(t) })
	n.checkV1(t)

	// Going back, as docs/replacing-upstream.md describes it.
	n.kubectl(t, "delete", "apiservice", "v1.metrics.k8s.io")
	must(t, n.ApplyUpstream(t.Context(), upstreamImage()))
	n.awaitRollout(t)
	eventually(t, func() error { return n.queryEverything(t.Context()) })
	n.kubectl(t, "create", "namespace", "short-lived")
	n.kubectl(t, "delete", "namespace", "short-lived", "--timeout="+patience.String())
}

func (n realNode) testReplacingRelease(t *testing.T) {
	n.retries = upstreamRetries
	n.uninstall(t)
	repository, tag, _ := strings.Cut(upstreamImage(), ":")
	values := fmt.Sprintf("replicas: 2\nimage: {repository: %s, tag: %s}", repository, tag)
	n.helm(t, values, "install", "metrics-server", install.UpstreamChart, "--values=-")
	n.awaitRollout(t)
	upgrade := []string{"upgrade", "metrics-server", install.Chart, "--values=-", "--set=image.reference=" + serverImage}
	n.withoutGap(t, func() {
		_, err := n.HandOver(t.Context(), values, upgrade...)
		must(t, err)
		n.helm(t, values, upgrade...)
		n.checkV1(t)
	})
}

func (n realNode) checkV1(t *testing.T) {
	t.Helper()
	eventually(t, func() error {
		_, err := get[metrics.NodeMetrics](t.Context(), n, "/apis/metrics.k8s.io/v1/nodes/"+nodeName)
		return err
	})
}

func (n realNode) testHelmCertificate(t *testing.T) {
	n.uninstall(t)
	settings := []string{"metrics-server", install.Chart, "--set=tls.type=helm,image.reference=" + serverImage}
	n.helm(t, "", append([]string{"install"}, settings...)...)
	n.checkV1(t)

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
	eventually(t, func() error {
		if err := n.queryEverything(t.Context()); err == nil || !strings.Contains(err.Error(), "unknown authority") {
			return fmt.Errorf("with a wrong CA, a request gave: %s", fmt.Sprint(err))
		}
		return nil
	})
}
