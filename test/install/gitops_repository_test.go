//go:build gitops

package install_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/install"
)

// repository is a fleet's Git repository. Its directory app holds the install.
type repository struct {
	*site
	dir string
}

func newRepository(t *testing.T, s *site) repository {
	r := repository{site: s, dir: t.TempDir()}
	r.git(t, "init --initial-branch=main")
	return r
}

func (r repository) git(t *testing.T, arguments string) {
	t.Helper()
	r.shell(t, r.dir, "git -c user.name=test -c user.email=test@example.com "+arguments)
}

func (r repository) app() string { return filepath.Join(r.dir, "app") }

// commit replaces the directory app by what write puts there.
func (r repository) commit(t *testing.T, write func()) {
	t.Helper()
	must.Succeed(t, os.RemoveAll(r.app()))
	must.Succeed(t, os.Mkdir(r.app(), 0o700))
	write()
	r.git(t, "add --all")
	r.git(t, "commit --message=Change")
}

func (r repository) revertCommits(t *testing.T, count int) {
	t.Helper()
	r.git(t, fmt.Sprintf("revert --no-commit HEAD~%d..HEAD", count))
	r.git(t, "commit --message=Revert")
}

// example returns a file of docs/gitops, changed to name a setup's chart and values.
func (r repository) example(t *testing.T, name string, wanted setup) string {
	return strings.NewReplacer("registry.example.com/charts", r.charts, currentVersion, wanted.chartVersion(),
		": {}\n", ": "+wanted.values()+"\n").Replace(readFile(t, install.Root+"/docs/gitops/"+name))
}

func (r repository) commitExample(t *testing.T, name string, wanted setup) {
	r.commit(t, func() { writeFile(t, filepath.Join(r.app(), name), r.example(t, name, wanted)) })
}

// commitKustomization copies the manifests into the repository, as a fleet without remote bases does.
func (r repository) commitKustomization(t *testing.T, wanted setup) {
	r.commit(t, func() {
		kustomization := filepath.Join(r.app(), "kustomization.yaml")
		if wanted.origin == upstream {
			objects, err := r.Helm(t.Context(), wanted.values(), "template", "metrics-server", install.UpstreamChart,
				"--set=asManifests=true", "--values=-")
			must.Succeed(t, err)
			writeFile(t, filepath.Join(r.app(), "components.yaml"), objects)
			writeFile(t, kustomization, "resources: [components.yaml]")
			return
		}
		checkout := install.Root
		if wanted.origin == previous {
			checkout = r.previousCheckout
		}
		must.Succeed(t, os.CopyFS(filepath.Join(r.app(), "manifests"), os.DirFS(checkout+"/manifests")))
		var components []string
		if wanted.customMetrics {
			components = append(components, "manifests/components/custom-metrics")
		}
		if wanted.migration {
			components = append(components, "manifests/components/migration")
		}
		writeFile(t, kustomization, fmt.Sprintf(
			"resources: [manifests/base]\ncomponents: [%s]\nimages: [{name: %s, newName: %q}]",
			strings.Join(components, ", "), image, r.imageOf(wanted)))
	})
}
