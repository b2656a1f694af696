package doctor

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/metricsserver/metrics-server/charts"
)

// Tool is the program that manages an object. It may undo a change that is made in any other way.
type Tool int

// The tools. A Template is a chart's output that Helm itself did not apply.
const (
	Kubectl Tool = iota
	Helm
	Template
	ArgoCD
	FluxKustomization
	FluxHelmRelease
	Fleet
	Distribution
)

// Installer is who owns an object.
type Installer struct {
	Tool Tool
	// Name and Namespace are those of the release, Application, Kustomization or HelmRelease, where known.
	Name, Namespace string
	// Mark is the label or annotation that identifies a Distribution or Fleet.
	Mark string
	// TurnOff says how to turn off the server of a Distribution.
	TurnOff string
}

// InstallerOf finds the installer from an object's labels and annotations. Tools that run Helm also leave Helm's
// annotations, so they are checked first.
func InstallerOf(object metav1.Object) Installer {
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	release := annotations["meta.helm.sh/release-name"]
	application, _, _ := strings.Cut(annotations["argocd.argoproj.io/tracking-id"], ":")
	if distribution, found := charts.DistributionOf(object); found {
		// Rancher's Fleet marks its Helm releases as k3s does its add-ons.
		if distribution.Name == "k3s" && release != "" {
			return Installer{Tool: Fleet, Name: release, Mark: distribution.Mark}
		}
		return Installer{Tool: Distribution, Mark: distribution.Mark, TurnOff: distribution.TurnOff}
	}
	flux := func(tool Tool, prefix string) Installer {
		return Installer{Tool: tool, Name: labels[prefix+"name"], Namespace: labels[prefix+"namespace"]}
	}
	switch {
	case labels["helm.toolkit.fluxcd.io/name"] != "":
		return flux(FluxHelmRelease, "helm.toolkit.fluxcd.io/")
	case labels["kustomize.toolkit.fluxcd.io/name"] != "":
		return flux(FluxKustomization, "kustomize.toolkit.fluxcd.io/")
	case application != "" || labels["argocd.argoproj.io/instance"] != "" || managedBy(object, "argocd-controller", ""):
		// An Application outside Argo CD's own namespace is tracked as NAMESPACE_NAME.
		name := cmp.Or(application, labels["argocd.argoproj.io/instance"], labels["app.kubernetes.io/instance"])
		return Installer{Tool: ArgoCD, Name: strings.Replace(name, "_", "/", 1)}
	case release != "":
		return Installer{Tool: Helm, Name: release, Namespace: annotations["meta.helm.sh/release-namespace"]}
	case labels["app.kubernetes.io/managed-by"] == "Helm":
		return Installer{Tool: Template}
	}
	return Installer{}
}

// managedBy reports whether a field manager has written the object. An empty operation matches every operation.
func managedBy(object metav1.Object, manager string, operation metav1.ManagedFieldsOperationType) bool {
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == manager && (operation == "" || entry.Operation == operation)
	})
}

func (i Installer) String() string {
	switch i.Tool {
	case Helm:
		return "the Helm release " + i.Name + " in " + i.Namespace
	case Template:
		return "the output of helm template"
	case ArgoCD:
		return "the Argo CD Application " + i.Name
	case FluxKustomization:
		return "the Flux Kustomization " + i.Namespace + "/" + i.Name
	case FluxHelmRelease:
		return "the Flux HelmRelease " + i.Namespace + "/" + i.Name
	case Fleet:
		return "the Fleet bundle of the release " + i.Name
	case Distribution:
		return "the cluster's distribution (" + i.Mark + ")"
	default:
		return "kubectl"
	}
}
