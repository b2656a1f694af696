// Package install runs the project's ways of installing the server, as an
// operator would, against a test cluster. Its tests check the manifests and the
// chart without root; test/node runs their pods. It is not a stable API.
//
// Paths are relative, so use it from a package directly under test/.
package install

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/metricsserver/metrics-server/test/harness/cluster"
	"github.com/metricsserver/metrics-server/test/harness/cluster/binaries"
)

const (
	// Root is the checkout.
	Root = "../.."
	// Chart is this project's chart.
	Chart = Root + "/charts/metrics-server"
	// UpstreamChart has the names, selectors, role and flags of upstream's installation.
	UpstreamChart = Root + "/test/install/testdata/upstream"
)

// Operator holds the tools and credentials of a cluster's administrator.
type Operator struct {
	*cluster.Cluster
	// Env has more variables for every command.
	Env  []string
	helm string
}

// NewOperator finds Helm, fetching it if need be.
func NewOperator(ctx context.Context, c *cluster.Cluster) (*Operator, error) {
	paths, err := binaries.Find(ctx, os.Stderr, binaries.Helm)
	return &Operator{Cluster: c, helm: paths[binaries.Helm]}, err
}

// Deploy runs `make deploy` with variables such as "IMAGE=name". An error includes the output.
func (o *Operator) Deploy(ctx context.Context, variables ...string) (string, error) {
	return o.run(ctx, "", "make",
		append([]string{"--silent", "-C", Root, "deploy", "IMAGE=", "VARIANT=", "ARGS="}, variables...)...)
}

// Helm runs helm in kube-system, with input as its standard input.
func (o *Operator) Helm(ctx context.Context, input string, args ...string) (string, error) {
	return o.run(ctx, input, o.helm, append([]string{"--namespace=kube-system"}, args...)...)
}

// WithHelm returns an Operator that runs another Helm.
func (o *Operator) WithHelm(path string) *Operator {
	other := *o
	other.helm = path
	return &other
}

// Apply runs `kubectl apply` on YAML.
func (o *Operator) Apply(ctx context.Context, objects string, flags ...string) error {
	_, err := o.run(ctx, objects, o.Binaries[binaries.Kubectl], append([]string{"apply", "--filename=-"}, flags...)...)
	return err
}

// Shell runs a script in a directory, with the cluster's kubectl and Helm on PATH.
func (o *Operator) Shell(ctx context.Context, dir, script string) (string, error) {
	return o.run(ctx, "", "sh", "-ec", `cd "$0"; `+script, dir)
}

// UpstreamManifests returns objects shaped like upstream's manifests, which run image.
func (o *Operator) UpstreamManifests(ctx context.Context, image string) (string, error) {
	return o.Helm(ctx, "", "template", "metrics-server", UpstreamChart,
		"--set=asManifests=true,image.repository="+image)
}

// ApplyUpstream applies those.
func (o *Operator) ApplyUpstream(ctx context.Context, image string) error {
	objects, err := o.UpstreamManifests(ctx, image)
	if err != nil {
		return err
	}
	return o.Apply(ctx, objects)
}

// Uninstall removes a Helm release named metrics-server and whatever the manifests installed.
func (o *Operator) Uninstall(ctx context.Context) error {
	if _, err := o.Helm(ctx, "", "uninstall", "metrics-server", "--ignore-not-found"); err != nil {
		return err
	}
	// The command that docs/installation.md gives.
	_, err := o.Kubectl(ctx, "--namespace=kube-system", "delete", "--selector=k8s-app=metrics-server",
		"apiservice,deployment,service,poddisruptionbudget,secret,serviceaccount,"+
			"role,rolebinding,clusterrolebinding,clusterrole")
	return err
}

func (o *Operator) run(ctx context.Context, input, program string, args ...string) (string, error) {
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	cmd.Env = slices.Concat(o.KubectlCommand(ctx).Env, o.Env)
	path := []string{filepath.Dir(o.Binaries[binaries.Kubectl]), filepath.Dir(o.helm), os.Getenv("PATH")}
	cmd.Env = append(cmd.Env,
		// make deploy then builds as make build does, and not once more with the tests' flags.
		"GOFLAGS=",
		// Helm and kubectl spend a quarter of their short lives collecting garbage.
		"GOGC=400",
		"PATH="+strings.Join(path, string(os.PathListSeparator)),
		"HELM_CACHE_HOME="+o.Dir, "HELM_CONFIG_HOME="+o.Dir, "HELM_DATA_HOME="+o.Dir)
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s %s: %w\n%s%s", filepath.Base(program),
			strings.Join(args, " "), err, &stdout, &stderr)
	}
	return stdout.String(), nil
}
