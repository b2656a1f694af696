//go:build gitops

package install_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/install"
)

// installerPrograms are fetched and built once, before the scenarios run in parallel.
type installerPrograms struct {
	// condaDir is the directory with Argo CD, the programs that it needs, and Helm 3.
	condaDir string
	// fluxProgram applies objects and finds drift with Flux's library.
	fluxProgram string
}

func prepareInstallers(t *testing.T) installerPrograms {
	cache := filepath.Join(must.Get(os.UserCacheDir()), "metrics-server-test")
	return installerPrograms{condaDir: fetchArgoCD(t, cache), fluxProgram: buildFlux(t, cache)}
}

func fetchArgoCD(t *testing.T, cache string) (dir string) {
	prefix := filepath.Join(cache, "argocd-3.4.3")
	if _, err := os.Stat(prefix + "/bin/argocd"); err != nil {
		output, err := exec.CommandContext(t.Context(), "micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
			"--override-channels", "--channel", "conda-forge",
			"argocd-cli=3.4.3", "kubernetes-helm=3.19.0", "kustomize", "redis-server").CombinedOutput()
		if err != nil {
			t.Fatalf("installing Argo CD with micromamba: %v\n%s", err, output)
		}
	}
	return prefix + "/bin"
}

func buildFlux(t *testing.T, cache string) (program string) {
	program = filepath.Join(cache, "flux")
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", program)
	build.Dir = install.Root + "/test/gitops/flux"
	output, err := build.CombinedOutput()
	if err != nil {
		t.Fatalf("building with Flux's library: %v\n%s", err, output)
	}
	return program
}
