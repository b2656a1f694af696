//go:build gitops

package install_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/metricsserver/metrics-server/test/harness/cluster/binaries"
	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/install"
)

// installerPrograms fetches or builds each program once, when the first scenario needs it.
type installerPrograms struct {
	// condaDir returns the directory with Argo CD, the programs that it needs, and Helm 3.
	condaDir func() (string, error)
	// fluxProgram returns the program that applies objects and finds drift with Flux's library.
	fluxProgram func() (string, error)
}

func newInstallerPrograms(t *testing.T) installerPrograms {
	cache := must.Get(binaries.CacheDir())
	return installerPrograms{
		condaDir:    sync.OnceValues(func() (string, error) { return fetchArgoCD(t.Context(), cache) }),
		fluxProgram: sync.OnceValues(func() (string, error) { return buildFlux(t.Context(), cache) }),
	}
}

func fetchArgoCD(ctx context.Context, cache string) (dir string, err error) {
	prefix := filepath.Join(cache, "argocd-3.4.3")
	dir = filepath.Join(prefix, "bin")
	if _, err := os.Stat(filepath.Join(dir, "argocd")); err == nil {
		return dir, nil
	}
	output, err := exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge",
		"argocd-cli=3.4.3", "kubernetes-helm=3.19.0", "kustomize", "redis-server").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("installing Argo CD with micromamba: %w\n%s", err, output)
	}
	return dir, nil
}

func buildFlux(ctx context.Context, cache string) (program string, err error) {
	program = filepath.Join(cache, "flux")
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", program)
	build.Dir = install.Root + "/test/gitops/flux"
	output, err := build.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("building with Flux's library: %w\n%s", err, output)
	}
	return program, nil
}
