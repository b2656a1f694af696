package install_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/install"
)

const deployment = "Deployment/metrics-server"

// variant is one installation, said once with kustomize and once with the chart's values.
type variant struct {
	components []string
	values     string
}

func variants() map[string]variant {
	const (
		highAvailability = "replicas: 2\npodDisruptionBudget: {enabled: true}\n"
		certManager      = "tls: {type: cert-manager}\n"
		customMetrics    = "customMetrics: {enabled: true}\n"
		ephemeralStorage = "ephemeralStorage: {enabled: true}\n"
		externalMetrics  = "externalMetrics: {enabled: true}\n"
		watch            = "watch: {enabled: true}\n"
	)
	return map[string]variant{
		"base":              {nil, ""},
		"high-availability": {[]string{"high-availability"}, highAvailability},
		"cert-manager":      {[]string{"cert-manager"}, certManager},
		"custom-metrics":    {[]string{"custom-metrics"}, customMetrics},
		"ephemeral-storage": {[]string{"ephemeral-storage"}, ephemeralStorage},
		"migration": {[]string{"custom-metrics", "migration"},
			customMetrics + "migration: {enabled: true}\n"},
		"watch":            {[]string{"watch"}, watch},
		"throttling":       {[]string{"throttling"}, "throttling: {enabled: true}\n"},
		"resolution-5s":    {[]string{"resolution-5s"}, "resolution: 5s\n"},
		"external-metrics": {[]string{"external-metrics"}, externalMetrics},
		"migration to cert-manager": {[]string{"cert-manager", "migration"},
			certManager + "migration: {enabled: true}\n"},
		"everything": {
			[]string{"high-availability", "custom-metrics", "ephemeral-storage", "watch", "cert-manager"},
			highAvailability + customMetrics + ephemeralStorage + watch + certManager,
		},
	}
}

func as[T any](t *testing.T, all objects, key string) (typed T) {
	t.Helper()
	must.Succeed(t, runtime.DefaultUnstructuredConverter.FromUnstructured(all[key].Object, &typed))
	return typed
}

// withoutIdentity returns objects as JSON, without what must differ: the two kinds of labels, and the order of a rule's
// names.
func withoutIdentity(t *testing.T, all objects) string {
	for _, object := range all {
		labels, annotations := object.GetLabels(), object.GetAnnotations()
		maps.DeleteFunc(labels, func(key, _ string) bool { return !strings.HasPrefix(key, "rbac.") })
		delete(annotations, "metrics-server/api-versions")
		// Through maps that are never nil, so that empty and absent compare equal.
		object.SetLabels(maps.Collect(maps.All(labels)))
		object.SetAnnotations(maps.Collect(maps.All(annotations)))
	}
	for key := range all {
		if strings.HasPrefix(key, "ClusterRole/") {
			role := as[rbacv1.ClusterRole](t, all, key)
			for _, rule := range role.Rules {
				slices.Sort(rule.ResourceNames)
			}
			all[key].Object["rules"] = role.Rules
		}
	}
	compact, err := json.Marshal(all)
	must.Succeed(t, err)
	same := strings.NewReplacer(
		`"app.kubernetes.io/instance":"metrics-server","app.kubernetes.io/name":"metrics-server"`,
		`"k8s-app":"metrics-server"`,
		"=kube-system/", "=", // A bare name is in the pod's namespace.
		`"replicas":1,`, "", // The default.
		"},", "},\n")
	return same.Replace(string(compact))
}

func (o operator) testAgreement(t *testing.T) {
	components, err := os.ReadDir(install.Root + "/manifests/components")
	must.Succeed(t, err)
	for _, component := range components {
		if _, tested := variants()[component.Name()]; !tested {
			t.Errorf("no variant has the component %s", component.Name())
		}
	}
	for name, v := range variants() {
		manifests, chart := o.manifests(t, v.components...), o.chart(t, v.values+"tests: {enabled: false}")
		// Only the chart has the reader's role under the name that upstream's chart gives it.
		const alias = "ClusterRole/system:metrics-server-aggregated-reader"
		if rules := chart.field(t, alias,
			"{.rules}"); rules != manifests.field(t, "ClusterRole/system:aggregated-metrics-reader", "{.rules}") {
			t.Errorf("%s has the rules %s", alias, rules)
		}
		delete(chart, alias)
		if diff := cmp.Diff(withoutIdentity(t, manifests), withoutIdentity(t, chart)); diff != "" {
			t.Errorf("%s (-manifests +chart):\n%s", name, diff)
		}
	}
}

