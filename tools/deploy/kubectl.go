package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

type (
	object  = *unstructured.Unstructured
	objects []object
)

func keyOf(o object) string { return o.GetKind() + "/" + o.GetName() }
func exists(o object) bool  { return o.GetName() != "" }

// get takes KIND/NAME, and returns an empty object if there is none.
func (all objects) get(key string) object {
	if i := slices.IndexFunc(all, func(o object) bool { return keyOf(o) == key }); i >= 0 {
		return all[i]
	}
	return &unstructured.Unstructured{}
}

func (all objects) ofKind(kind string) objects {
	return slices.DeleteFunc(slices.Clone(all), func(o object) bool { return o.GetKind() != kind })
}

// field follows a path with dots. It is the zero T where there is nothing, or something else.
func field[T any](parent map[string]any, path string) T {
	value, _, _ := unstructured.NestedFieldNoCopy(parent, strings.Split(path, ".")...)
	typed, _ := value.(T)
	return typed
}

func text(o object, path string) string { return field[string](o.Object, path) }

func providerOf(apiService object) string {
	return text(apiService, "spec.service.namespace") + "/" + text(apiService, "spec.service.name")
}

func command(ctx context.Context, input objects, args ...string) (*exec.Cmd, error) {
	var stdin bytes.Buffer
	for _, o := range input {
		if err := json.NewEncoder(&stdin).Encode(o); err != nil {
			return nil, err
		}
	}
	cmd := exec.CommandContext(ctx, "kubectl", args...)
	cmd.Stdin = &stdin
	return cmd, nil
}

// show runs kubectl, and prints its output for the user.
func show(ctx context.Context, input objects, args ...string) error {
	cmd, err := command(ctx, input, args...)
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

// kubectl returns its output. An error has what it complained of.
func kubectl(ctx context.Context, input objects, args ...string) (string, error) {
	cmd, err := command(ctx, input, append([]string{"--namespace=" + namespace}, args...)...)
	if err != nil {
		return "", err
	}
	output, err := cmd.Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		err = fmt.Errorf("kubectl %s: %s", args[0], bytes.TrimSpace(exit.Stderr))
	}
	return string(output), err
}

func kubectlGet(ctx context.Context, input objects, args ...string) (objects, error) {
	output, err := kubectl(ctx, input, append(args, "--output=json")...)
	if err != nil {
		return nil, err
	}
	return decode(output)
}

// decode reads YAML or JSON, and unpacks lists.
func decode(stream string) (all objects, _ error) {
	for decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(stream), 4096); ; {
		o := &unstructured.Unstructured{}
		switch err := decoder.Decode(o); {
		case errors.Is(err, io.EOF):
			return all, nil
		case err != nil:
			return nil, fmt.Errorf("reading kubectl's output: %w", err)
		case !o.IsList():
			all = append(all, o)
			continue
		}
		if err := o.EachListItem(func(item runtime.Object) error {
			all = append(all, item.(object))
			return nil
		}); err != nil {
			return nil, err
		}
	}
}
