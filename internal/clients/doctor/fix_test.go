package doctor

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// marked gives the Deployment labels, and the same as annotations.
func marked(marks map[string]string) func(*facts) {
	return func(f *facts) { f.server.deployment.Labels, f.server.deployment.Annotations = marks, marks }
}

func TestOnlyAHelmReleaseIsAppliedAgainByACommand(t *testing.T) {
	const releaseName = "meta.helm.sh/release-name"
	scenarios := []scenario{{
		name:   "the manifests",
		change: func(*facts) {},
		want:   []string{"by applying your manifests or kustomization again"},
	}, {
		name:    "Helm 3",
		change:  (*facts).byHelm,
		want:    []string{"by applying the Helm release ms in ops again"},
		command: "helm --namespace ops rollback ms 7",
	}, {
		name: "Helm 4, in another context",
		change: func(f *facts) {
			f.byHelm()
			f.shell.context = "my prod"
			f.apis[0].object.Metadata.ManagedFields = []metav1.ManagedFieldsEntry{
				{Manager: "helm", Operation: metav1.ManagedFieldsOperationApply},
			}
		},
		want:    []string{"Run: helm"},
		command: "helm --kube-context 'my prod' --namespace ops rollback ms 7 --force-conflicts",
	}, {
		name:   "Helm, with no known revision",
		change: func(f *facts) { f.byHelm(); f.helmRevision = 0 },
		want:   []string{"the Helm release ms"},
	}, {
		name:   "helm template",
		change: marked(map[string]string{"app.kubernetes.io/managed-by": "Helm"}),
		want:   []string{"the output of helm template"},
	}, {
		name:   "Argo CD",
		change: marked(map[string]string{"argocd.argoproj.io/tracking-id": "team_ms:apps/Deployment:kube-system/ms"}),
		want:   []string{"the Argo CD Application team/ms"},
	}, {
		name: "Flux",
		change: marked(map[string]string{
			"kustomize.toolkit.fluxcd.io/name": "infra", "kustomize.toolkit.fluxcd.io/namespace": "flux",
		}),
		want: []string{"the Flux Kustomization flux/infra"},
	}, {
		name: "Flux with Helm",
		change: marked(map[string]string{
			releaseName: "ms", "helm.toolkit.fluxcd.io/name": "ms", "helm.toolkit.fluxcd.io/namespace": "flux",
		}),
		want: []string{"the Flux HelmRelease flux/ms"},
	}, {
		name:   "Fleet",
		change: marked(map[string]string{releaseName: "ms", "objectset.rio.cattle.io/hash": "1"}),
		want:   []string{"Fleet"},
	}, {
		name:   "k3s",
		change: marked(map[string]string{"objectset.rio.cattle.io/hash": "1"}),
		want:   []string{"ask its provider"},
	}, {
		name:   "GKE",
		change: marked(map[string]string{"addonmanager.kubernetes.io/mode": "Reconcile"}),
		want:   []string{"ask its provider"},
	}}
	for i, s := range scenarios {
		scenarios[i].change = func(f *facts) {
			s.change(f)
			f.server.missing = account("metrics-server-kubelet")
		}
	}
	checkScenarios(t, scenarios)
}