func (o operator) testPermissions(t *testing.T) {
	permissions := func(all objects) (granted []string) {
		for key := range all {
			if strings.Contains(key, "Binding/") {
				granted = append(granted, key+" "+all.field(t, key, "{.roleRef}{.subjects}"))
			} else if strings.Contains(key, "Role/") {
				for _, rule := range as[rbacv1.ClusterRole](t, all, key).Rules {
					for _, resource := range rule.Resources {
						granted = append(granted,
							fmt.Sprint(key, rule.APIGroups, resource, rule.Verbs, len(rule.ResourceNames)))
					}
				}
			}
		}
		slices.Sort(granted)
		return granted
	}
	upstream, err := o.Helm(t.Context(), "", "template", "metrics-server", install.UpstreamChart,
		"--set=asManifests=true")
	must.Succeed(t, err)
	want := append(permissions(parse(t, upstream)),
		"ClusterRole/system:metrics-server[]nodes/stats[get] 0",
		"ClusterRole/system:metrics-server[]events[create] 0",
		"Role/metrics-server-leases[coordination.k8s.io]leases[list] 0",
		"Role/metrics-server-leases[coordination.k8s.io]leases[create update delete] 16",
		"ClusterRole/system:metrics-server-kubelet[]nodes/metrics[get] 0",
		"ClusterRole/system:metrics-server-kubelet[]nodes/stats[get] 0",
		"Role/metrics-server-kubelet-token[]serviceaccounts/token[create] 1",
		"Role/metrics-server-tls[]secrets[get list watch update] 1",
		"ClusterRole/system:metrics-server-ca-bundle[apiregistration.k8s.io]apiservices[get list watch patch] 2",
	)
	for _, b := range []struct{ kind, role, account string }{
		{"Role", "metrics-server-leases", "metrics-server"},
		{"Role", "metrics-server-kubelet-token", "metrics-server"},
		{"Role", "metrics-server-tls", "metrics-server"},
		{"ClusterRole", "system:metrics-server-ca-bundle", "metrics-server"},
		{"ClusterRole", "system:metrics-server-kubelet", "metrics-server-kubelet"},
	} {
		want = append(want,
			fmt.Sprintf(`%sBinding/%s {"apiGroup":"rbac.authorization.k8s.io","kind":%[1]q,"name":%[2]q}`+
				`[{"kind":"ServiceAccount","name":%q,"namespace":"kube-system"}]`, b.kind, b.role, b.account))
	}
	slices.Sort(want)
	if diff := cmp.Diff(want,
		permissions(o.manifests(t, "high-availability", "ephemeral-storage", "watch"))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// validate has kube-apiserver check, strictly, the objects whose kinds it knows.
func (o operator) validate(t *testing.T, all objects) {
	t.Helper()
	must.Succeed(t, o.Apply(t.Context(), all.json(t), "--dry-run=server", "--validate=strict"))
}

func (o operator) testAdmission(t *testing.T) {
	o.kubectl(t, "label", "namespace", "kube-system", "pod-security.kubernetes.io/enforce=restricted")
	defer o.kubectl(t, "label", "namespace", "kube-system", "pod-security.kubernetes.io/enforce-")
	admit := func(all objects) error {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "trial"},
			Spec:       as[appsv1.Deployment](t, all, deployment).Spec.Template.Spec,
		}
		_, err := o.Client.CoreV1().Pods(metav1.NamespaceSystem).Create(t.Context(), pod,
			metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}

	for _, v := range variants() {
		all := o.manifests(t, v.components...)
		o.validate(t, all)
		must.Succeed(t, admit(all))
	}
	for _, values := range []string{
		variants()["everything"].values, "tls: {type: helm}", readFile(t, "testdata/values.yaml"),
	} {
		all := o.chart(t, values)
		o.validate(t, all)
		must.Succeed(t, admit(all))
	}
	wantError(t, admit(o.chart(t, "securityContext: {allowPrivilegeEscalation: true}")), "violates PodSecurity")
}
