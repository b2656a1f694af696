//go:build gitops

package install_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/metricsserver/metrics-server/test/harness/must"
)

const helmReleaseExample = "flux-helmrelease.yaml"

// kustomization applies the repository as a Flux Kustomization with pruning does. It uses Flux's library, and Flux's
// controllers do not run.
type kustomization struct {
	repository
	flux, inventory string
}

func startKustomization(t *testing.T, s *site) installer {
	flux, err := s.fluxProgram()
	must.Succeed(t, err)
	inventory := filepath.Join(t.TempDir(), "inventory")
	return kustomization{repository: newRepository(t, s), flux: flux, inventory: inventory}
}

// reconcile returns the objects that it has changed.
func (k kustomization) reconcile(t *testing.T) string {
	t.Helper()
	return k.shell(t, k.app(), fmt.Sprintf("kubectl kustomize | '%s' apply '%s'", k.flux, k.inventory))
}

func (k kustomization) apply(t *testing.T, wanted setup) {
	k.commitKustomization(t, wanted)
	k.reconcile(t)
}

func (k kustomization) revert(t *testing.T, changes int) {
	k.revertCommits(t, changes)
	k.reconcile(t)
}

func (k kustomization) applyAgain(t *testing.T) { k.reconcile(t) }

func (k kustomization) inSync(t *testing.T) error {
	hasBundle := func() bool { return k.live(t, mainAPIService, "{.spec.caBundle}") != "" }
	hadBundle := hasBundle()
	changed := k.reconcile(t)
	if changed == "" {
		return nil
	}
	// Flux reads an object, and compares it with a dry run. A write between the two looks like drift, once.
	isOnlyAPIService := strings.TrimSpace(changed) == "APIService/v1beta1.metrics.k8s.io configured"
	if isOnlyAPIService && !hadBundle && hasBundle() {
		return errors.New("the server set the caBundle while Flux compared")
	}
	t.Fatalf("these had drifted:\n%s", changed)
	return nil
}

func (k kustomization) uninstall(t *testing.T) {
	k.shell(t, k.app(), fmt.Sprintf("'%s' apply '%s' </dev/null", k.flux, k.inventory))
}

// helmRelease upgrades once for each commit, with Helm 4, as the HelmRelease of the docs has Flux do.
type helmRelease struct {
	repository
	flux string
}

func startHelmRelease(t *testing.T, s *site) installer {
	flux, err := s.fluxProgram()
	must.Succeed(t, err)
	return helmRelease{repository: newRepository(t, s), flux: flux}
}

func (h helmRelease) apply(t *testing.T, wanted setup) {
	h.commitExample(t, helmReleaseExample, wanted)
	h.applyAgain(t)
}

func (h helmRelease) revert(t *testing.T, changes int) {
	h.revertCommits(t, changes)
	h.applyAgain(t)
}

func (h helmRelease) applyAgain(t *testing.T) {
	t.Helper()
	all := parse(t, readFile(t, filepath.Join(h.app(), helmReleaseExample)))
	const source = "OCIRepository/metrics-server"
	_, err := h.Helm(t.Context(), all.field(t, "HelmRelease/metrics-server", "{.spec.values}"),
		"upgrade", "--install", "metrics-server", all.field(t, source, "{.spec.url}"),
		"--version="+all.field(t, source, "{.spec.ref.tag}"), "--reset-values", "--values=-", "--force-conflicts")
	must.Succeed(t, err)
}

func (h helmRelease) inSync(t *testing.T) error {
	// Helm adds these marks to what it applies, and Flux does the same before it compares.
	drift := h.shell(t, h.dir, fmt.Sprintf(`helm --namespace kube-system get manifest metrics-server |
		kubectl annotate --local --filename - --output json \
			meta.helm.sh/release-name=metrics-server meta.helm.sh/release-namespace=kube-system |
		kubectl label --local --filename - --output json --overwrite app.kubernetes.io/managed-by=Helm |
		'%s' drift`, h.flux))
	if drift != "" {
		return errors.New("Flux would correct: " + drift)
	}
	return nil
}

func (h helmRelease) uninstall(t *testing.T) {
	h.shell(t, h.dir, "helm --namespace kube-system uninstall metrics-server")
}
