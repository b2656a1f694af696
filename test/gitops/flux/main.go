// Command flux stands in for Flux's controllers in `make test-gitops`. It calls the library that they apply with, and
// has a module of its own to keep that library out of the server's. It reads objects from standard input.
//
//	flux apply INVENTORY   applies and prunes as a Kustomization does. The file holds the objects of the last success
//	flux drift             prints what the drift detection of a HelmRelease would correct
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/jsondiff"
	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "flux:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	restConfig, err := config.GetConfig()
	if err != nil {
		return err
	}
	cluster, err := client.New(restConfig, client.Options{})
	if err != nil {
		return err
	}
	input, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	objects, err := utils.ReadObjects(bytes.NewReader(input))
	if err != nil {
		return err
	}
	if err := normalize.UnstructuredList(objects); err != nil {
		return err
	}
	switch {
	case len(args) == 2 && args[0] == "apply":
		if err := apply(ctx, cluster, objects, args[1]); err != nil {
			return err
		}
		return os.WriteFile(args[1], input, 0o600)
	case len(args) == 1 && args[0] == "drift":
		return printDrift(ctx, cluster, objects)
	}
	return errors.New("usage: flux apply INVENTORY, or flux drift")
}

// apply prints each object that it changes.
func apply(ctx context.Context, cluster client.Client, objects []*unstructured.Unstructured, inventory string) error {
	poller := polling.NewStatusPoller(cluster, cluster.RESTMapper(), polling.Options{})
	manager := ssa.NewResourceManager(cluster, poller,
		ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"})
	manager.SetOwnerLabels(objects, "metrics-server", "flux-system")
	options := ssa.DefaultApplyOptions()
	options.ForceSelector = map[string]string{"kustomize.toolkit.fluxcd.io/force": "enabled"}
	changes, err := manager.ApplyAllStaged(ctx, objects, options)
	if err != nil {
		return err
	}
	for _, change := range changes.Entries {
		if change.Action != ssa.UnchangedAction {
			fmt.Println(change.String())
		}
	}

	last, err := os.ReadFile(inventory)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	stale, err := utils.ReadObjects(bytes.NewReader(last))
	if err != nil {
		return err
	}
	stale = slices.DeleteFunc(stale, func(old *unstructured.Unstructured) bool {
		return slices.ContainsFunc(objects, func(object *unstructured.Unstructured) bool {
			return utils.FmtUnstructured(object) == utils.FmtUnstructured(old)
		})
	})
	_, err = manager.DeleteAll(ctx, stale, ssa.DefaultDeleteOptions())
	return err
}

func printDrift(ctx context.Context, cluster client.Client, objects []*unstructured.Unstructured) error {
	diffs, err := jsondiff.UnstructuredList(ctx, cluster, objects, jsondiff.FieldOwner("helm"),
		jsondiff.ExclusionSelector{"helm.toolkit.fluxcd.io/driftDetection": "disabled"},
		jsondiff.MaskSecrets(true), jsondiff.Rationalize(true))
	if err != nil {
		return err
	}
	for _, diff := range diffs {
		if diff.Type == jsondiff.DiffTypeCreate || diff.Type == jsondiff.DiffTypeUpdate {
			fmt.Println(diff.GroupVersionKind().Kind, diff.GetName(), diff.Type, diff.Patch)
		}
	}
	return nil
}
