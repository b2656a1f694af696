package install_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/install"
)

func (o operator) wantDeployRefused(t *testing.T, want string, variables ...string) {
	t.Helper()
	state := func() string {
		return o.live(t, "deployments,services", "{.items[*].metadata.resourceVersion}") + o.registered(t)
	}
	before := state()
	_, err := o.Deploy(t.Context(), append([]string{"IMAGE=" + image, "TIMEOUT=1s"}, variables...)...)
	wantError(t, err, want)
	if state() != before {
		t.Errorf("with %v, the cluster was changed", variables)
	}
}

func (o operator) testDeployRefusals(t *testing.T) {
	refuses := o.wantDeployRefused
	t.Run("bad input", func(t *testing.T) {
		refuses(t, "name the image", "IMAGE=")
		refuses(t, "not an image reference", "IMAGE=https://"+image)
		refuses(t, "unknown VARIANT ha; choose from: cert-manager custom-metrics", "VARIANT=watch,ha")
		refuses(t, "write each as --name=value", "ARGS=--v 2")
		refuses(t, "needs cert-manager", "VARIANT=cert-manager")
	})
	t.Run("without a cluster", func(t *testing.T) {
		kubeconfig := filepath.Join(t.TempDir(), "config")
		o.kubectl(t, "config", "--kubeconfig="+kubeconfig, "set-cluster", "local", "--server="+o.URL)
		o.kubectl(t, "config", "--kubeconfig="+kubeconfig, "set-credentials", "nobody", "--token=none")
		o.kubectl(t, "config", "--kubeconfig="+kubeconfig, "set-context", "local", "--cluster=local", "--user=nobody")
		o.kubectl(t, "config", "--kubeconfig="+kubeconfig, "use-context", "local")
		refuses(t, "cannot reach the cluster", "KUBECONFIG="+kubeconfig)
	})
	t.Run("a Helm release", func(t *testing.T) {
		o.uninstallAfter(t)
		_, err := o.Helm(t.Context(), "", "install", "metrics-server", install.UpstreamChart)
		must.Succeed(t, err)
		refuses(t, "If Helm installed it")
	})
	t.Run("another provider", func(t *testing.T) {
		o.uninstallAfter(t)
		o.release(t, "install",
			"{fullnameOverride: other, customMetrics: {enabled: true}, externalMetrics: {enabled: true}}")
		o.kubectl(t, "delete", "apiservice", "v1.metrics.k8s.io", "v1beta1.metrics.k8s.io")
		refuses(t, "custom.metrics.k8s.io belongs to the Service kube-system/other", "VARIANT=custom-metrics")
		refuses(t, "external.metrics.k8s.io belongs to the Service kube-system/other", "VARIANT=external-metrics")
		_, err := o.Helm(t.Context(), "", "install", "second", install.Chart, "--take-ownership",
			"--set=externalMetrics.enabled=true,image.reference="+image)
		wantError(t, err, "external.metrics.k8s.io belongs to the Service kube-system/other")
	})
	t.Run("a verified server", func(t *testing.T) {
		o.uninstallAfter(t)
		must.Succeed(t, o.ApplyUpstream(t.Context(), "registry.example.com/upstream"))
		o.injectCA(t)
		refuses(t, "against a CA that is not its own")
		_, err := o.Deploy(t.Context(), "IMAGE="+image, "TIMEOUT=1s", "VARIANT=migration")
		wantError(t, err, "were not ready")
		must.Succeed(t, o.verifiesBy(t, ""))
	})
}

// testDeployOverUpstream follows make deploy through the two ways it can fail. test/node shows it succeeding.
func (o operator) testDeployOverUpstream(t *testing.T) {
	o.uninstallAfter(t)
	must.Succeed(t, o.ApplyUpstream(t.Context(), "registry.example.com/upstream"))
	o.kubectl(t, "patch", deployment, "--type=json",
		`--patch=[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--node-selector=pool"}]`)
	const pinned = image + ":v1@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	deploy := func(variant string) (string, error) {
		return o.Deploy(t.Context(), "IMAGE="+pinned, "TIMEOUT=1s", "VARIANT="+variant,
			"ARGS=--kubelet-insecure-tls --node-selector=pool!=spot")
	}

	output, err := deploy("custom-metrics")
	wantError(t, err, "were not ready within 1s")
	o.wantRegistered(t, "while the rollout is stuck", "v1beta1.metrics.k8s.io")
	if strings.Count(output, "is dropped") != 1 || !strings.Contains(output, "--node-selector=pool is dropped") {
		t.Errorf("want a note about --node-selector alone:\n%s", output)
	}
	got := o.live(t, deployment,
		"{..containers[0].image} {..containers[0].args[-3:]} {.spec.template.spec.volumes[*].name}")
	if want := pinned + " --enable-custom-metrics --kubelet-insecure-tls --node-selector=pool!=spot tmp"; got != want {
		t.Errorf("the Deployment has %s, want %s", got, want)
	}

	o.finishRollout(t)
	_, err = deploy("custom-metrics,external-metrics")
	wantError(t, err, "were not ready")
	o.keepCertificate(t)
	_, err = deploy("custom-metrics,external-metrics")
	wantError(t, err, "kube-apiserver cannot use it")
	must.Succeed(t, o.verifiesBy(t, "metrics-server-tls"))
	o.wantRegistered(t, "after the rollout",
		"v1.metrics.k8s.io v1beta1.custom.metrics.k8s.io v1beta1.external.metrics.k8s.io v1beta1.metrics.k8s.io "+
			"v1beta2.custom.metrics.k8s.io")

	output, err = deploy("")
	wantError(t, err, "were not ready")
	if !strings.Contains(output, "--enable-external-metrics is dropped; add external-metrics to VARIANT") {
		t.Errorf("want a note that names the component:\n%s", output)
	}
	o.wantRegistered(t, "with both turned off", "v1.metrics.k8s.io v1beta1.metrics.k8s.io")
}

func TestMakeGivesARGSToOneTarget(t *testing.T) {
	for arguments, want := range map[string]bool{"image deploy": false, "image": true} {
		args := append([]string{"--dry-run", "-C", install.Root, "ARGS=--flag"}, strings.Fields(arguments)...)
		output, err := exec.CommandContext(t.Context(), "make", args...).CombinedOutput()
		if err != nil || strings.Contains(string(output), "--flag") != want {
			t.Errorf("make %s: got %v and\n%s", arguments, err, output)
		}
	}
}
