package install_test

import (
	"strings"
	"testing"

	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/install"
)

func (o operator) testTurningCustomMetricsOn(t *testing.T) {
	o.uninstallAfter(t)
	o.release(t, "install", "")
	o.finishRollout(t)
	o.release(t, "upgrade", "{customMetrics: {enabled: true}, externalMetrics: {enabled: true}}")
	o.wantRegistered(t, "after one upgrade", "v1.metrics.k8s.io v1beta1.custom.metrics.k8s.io "+
		"v1beta1.external.metrics.k8s.io v1beta1.metrics.k8s.io v1beta2.custom.metrics.k8s.io")
}

func (o operator) testDistributions(t *testing.T) {
	for name, c := range map[string]struct {
		change []string
		want   string
		helm   bool
	}{
		"the addon manager": {[]string{"label", deployment, "addonmanager.kubernetes.io/mode=Reconcile"},
			"Deployment/metrics-server has addonmanager", true},
		"k3s": {
			[]string{
				"annotate", "apiservice/v1beta1.metrics.k8s.io",
				"objectset.rio.cattle.io/owner-name=metrics-apiservice",
			}, "--disable=metrics-server", true,
		},
		"k0s": {
			change: []string{"label", deployment, "k0s.k0sproject.io/stack=metricserver"},
			want:   "--disable-components=metrics-server", helm: true,
		},
		"EKS": {
			change: []string{"label", "service/metrics-server", "app.kubernetes.io/managed-by=EKS"},
			want:   "Remove the EKS add-on", helm: true,
		},
		"another selector": {
			[]string{"patch", "service/metrics-server", `--patch={"spec": {"selector": {"version": "v1"}}}`},
			"selects other pods", false,
		},
		"another's pod": {
			[]string{
				"run", "theirs", "--image=" + image, "--labels=k8s-app=metrics-server",
				`--overrides={"spec": {"serviceAccountName": "metrics-server"}}`,
			},
			"selects other pods than those of the Deployment metrics-server (theirs)", false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			o.uninstallAfter(t)
			must.Succeed(t, o.ApplyUpstream(t.Context(), "registry.example.com/upstream"))
			o.kubectl(t, c.change...)
			defer o.kubectl(t, "delete", "pod", "theirs", "--ignore-not-found")
			o.wantDeployRefused(t, c.want)
			if c.helm {
				_, err := o.Helm(t.Context(), "", "install", "metrics-server", install.Chart,
					"--set=image.reference="+image, "--take-ownership")
				wantError(t, err, c.want)
			}
		})
	}
}

func (o operator) testCarryOver(t *testing.T) {
	o.uninstallAfter(t)
	upstream, err := o.Helm(t.Context(), "resources: {requests: {cpu: 250m, memory: 32Mi}, limits: {memory: 48Mi}}",
		"template", "metrics-server", install.UpstreamChart, "--values=-", "--set=asManifests=true")
	must.Succeed(t, err)
	// As part of what was applied, these are kubectl's to remove.
	must.Succeed(t, o.Apply(t.Context(), strings.NewReplacer(
		"      serviceAccountName: metrics-server\n", `      serviceAccountName: metrics-server
      hostNetwork: true
      priorityClassName: system-node-critical
      nodeSelector: {pool: "007"}
      tolerations: [{key: dedicated, operator: Exists}]
      hostAliases: [{ip: 127.0.0.1, hostnames: [node]}]
`,
		"          imagePullPolicy:",
		"          env: [{name: HTTPS_PROXY, value: hunter2}]\n          imagePullPolicy:",
		"10250", "4443",
	).Replace(upstream)))
	const kept = "{..hostNetwork} {..priorityClassName} {..nodeSelector} {..tolerations} {..resources} " +
		"{..containerPort} {..args[0]}"
	want := o.live(t, deployment, kept)

	for run := range 2 {
		output, err := o.Deploy(t.Context(), "IMAGE="+image, "TIMEOUT=1s")
		wantError(t, err, "were not ready")
		if got := o.live(t, deployment, kept); got != want {
			t.Errorf("the Deployment has %s, want %s", got, want)
		}
		named := strings.Contains(output, "hostAliases") && strings.Contains(output, "the variable HTTPS_PROXY")
		if named != (run == 0) || strings.Contains(output, "replaced or removed") != (run == 0) ||
			strings.Contains(output, "hunter2") ||
			!strings.Contains(output, "limit of 48Mi is kept, and is too low") {
			t.Errorf("run %d printed:\n%s", run, output)
		}
	}
}
