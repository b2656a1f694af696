//go:build gitops

package install_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/metricsserver/metrics-server/test/harness/cluster/process"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

const (
	application        = "application/metrics-server"
	applicationExample = "argocd-application.yaml"
)

// argoCD is Argo CD's application controller and repository server, with the Application of the docs.
type argoCD struct {
	repository
	// withChart means that Git holds the Application. Otherwise Git holds a kustomization, which the Application names.
	withChart bool
}

func startArgoWithChart(t *testing.T, s *site) installer {
	startArgoCD(t, s)
	return argoCD{repository: newRepository(t, s), withChart: true}
}

func startArgoWithKustomize(t *testing.T, s *site) installer {
	startArgoCD(t, s)
	return argoCD{repository: newRepository(t, s)}
}

func startArgoCD(t *testing.T, s *site) {
	for _, kind := range []string{"Application", "AppProject", "ApplicationSet"} {
		must.Succeed(t, s.Apply(t.Context(), fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]ss.argoproj.io}
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]ss}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`, kind, strings.ToLower(kind))))
	}
	settings := readFile(t, "testdata/argocd.yaml")
	must.Eventually(t, func(ctx context.Context) error { return s.Apply(ctx, settings) })

	bin, err := s.condaDir()
	must.Succeed(t, err)
	dir := shortTempDir(t)
	port := func() string { return fmt.Sprint(must.Get(process.FreePort())) }
	redis, repoServer := port(), port()
	as := func(part string) []string {
		return []string{
			"ARGOCD_BINARY_NAME=" + part, "PATH=" + bin + ":" + os.Getenv("PATH"),
			"ARGOCD_FAKE_IN_CLUSTER=true", "ARGOCD_GPG_ENABLED=false", "ARGOCD_TLS_DATA_PATH=" + dir,
			"ARGOCD_SSH_DATA_PATH=" + dir, "ARGOCD_PLUGINSOCKFILEPATH=" + dir, "ARGOCD_ASK_PASS_SOCK=" + dir + "/ask",
		}
	}
	s.daemon(t, nil, bin+"/redis-server", "--bind", "127.0.0.1", "--port", redis, "--save", "")
	s.daemon(t, as("argocd-repo-server"), bin+"/argocd", "--redis=127.0.0.1:"+redis,
		"--address=127.0.0.1", "--port="+repoServer, "--metrics-address=127.0.0.1", "--metrics-port="+port())
	s.daemon(t, as("argocd-application-controller"), bin+"/argocd", "--redis=127.0.0.1:"+redis,
		"--kubeconfig="+s.Kubeconfig, "--namespace=argocd", "--repo-server=127.0.0.1:"+repoServer,
		"--commit-server=127.0.0.1:"+port(), "--metrics-port="+port())
}

func (a argoCD) apply(t *testing.T, wanted setup) {
	if a.withChart {
		a.commitExample(t, applicationExample, wanted)
	} else {
		a.commitKustomization(t, wanted)
	}
	a.notify(t)
}

func (a argoCD) revert(t *testing.T, changes int) {
	a.revertCommits(t, changes)
	a.notify(t)
}

// notify does what a parent Application and a webhook would do after a push.
func (a argoCD) notify(t *testing.T) {
	if a.withChart {
		a.kubectl(t, "--namespace=argocd", "apply", "--filename="+a.app())
	} else {
		source := fmt.Sprintf("  source: {repoURL: 'file://%s', path: app, targetRevision: main}\n  syncPolicy:", a.dir)
		must.Succeed(t, a.Apply(t.Context(), regexp.MustCompile(`(?s)  source:.*  syncPolicy:`).
			ReplaceAllString(a.example(t, applicationExample, setup{}), source), "--namespace=argocd"))
	}
	a.refresh(t)
}

func (a argoCD) refresh(t *testing.T) {
	a.kubectl(t, "--namespace=argocd", "annotate", "--overwrite", application, "argocd.argoproj.io/refresh=normal")
}

func (a argoCD) applyAgain(t *testing.T) {
	a.kubectl(t, "--namespace=argocd", "patch", application, "--type=merge",
		`--patch={"operation": {"sync": {"prune": true}}}`)
}

func (a argoCD) inSync(t *testing.T) error {
	// Argo CD removes the annotation and the operation once it has done them.
	status := a.kubectl(t, "--namespace=argocd", "get", application, `--output=jsonpath=`+
		`{.metadata.annotations.argocd\.argoproj\.io/refresh}{.operation}{.status.sync.status} `+
		`{.status.operationState.phase}: {.status.operationState.message} {.status.conditions} `+
		`{.status.resources[?(@.status=="OutOfSync")].name}`)
	if !strings.HasPrefix(status, "Synced Succeeded") {
		return errors.New("the Application has " + status)
	}
	return nil
}

func (a argoCD) uninstall(t *testing.T) {
	a.kubectl(t, "--namespace=argocd", "patch", application, "--type=merge",
		`--patch={"metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}}`)
	a.kubectl(t, "--namespace=argocd", "delete", application, "--wait=false")
}
