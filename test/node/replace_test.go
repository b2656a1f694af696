//go:build realnode

package node

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	metrics "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/install"
)

// upstreamRetries allows for what nothing outside upstream's process can prevent: as it exits, it
// answers a request on an open connection with Retry-After, which kubectl and the HPA obey.
const upstreamRetries = 1

// swapping allows a second's worth of failed requests for each of upstream's pods. They have no shutdown delay, and
// kube-proxy may take that long to stop routing to them.
func (n realNode) swapping(t *testing.T, pods int, change func()) {
	t.Helper()
	n.awaitAnswers(t)
	polls := n.poll(t, func() {
		change()
		n.awaitRollout(t)
		n.awaitAnswers(t)
	})
	failures := 0
	polls.allow(t, func(poll) bool {
		failures++
		return failures <= pods*int(time.Second/queryInterval)
	})
}

func (n realNode) checkV1(t *testing.T) {
	t.Helper()
	must.Eventually(t, func(context.Context) error {
		_, err := get[metrics.NodeMetrics](t.Context(), n, "/apis/metrics.k8s.io/v1/nodes/"+nodeName)
		return err
	})
}

// checkSafe expects the plain install's defaults to be in force.
func (n realNode) checkSafe(t *testing.T) {
	t.Helper()
	n.checkV1(t)
	for _, name := range []string{"v1beta1.metrics.k8s.io", "v1.metrics.k8s.io"} {
		// "LS0t" begins PEM in base64.
		got := n.kubectl(t, "get", "apiservice", name,
			"--output=jsonpath={.spec.insecureSkipTLSVerify}{.spec.caBundle}")
		if !strings.HasPrefix(got, "LS0t") {
			t.Errorf("%s does not verify the server: %.20q", name, got)
		}
	}
	flags := n.kubectl(t, "--namespace=kube-system", "get", "deployment/metrics-server", "--output=jsonpath={..args}")
	must.Succeed(t, mentions(flags, "--kubelet-service-account="))
}

// checkNothingLeft waits until none of the kinds has an object that upstream lacks.
func (n realNode) checkNothingLeft(t *testing.T, kinds string) {
	t.Helper()
	must.Eventually(t, func(context.Context) error {
		names := n.kubectl(t, "--namespace=kube-system", "get", kinds, "--output=name")
		for name := range strings.FieldsSeq(names) {
			if _, ours, _ := strings.Cut(name, "metrics-server-"); ours != "" && !strings.HasSuffix(ours, "reader") &&
				!strings.Contains(name, "sh.helm.release") || strings.HasSuffix(name, "/v1.metrics.k8s.io") {
				return fmt.Errorf("%s is left", name)
			}
		}
		return nil
	})
}

const installedKinds = "apiservices,secrets,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings"

// goingBack allows incomplete answers, since upstream can turn ready before it has every pod's values.
func (n realNode) goingBack(t *testing.T, change func()) {
	t.Helper()
	n.awaitAnswers(t)
	polls := n.poll(t, func() {
		change()
		n.awaitRollout(t)
		n.awaitAnswers(t)
	})
	polls.allow(t, func(p poll) bool { return isIncomplete(p.err) })
}

func (n realNode) testReplacingManifests(t *testing.T) {
	n.retries = upstreamRetries
	n.deploy(t)
	n.uninstall(t)
	n.checkNothingLeft(t, installedKinds+",leases")
	upstream, err := n.UpstreamManifests(t.Context(), upstreamImage())
	must.Succeed(t, err)
	must.Succeed(t, n.Apply(t.Context(), upstream))
	n.swapping(t, 1, func() { n.deploy(t) })
	n.checkSafe(t)

	n.goingBack(t, func() {
		must.Succeed(t, n.Apply(t.Context(), upstream))
		n.kubectl(t, "delete", "apiservice", "v1.metrics.k8s.io")
	})
	n.kubectl(t, "create", "namespace", "short-lived")
	n.kubectl(t, "delete", "namespace", "short-lived", "--timeout="+must.Patience.String())
}

func (n realNode) testReplacingRelease(t *testing.T) {
	n.retries = upstreamRetries
	n.uninstall(t)
	repository, tag, _ := strings.Cut(upstreamImage(), ":")
	values := fmt.Sprintf("replicas: 2\nimage: {repository: %s, tag: %s}", repository, tag)
	n.helm(t, values, "install", "metrics-server", install.UpstreamChart, "--values=-")
	n.awaitRollout(t)
	upgrade := []string{
		"upgrade", "metrics-server", install.Chart, "--values=-", "--set=image.reference=" + serverImage,
	}
	n.swapping(t, 2, func() {
		notes := n.helm(t, values, append(upgrade, "--set=migration.enabled=true")...)
		must.Succeed(t, mentions(notes, "upgrade again with migration.enabled=false"))
	})
	n.withoutGap(t, func() {
		n.helm(t, values, upgrade...)
		n.checkSafe(t)
	})

	n.goingBack(t, func() { n.helm(t, "", "rollback", "metrics-server", "1") })
	n.checkNothingLeft(t, installedKinds)
}

// previousRelease is a checkout of it, or empty.
func previousRelease() string { return os.Getenv("RELEASE") }

func (n realNode) testUpgradingTheRelease(t *testing.T) {
	if previousRelease() == "" {
		t.Skip("set RELEASE to a checkout of the last release")
	}
	t.Run("make deploy", func(t *testing.T) {
		n.uninstall(t)
		n.shell(t, previousRelease(), "make --silent deploy VARIANT= ARGS= IMAGE="+releaseImage)
		n.withoutGap(t, func() { n.deploy(t) })
		n.checkSafe(t)
	})
	t.Run("Helm", func(t *testing.T) {
		n.uninstall(t)
		n.helm(t, "", "install", "metrics-server", previousRelease()+"/charts/metrics-server",
			"--set=image.reference="+releaseImage)
		upgrade := []string{
			"upgrade", "metrics-server", install.Chart, "--set=image.reference=" + serverImage, "--wait",
		}
		n.withoutGap(t, func() {
			n.helm(t, "", upgrade...)
			n.checkSafe(t)
		})
		n.withoutGap(t, func() { n.helm(t, "", "rollback", "metrics-server", "1") })
	})
}
