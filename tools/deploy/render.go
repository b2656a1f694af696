package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const componentsDir = "manifests/components"

type input struct {
	image, timeout string
	variants, args []string
	// known has the name of each component.
	known []string
}

func (in input) wants(variant string) bool { return slices.Contains(in.variants, variant) }

func readInput(variable func(string) string) (input, error) {
	in := input{
		image: variable("IMAGE"), timeout: cmp.Or(variable("TIMEOUT"), "5m"), args: strings.Fields(variable("ARGS")),
		variants: strings.Fields(strings.ReplaceAll(variable("VARIANT"), ",", " ")),
	}
	components, err := os.ReadDir(componentsDir)
	if err != nil {
		return in, err
	}
	for _, component := range components {
		in.known = append(in.known, component.Name())
	}
	switch _, badTimeout := time.ParseDuration(in.timeout); {
	case in.image == "":
		return in, errors.New("name the image: make deploy IMAGE=registry.example.com/metrics-server:TAG\n" +
			"Build and push one with: make image IMAGE=registry.example.com/metrics-server:TAG")
	case strings.Contains(in.image, "://") || !regexp.MustCompile(`^[\w.:/@-]+$`).MatchString(in.image):
		return in, fmt.Errorf("IMAGE is not an image reference: %q", in.image)
	case badTimeout != nil:
		return in, fmt.Errorf("TIMEOUT is not a duration, such as 5m: %q", in.timeout)
	}
	for _, variant := range in.variants {
		if !slices.Contains(in.known, variant) {
			return in, fmt.Errorf("unknown VARIANT %s; choose from: %s", variant, strings.Join(in.known, " "))
		}
	}
	for _, flag := range in.args {
		if !strings.HasPrefix(flag, "-") {
			return in, fmt.Errorf("ARGS holds %s, which is not a flag; write each as --name=value", flag)
		}
	}
	return in, nil
}

// render works on a copy of the manifests, since kustomize reads nothing outside its folder.
func render(ctx context.Context, in input) (objects, error) {
	dir, err := os.MkdirTemp("", "metrics-server-deploy-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	// These patch the APIServices that the others add.
	last := []string{"cert-manager", "migration"}
	order := slices.DeleteFunc(slices.Clone(in.known), func(name string) bool { return slices.Contains(last, name) })
	var components []string
	for _, variant := range append(order, last...) {
		if in.wants(variant) {
			components = append(components, componentsDir+"/"+variant)
		}
	}
	kustomization, err := json.Marshal(map[string][]string{"resources": {"manifests/base"}, "components": components})
	if err := errors.Join(err, os.CopyFS(filepath.Join(dir, "manifests"), os.DirFS("manifests")),
		os.WriteFile(filepath.Join(dir, "kustomization.yaml"), kustomization, 0o600)); err != nil {
		return nil, err
	}
	rendered, err := kubectl(ctx, nil, "kustomize", dir)
	if err != nil {
		return nil, err
	}
	all, err := decode(rendered)
	if err != nil {
		return nil, err
	}
	container := containerOf(all.get(deployment))
	container["image"] = in.image
	for _, flag := range in.args {
		container["args"] = append(field[[]any](container, "args"), flag)
	}
	return all, nil
}
