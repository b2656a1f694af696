package binaries

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
)

// Program is the file name of a program that Find can provide.
type Program string

// The programs that Find can provide.
const (
	APIServer         Program = "kube-apiserver"
	ControllerManager Program = "kube-controller-manager"
	Scheduler         Program = "kube-scheduler"
	Kubelet           Program = "kubelet"
	KubeProxy         Program = "kube-proxy"
	Kubectl           Program = "kubectl"
	Helm              Program = "helm"
	Prometheus        Program = "prometheus"
)

var versionPattern = regexp.MustCompile(`v\d+\.\d+\.\d+`)

func (p Program) project() string {
	if p == Helm || p == Prometheus {
		return string(p)
	}
	return "kubernetes"
}

func (p Program) condaPackage() string {
	switch p {
	case Helm:
		return "kubernetes-helm"
	case Prometheus:
		return "prometheus"
	case Kubectl:
		return "kubernetes-client"
	case Kubelet, KubeProxy:
		return "kubernetes-node"
	default:
		return "kubernetes-server"
	}
}

// companions are the programs worth keeping when they arrive together with p.
func (p Program) companions() []Program {
	if p == APIServer {
		return []Program{ControllerManager, Scheduler, Kubectl}
	}
	return nil
}

// versionAt runs the file at path to learn its version, which also shows that it works.
func (p Program) versionAt(ctx context.Context, path string) (*version.Version, error) {
	var args []string
	switch p {
	case Kubectl:
		args = []string{"version", "--client"}
	case Helm:
		args = []string{"version", "--short"}
	default:
		args = []string{"--version"}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, args...)
	// Some kubectl wrappers ask the user's current cluster which version to be.
	cmd.Env = append(os.Environ(), "KUBECONFIG="+os.DevNull)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s does not run: %w: %s", path, err, output)
	}
	// conda-forge's Prometheus prints no version, and the tests work with any recent one.
	if p == Prometheus {
		return version.ParseGeneric(prometheusVersion)
	}
	found := versionPattern.Find(output)
	if found == nil {
		return nil, fmt.Errorf("%s prints no version: %q", path, output)
	}
	return version.ParseGeneric(string(found))
}

// fits tells whether a copy of p at version have can serve where want is wanted.
func (p Program) fits(have, want *version.Version, exactly bool) bool {
	switch {
	case p == Helm:
		return have.Major() == want.Major()
	case exactly:
		return sameRelease(have, want)
	case p == Kubectl:
		// Kubernetes also allows one minor older, but that kubectl may lack the server's features.
		return have.Major() == want.Major() && (have.Minor() == want.Minor() || have.Minor() == want.Minor()+1)
	default:
		return have.Major() == want.Major() && have.Minor() == want.Minor()
	}
}

func sameRelease(a, b *version.Version) bool {
	return a.Major() == b.Major() && a.Minor() == b.Minor() && a.Patch() == b.Patch()
}
