package install_test

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/install"
)

// schema is the part of a JSON schema that names values.
type schema struct {
	Properties map[string]schema
}

// leaves returns the dotted names of the values under s.
func (s schema) leaves(prefix string) (names []string) {
	if s.Properties == nil {
		return []string{strings.TrimSuffix(prefix, ".")}
	}
	for name, child := range s.Properties {
		names = append(names, child.leaves(prefix+name+".")...)
	}
	return names
}

// dottedKeys returns the dotted name of every key, at any depth, of a JSON object.
func dottedKeys(prefix string, value json.RawMessage) (names []string) {
	var object map[string]json.RawMessage
	if json.Unmarshal(value, &object) != nil {
		return nil
	}
	for name, child := range object {
		names = append(append(names, prefix+name), dottedKeys(prefix+name+".", child)...)
	}
	return names
}

func (o operator) testValues(t *testing.T) {
	var effects struct {
		WithoutEffect, TestedElsewhere []string
		Cases                          []struct {
			Name   string
			Values json.RawMessage
			Want   map[string]map[string]string
		}
	}
	must.Succeed(t, yaml.UnmarshalStrict([]byte(readFile(t, "testdata/effects.yaml")), &effects))

	tried := slices.Concat(effects.WithoutEffect, effects.TestedElsewhere)
	for _, test := range effects.Cases {
		tried = append(tried, dottedKeys("", test.Values)...)
		t.Run(test.Name, func(t *testing.T) {
			flags := []string{"template", "metrics-server", install.Chart, "--values=-"}
			if !slices.Contains(dottedKeys("", test.Values), "image") {
				flags = append(flags, "--set=image.reference="+image)
			}
			rendered, err := o.Helm(t.Context(), string(test.Values), flags...)
			must.Succeed(t, err)
			all := parse(t, rendered)
			for key, fields := range test.Want {
				for template, want := range fields {
					if got := all.field(t, key, template); got != want {
						t.Errorf("%s %s is %s, want %s", key, template, cmp.Or(got, "empty"), cmp.Or(want, "nothing"))
					}
				}
			}
			o.validate(t, all)
		})
	}

	var values schema
	must.Succeed(t, json.Unmarshal([]byte(readFile(t, install.Chart+"/values.schema.json")), &values))
	known := values.leaves("")
	for _, name := range known {
		if !slices.Contains(tried, name) {
			t.Errorf("no case sets %s", name)
		}
	}
	for _, chart := range []string{install.Chart, install.UpstreamChart} {
		defaults, err := yaml.YAMLToJSON([]byte(readFile(t, chart+"/values.yaml")))
		must.Succeed(t, err)
		for _, name := range dottedKeys("", defaults) {
			related := func(leaf string) bool {
				return strings.HasPrefix(name+".", leaf+".") || strings.HasPrefix(leaf, name+".")
			}
			if !slices.ContainsFunc(known, related) && name != "asManifests" &&
				!strings.HasPrefix(name, "addonResizer.") {
				t.Errorf("the schema lacks %s of %s", name, chart)
			}
		}
	}
}

func (o operator) testBadValues(t *testing.T) {
	const named = "image: {reference: mine}\n"
	for values, want := range map[string]string{
		"":                                  "no image is named",
		readFile(t, "testdata/values.yaml"): "which is upstream's image",
		"image: {repository: rancher/mirrored-metrics-server, tag: " +
			"latest}": "which is upstream's image",
		"image: {repository: example.com/any-name, tag: v0.7.2}":                          "which is upstream's image",
		named + "tls: {type: metrics-server}\napiService: {insecureSkipTLSVerify: false}": "there is no CA",
		named + "service: {ipFamilies: [ipv6]}":                                           "/service/ipFamilies",
		"image: {repository: mine}":                                                       "needs image.tag",
		"image: {repository: mine, tag: 1.10}":                                            "/image/tag",
		named + "replicas: two":                                                           "/replicas",
		named + "containerPort: 70000":                                                    "/containerPort",
		named + "resolution: 5":                                                           "/resolution",
		named + "args: --v=2":                                                             "/args",
		named + "watch: {enabled: 'false'}":                                               "/watch/enabled",
		named + "tls: {type: vault}":                                                      "/tls/type",
		named +
			"tls: {type: existingSecret}": "needs tls.existingSecret.name",
		named + "apiService: {caBundle: ca}":                                                "holds no certificate",
		named + "tls: {type: cert-manager, certManager: {existingIssuer: {enabled: true}}}": "existingIssuer.name",
		named + "podDisruptionBudget: {enabled: true, minAvailable: 1, maxUnavailable: 1}":  "only one of",
	} {
		_, err := o.Helm(t.Context(), values, "template", "metrics-server", install.Chart, "--values=-")
		wantError(t, err, want)
	}
}

func (o operator) testNotes(t *testing.T) {
	notes := func(values string) string {
		_, after, _ := strings.Cut(o.release(t, "install", values, "--dry-run=client"), "\nNOTES:")
		return after
	}
	if got := notes(""); strings.Contains(got, "no effect") || !strings.Contains(got, "kubectl top") {
		t.Errorf("the default notes are:%s", got)
	}
	for limit, low := range map[string]bool{
		"48Mi": true, "60M": true, "50000000": true, "0.05Gi": true, "64Mi": false, "1Gi": false, "1Ti": false,
	} {
		if got := notes("resources: {requests: {memory: 1Mi}, limits: {memory: " + limit + "}}"); strings.Contains(got,
			limit+" is too low") != low {
			t.Errorf("with a limit of %s, the notes are:%s", limit, got)
		}
	}
	got := notes(readFile(t, "testdata/values.yaml") + "replicaCount: 2\nservice: {prot: 1}\n")
	for _, want := range []string{
		"addonResizer has no effect", "rbac.pspEnabled has no effect", "have no effect: replicaCount, service.prot\n",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the notes lack %q:%s", want, got)
		}
	}
}
