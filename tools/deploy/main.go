// Command deploy installs or updates the server in kubectl's current cluster. `make deploy` runs it in the checkout,
// with these variables:
//
//	IMAGE    the image to run (required)
//	VARIANT  names from manifests/components, separated by commas
//	ARGS     more flags for the server, separated by spaces
//	TIMEOUT  how long to wait for each step (default 5m)
//
// It checks that the server is its to change, applies the manifests, and asks the doctor whether values came.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/metricsserver/metrics-server/internal/clients/doctor"
)

const (
	namespace, name = "kube-system", "metrics-server"
	ownService      = namespace + "/" + name
	deployment      = "Deployment/" + name

	// valuesTimeout lets a server that keeps running find that its permissions are back. New pods are believed after
	// lastingTimeout.
	valuesTimeout, lastingTimeout = 90 * time.Second, 10 * time.Second
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "deploy:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	in, err := readInput(os.Getenv)
	if err != nil {
		return err
	}
	if _, err := kubectl(ctx, nil, "get", "--raw", "/version"); errors.Is(err, exec.ErrNotFound) {
		return errors.New("kubectl is not on PATH")
	} else if err != nil {
		return fmt.Errorf("cannot reach the cluster; check KUBECONFIG and the current context: %w", err)
	}
	if in.wants("cert-manager") {
		if _, err := kubectl(ctx, nil, "get", "--raw", "/apis/cert-manager.io/v1"); err != nil {
			return errors.New("VARIANT=cert-manager needs cert-manager, which this cluster does not have")
		}
	}
	cluster, err := doctor.Connect(clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}), "deploy")
	if err != nil {
		return err
	}
	cluster.Installed.Namespace, cluster.Installed.Name, _ = strings.Cut(ownService, "/")
	wanted, err := render(ctx, in)
	if err != nil {
		return err
	}
	live, err := readLive(ctx, wanted)
	if err != nil {
		return err
	}
	if err := refusal(in, wanted, live); err != nil {
		return err
	}
	carryOver(live.get(deployment), wanted.get(deployment))
	applied, err := kubectlGet(ctx, wanted, "apply", "--dry-run=server", "--filename=-")
	if err != nil {
		return fmt.Errorf("the cluster refuses the manifests; nothing was changed: %w", err)
	}
	for _, note := range notes(in, live, applied.get(deployment)) {
		fmt.Println("Note:", note)
	}
	if err := warnOfLowLimit(ctx, live.get(deployment)); err != nil {
		return err
	}
	if err := apply(ctx, in, cluster, wanted, live); err != nil {
		return err
	}
	return awaitValues(ctx, cluster, live.get(deployment).GetGeneration() != applied.get(deployment).GetGeneration())
}

// apply withdraws APIServices before the rollout and registers them after it, since one with nothing behind it blocks
// every namespace deletion.
func apply(ctx context.Context, in input, cluster doctor.Cluster, wanted, live objects) error {
	for _, api := range live.ofKind("APIService") {
		extra := slices.Contains([]string{"custom.metrics.k8s.io", "external.metrics.k8s.io"}, text(api, "spec.group"))
		if extra && providerOf(api) == ownService && !exists(wanted.get(keyOf(api))) {
			if err := show(ctx, nil, "delete", "apiservice", api.GetName()); err != nil {
				return err
			}
		}
	}
	apis := wanted.ofKind("APIService")
	// With migration, verification must end before the new pods serve.
	first := slices.DeleteFunc(slices.Clone(wanted), func(o object) bool {
		endsVerification := in.wants("migration") && exists(live.get(keyOf(o)))
		return o.GetKind() == "APIService" && !endsVerification
	})
	if err := show(ctx, first, "apply", "--filename=-"); err != nil {
		return err
	}
	err := show(ctx, nil, "--namespace="+namespace, "rollout", "status", deployment, "--timeout="+in.timeout)
	if err != nil {
		return diagnosed(ctx, cluster, fmt.Sprintf(
			"the new pods were not ready within %s; any old ones keep serving, and no APIService was added",
			in.timeout))
	}
	if !in.wants("cert-manager") && !in.wants("migration") {
		if err := addCABundle(ctx, apis); err != nil {
			return err
		}
	}
	if err := show(ctx, apis, "apply", "--filename=-"); err != nil {
		return err
	}
	if show(ctx, apis, "wait", "--filename=-", "--for=condition=Available", "--timeout="+in.timeout) != nil {
		return diagnosed(ctx, cluster, "the server is ready, but kube-apiserver cannot use it. Namespaces cannot be "+
			`deleted until it can, or until its APIServices are removed. See "Network" in docs/installation.md`)
	}
	return nil
}

// addCABundle follows the rollout. One write then ends any skipping and sets the CA, so no request comes in between.
// As a part of what was applied, the CA is also kubectl's to remove when upstream's manifests are applied again.
func addCABundle(ctx context.Context, apis objects) error {
	bundle, err := kubectl(ctx, nil, "get", "secret", name+"-tls", `--output=jsonpath={.data.ca\.crt}`)
	if err != nil {
		return err
	}
	if bundle == "" {
		return errors.New("the server has put no CA in the Secret metrics-server-tls; see docs/certificate.md")
	}
	for _, api := range apis {
		err = errors.Join(err, unstructured.SetNestedField(api.Object, bundle, "spec", "caBundle"),
			unstructured.SetNestedField(api.Object, false, "spec", "insecureSkipTLSVerify"))
	}
	return err
}

// awaitValues needs a pod, and at least half of the nodes.
func awaitValues(ctx context.Context, cluster doctor.Cluster, newPods bool) error {
	for start := time.Now(); ; time.Sleep(time.Second) {
		d, waited := cluster.Examine(ctx, true), time.Since(start)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case d.Nodes.Served > 0 && 2*d.Nodes.Served >= d.Nodes.Total && d.Pods.Served > 0:
			err := d.WriteText(os.Stdout)
			fmt.Printf("Installed: %d of %d nodes and %d pods have metrics. Try: kubectl top nodes\n",
				d.Nodes.Served, d.Nodes.Total, d.Pods.Served)
			return err
		case waited > valuesTimeout || waited > lastingTimeout && newPods && d.Final:
			return errors.Join(d.WriteText(os.Stderr),
				fmt.Errorf("the server runs, but %d nodes and %d pods have metrics", d.Nodes.Served, d.Pods.Served))
		}
	}
}

// diagnosed prints what the doctor finds, and returns the failure.
func diagnosed(ctx context.Context, cluster doctor.Cluster, failure string) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return errors.Join(cluster.Examine(ctx, false).WriteText(os.Stderr), errors.New(failure))
}
