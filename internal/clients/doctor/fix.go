package doctor

import (
	"cmp"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// installer returns the tool that owns the server, if any of its objects could be read.
func (f *facts) installer() (_ Installer, known bool) {
	if f.server.deployment != nil {
		return InstallerOf(f.server.deployment), true
	}
	registration := f.registration().Metadata
	return InstallerOf(&registration), registration.Name != ""
}

// helmRelease returns the release that owns the server, if the APIService belongs to it too. Without that condition,
// whoever can annotate the Deployment could choose the release that an administrator applies.
func (f *facts) helmRelease() (_ Installer, found bool) {
	installer, _ := f.installer()
	registration := f.registration().Metadata
	return installer, installer.Tool == Helm && installer == InstallerOf(&registration)
}

func (f *facts) installation() []finding {
	if f.server.deployment == nil {
		return nil
	}
	return []finding{passed(checkInstall, "Installed by "+InstallerOf(f.server.deployment).String())}
}

// reapply is the remedy for objects that differ from what their installer holds. It makes the only command that
// changes a cluster: a rollback of a Helm release to its current revision, which applies that revision again.
func (f *facts) reapply(what string) remedy {
	installer, known := f.installer()
	switch {
	case !known || installer.Tool == Distribution:
		return f.reconfigure(what)
	case installer.Tool == Kubectl:
		return remedy{Fix: what + ", by applying your manifests or kustomization again"}
	}
	r := remedy{Fix: what + ", by applying " + installer.String() + " again"}
	if f.helmRevision == 0 {
		return r
	}
	args := []string{"--namespace", installer.Namespace, "rollback", installer.Name, strconv.Itoa(f.helmRevision)}
	// Only Helm 4 uses server-side apply, and only it has this flag. It takes back fields that others have changed.
	if f.appliedOnServerSide() {
		args = append(args, "--force-conflicts")
	}
	r.Command = f.shell.helm(args...)
	return r
}

func (f *facts) appliedOnServerSide() bool {
	registration := f.registration().Metadata
	return managedBy(&registration, "helm", metav1.ManagedFieldsOperationApply)
}

// reconfigure is the remedy for a setting that must change. It has no command, since the cluster does not know where
// the installer's chart, values or manifests are.
func (f *facts) reconfigure(what string) remedy {
	installer, known := f.installer()
	switch {
	case !known:
		return remedy{Fix: what + ", in the way that the server was installed"}
	case installer.Tool == Distribution:
		return remedy{Fix: what + ". Only " + installer.String() + " can do that: ask its provider, or turn off " +
			"the distribution's metrics-server and install this one"}
	case installer.Tool == Kubectl:
		return remedy{Fix: what + ", in your manifests or kustomization, and apply them again"}
	case installer.Tool == Helm:
		return remedy{Fix: what + ", in the values of " + installer.String() + ", and upgrade it"}
	}
	return remedy{Fix: what + ", in the source of " + installer.String()}
}

// kubectl returns a command in the server's namespace.
func (f *facts) kubectl(args ...string) string {
	namespace := cmp.Or(f.server.Namespace, metav1.NamespaceSystem)
	return f.shell.kubectl(append([]string{"--namespace", namespace}, args...)...)
}

func (f *facts) showLog() string {
	name := cmp.Or(f.server.Name, "metrics-server")
	if f.server.deployment != nil {
		name = f.server.deployment.Name
	}
	return f.kubectl("logs", "deployment/"+name, "--tail=50")
}
