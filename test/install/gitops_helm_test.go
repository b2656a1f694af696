//go:build gitops

package install_test

import (
	"fmt"
	"testing"

	"github.com/metricsserver/metrics-server/test/harness/must"
)

// helmCommand runs Helm in an empty directory.
type helmCommand struct {
	*site
	// overInjector has the flags that a swap needs where cert-manager owns the caBundle.
	overInjector string
	// history has the setup of each revision.
	history []setup
}

func startHelm3(t *testing.T, s *site) installer {
	bin, err := s.condaDir()
	must.Succeed(t, err)
	s.Operator = s.WithHelm(bin + "/helm")
	return &helmCommand{site: s}
}

func startHelm4(_ *testing.T, s *site) installer {
	return &helmCommand{site: s, overInjector: "--force-conflicts"}
}

func (h *helmCommand) helm(t *testing.T, arguments string) {
	t.Helper()
	h.shell(t, t.TempDir(), "helm --namespace kube-system "+arguments)
}

func (h *helmCommand) apply(t *testing.T, wanted setup) {
	t.Helper()
	flags := ""
	if len(h.history) > 0 && h.history[len(h.history)-1].tlsType == "cert-manager" {
		flags = h.overInjector
	}
	h.helm(t, fmt.Sprintf("upgrade --install metrics-server oci://%s/metrics-server --version %s --reset-values "+
		"%s --values - <<END\n%s\nEND", h.charts, wanted.chartVersion(), flags, wanted.values()))
	h.history = append(h.history, wanted)
}

func (h *helmCommand) revert(t *testing.T, changes int) {
	t.Helper()
	revision := len(h.history) - changes
	h.helm(t, fmt.Sprint("rollback metrics-server ", revision))
	h.history = append(h.history, h.history[revision-1])
}

func (h *helmCommand) applyAgain(t *testing.T) { h.apply(t, h.history[len(h.history)-1]) }

// inSync has nothing to wait for, since Helm has applied all when it returns.
func (h *helmCommand) inSync(*testing.T) error { return nil }

func (h *helmCommand) uninstall(t *testing.T) { h.helm(t, "uninstall metrics-server") }
