package install_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	yamlstream "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/yaml"

	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/install"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	// The first line of a command's error repeats the command.
	if err == nil || !strings.Contains(err.Error()[strings.Index(err.Error(), "\n")+1:], text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

// objects holds rendered objects by kind/name.
type objects map[string]*unstructured.Unstructured

func parse(t *testing.T, rendered string) objects {
	t.Helper()
	all := objects{}
	documents := yamlstream.NewYAMLReader(bufio.NewReader(strings.NewReader(rendered)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return all
		}
		must.Succeed(t, err)
		object := &unstructured.Unstructured{}
		must.Succeed(t, yaml.UnmarshalStrict(document, &object.Object))
		if object.Object != nil {
			all[object.GetKind()+"/"+object.GetName()] = object
		}
	}
}

// json returns the objects whose kinds a plain cluster knows.
func (all objects) json(t *testing.T) string {
	t.Helper()
	var list strings.Builder
	// Backwards, the Deployment comes before the APIServices, as with kustomize and Helm.
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(all))) {
		if group := all[key].GroupVersionKind().Group; group != "cert-manager.io" && group != "monitoring.coreos.com" {
			must.Succeed(t, json.NewEncoder(&list).Encode(all[key]))
		}
	}
	return list.String()
}

// field evaluates a JSONPath template on an object, as kubectl does. What is missing is empty.
func (all objects) field(t *testing.T, key, template string) string {
	t.Helper()
	if all[key] == nil {
		return ""
	}
	path := jsonpath.New(key).AllowMissingKeys(true)
	must.Succeed(t, path.Parse(template))
	var out bytes.Buffer
	must.Succeed(t, path.Execute(&out, all[key].Object))
	return out.String()
}

func (o operator) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	output, err := o.Kubectl(t.Context(), append([]string{"--namespace=kube-system"}, args...)...)
	must.Succeed(t, err)
	return output.Stdout
}

// live returns a field of an object in the cluster, or nothing if there is no such object.
func (o operator) live(t *testing.T, object, template string) string {
	t.Helper()
	return o.kubectl(t, "get", object, "--ignore-not-found", "--output=jsonpath="+template)
}

// release runs a helm command on our chart, with values and an image.
func (o operator) release(t *testing.T, command, values string, flags ...string) string {
	t.Helper()
	args := []string{command, "metrics-server", install.Chart, "--values=-", "--set=image.reference=" + image}
	output, err := o.Helm(t.Context(), values, append(args, flags...)...)
	must.Succeed(t, err)
	return output
}

func (o operator) chart(t *testing.T, values string) objects {
	t.Helper()
	return parse(t, o.release(t, "template", values))
}

// manifests renders manifests/base with components added.
func (o operator) manifests(t *testing.T, components ...string) objects {
	t.Helper()
	dir := t.TempDir()
	must.Succeed(t, os.CopyFS(filepath.Join(dir, "manifests"), os.DirFS(install.Root+"/manifests")))
	kustomization := "resources: [manifests/base]\ncomponents:\n"
	for _, component := range components {
		kustomization += "- manifests/components/" + component + "\n"
	}
	must.Succeed(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte(kustomization), 0o600))
	return parse(t, o.kubectl(t, "kustomize", dir))
}

func (o operator) uninstallAfter(t *testing.T) {
	t.Cleanup(func() { must.Succeed(t, o.Uninstall(context.Background())) })
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(name)
	must.Succeed(t, err)
	return string(content)
}
