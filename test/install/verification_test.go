package install_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/metricsserver/metrics-server/internal/operation/servingcert"
	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/install"
)

const (
	mainAPIService = "apiservice/v1beta1.metrics.k8s.io"
	serverAccount  = "system:serviceaccount:kube-system:metrics-server"
)

type noCertificate struct {
	dynamiccertificates.CertKeyContentProvider
}

func (noCertificate) CurrentCertKeyContent() (certificate, key []byte) { return nil, nil }

// keepCertificate does a pod's part, with its permissions, until the test ends. It returns once the pod is ready.
func (o operator) keepCertificate(t *testing.T) {
	t.Helper()
	must.Succeed(t, o.WaitAllowed(t.Context(), serverAccount, authorizationv1.ResourceAttributes{
		Verb: "watch", Resource: "secrets", Namespace: "kube-system", Name: "metrics-server-tls",
	}))
	config := rest.CopyConfig(o.Config)
	config.Impersonate.UserName = serverAccount
	client, err := dynamic.NewForConfig(config)
	must.Succeed(t, err)
	keeper := servingcert.New(servingcert.Config{
		Client: client, Namespace: "kube-system", Secret: "metrics-server-tls", Service: "metrics-server",
		Initial: noCertificate{},
		RequestAPI: func(ctx context.Context, path string) error {
			return o.Client.Discovery().RESTClient().Get().AbsPath(path).Do(ctx).Error()
		},
	})
	ended := make(chan struct{})
	go func() { keeper.Run(t.Context()); close(ended) }()
	t.Cleanup(func() { <-ended })
	must.Eventually(t, func(context.Context) error { return keeper.Check() })
	o.finishRollout(t)
}

// verifiesBy checks that the main APIService has the CAs of a Secret, or with none, that it skips verification.
func (o operator) verifiesBy(t *testing.T, secret string) error {
	want := "true"
	if secret != "" {
		want = o.live(t, "secret/"+secret, `{.data.ca\.crt}`)
	}
	if got := o.live(t, mainAPIService, "{.spec.insecureSkipTLSVerify}{.spec.caBundle}"); got != want || got == "" {
		return fmt.Errorf("the APIService has %.40q, want %.40q", got, want)
	}
	return nil
}

func (o operator) testSecretPermissions(t *testing.T) {
	o.uninstallAfter(t)
	o.release(t, "install", "")
	o.keepCertificate(t)
	o.kubectl(t, "delete", "secret", "metrics-server-tls")
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: metrics-server-tls, namespace: kube-system}}"
	for _, flag := range []string{"--server-side=false", "--server-side"} {
		wantError(t, o.Apply(t.Context(), "---\n"+secret, flag, "--dry-run=server", "--as="+serverAccount), "forbidden")
	}
}

func (o operator) testChangingTheType(t *testing.T) {
	o.kubectl(t, "create", "secret", "generic", "own", "--from-file=ca.crt="+o.CAFile)
	for tlsType, secret := range map[string]string{
		"metrics-server": "", "helm": "metrics-server", "existingSecret": "own",
	} {
		t.Run(tlsType, func(t *testing.T) {
			o.uninstallAfter(t)
			o.release(t, "install", "")
			o.keepCertificate(t)
			must.Succeed(t, o.verifiesBy(t, "metrics-server-tls"))

			o.release(t, "upgrade", "tls: {existingSecret: {name: own}, type: "+tlsType+"}")
			must.Succeed(t, o.verifiesBy(t, secret))
			o.finishRollout(t)

			o.release(t, "upgrade", "")
			must.Eventually(t, func(context.Context) error {
				o.finishRollout(t)
				o.release(t, "upgrade", "")
				return o.verifiesBy(t, "metrics-server-tls")
			})
		})
	}
}

func (o operator) testTwoCommits(t *testing.T) {
	for name, render := range map[string]func(t *testing.T, first bool) objects{
		"kustomize": func(t *testing.T, first bool) objects {
			return o.manifests(t, map[bool][]string{true: {"migration"}}[first]...)
		},
		"helm template": func(t *testing.T, first bool) objects {
			return o.chart(t,
				fmt.Sprintf("{migration: {enabled: %t}, tests: {enabled: false}, commonLabels: {k8s-app: "+
					"metrics-server}}", first))
		},
	} {
		t.Run(name, func(t *testing.T) {
			o.uninstallAfter(t)
			upstream, err := o.Helm(t.Context(), "", "template", "metrics-server", install.UpstreamChart,
				fmt.Sprint("--set=asManifests=", name == "kustomize"))
			must.Succeed(t, err)
			must.Succeed(t, o.Apply(t.Context(), upstream))
			must.Succeed(t, o.Apply(t.Context(), render(t, true).json(t)))
			t.Run("a pod runs", func(t *testing.T) {
				o.keepCertificate(t)
				o.wantRegistered(t, "after the first commit", "v1beta1.metrics.k8s.io")
				must.Succeed(t, o.verifiesBy(t, ""))
				second := func() {
					must.Succeed(t, o.Apply(t.Context(), render(t, false).json(t)))
					o.wantRegistered(t, "after the second", "v1.metrics.k8s.io v1beta1.metrics.k8s.io")
					must.Eventually(t, func(context.Context) error { return o.verifiesBy(t, "metrics-server-tls") })
				}
				second()
				must.Succeed(t, o.Apply(t.Context(), render(t, true).json(t)))
				must.Succeed(t, o.verifiesBy(t, ""))
				second()
				wantError(t, o.Apply(t.Context(), upstream), "may not be true if caBundle is present")
			})
			if got := o.live(t, mainAPIService, "{.spec.insecureSkipTLSVerify}{.spec.caBundle}"); got != "" {
				t.Errorf("after the last pod has stopped, the APIService has %.40q", got)
			}
			must.Succeed(t, o.Apply(t.Context(), upstream))
			must.Succeed(t, o.verifiesBy(t, ""))
			// Uninstall goes by our labels.
			must.Succeed(t, o.Apply(t.Context(), render(t, true).json(t)))
		})
	}
}

// rotate has a running pod make a new CA.
func (o operator) rotate(t *testing.T) {
	t.Helper()
	o.kubectl(t, "patch", "secret", "metrics-server-tls", `--patch={"data": null}`)
	must.Eventually(t, func(context.Context) error {
		if err := o.verifiesBy(t, "metrics-server-tls"); err != nil {
			return err
		}
		// The server leaves managedFields in a second write.
		managers := o.kubectl(t, "get", mainAPIService, "--show-managed-fields", "--output=jsonpath={..manager}")
		if strings.Contains(managers, "metrics-server") {
			return errors.New("the managers are " + managers)
		}
		return nil
	})
}

// lookupChanges compares the manifest of the last upgrade with one that is rendered without a cluster.
func (o operator) lookupChanges(t *testing.T, values string) string {
	t.Helper()
	stored, err := o.Helm(t.Context(), "", "get", "manifest", "metrics-server")
	must.Succeed(t, err)
	return cmp.Diff(parse(t, o.release(t, "template", values, "--no-hooks")), parse(t, stored))
}

func (o operator) testHoldingTheBundle(t *testing.T) {
	t.Run("a fresh install renders the same with lookup and without", func(t *testing.T) {
		o.uninstallAfter(t)
		o.release(t, "install", "")
		o.keepCertificate(t)
		for range 2 {
			o.release(t, "upgrade", "")
			must.Succeed(t, o.verifiesBy(t, "metrics-server-tls"))
			if diff := o.lookupChanges(t, ""); diff != "" {
				t.Errorf("(-without +with):\n%s", diff)
			}
		}
	})
	t.Run("a swap is rolled back after a rotation, with no help from a pod", func(t *testing.T) {
		o.uninstallAfter(t)
		_, err := o.Helm(t.Context(), "", "install", "metrics-server", install.UpstreamChart)
		must.Succeed(t, err)
		o.release(t, "upgrade", "migration: {enabled: true}")
		o.keepCertificate(t)
		for range 2 {
			o.release(t, "upgrade", "", "--reset-values")
			must.Succeed(t, o.verifiesBy(t, "metrics-server-tls"))
		}
		o.rotate(t)
		_, err = o.Helm(t.Context(), "", "rollback", "metrics-server", "1")
		must.Succeed(t, err)
		must.Succeed(t, o.verifiesBy(t, ""))

		o.release(t, "upgrade", "migration: {enabled: true}")
		o.finishRollout(t)
		const values = "apiService: {lookup: false}"
		for range 2 {
			o.release(t, "upgrade", values)
		}
		must.Eventually(t, func(context.Context) error { return o.verifiesBy(t, "metrics-server-tls") })
		if diff := o.lookupChanges(t, values); diff != "" {
			t.Errorf("with %s (-without +with):\n%s", values, diff)
		}
	})
}

// injectCA does the part of cert-manager's injector.
func (o operator) injectCA(t *testing.T) {
	t.Helper()
	o.kubectl(t, "patch", mainAPIService, "--type=merge", "--field-manager=cert-manager-cainjector",
		`--patch={"spec": {"insecureSkipTLSVerify": null, "caBundle": "`+
			base64.StdEncoding.EncodeToString(o.CA.CertPEM)+`"}}`)
}

func (o operator) testMigrationOverInjectedCA(t *testing.T) {
	for name, flags := range map[string][]string{
		"client-side apply": nil, "server-side apply, as by Argo CD or Flux": {"--server-side", "--force-conflicts"},
	} {
		t.Run(name, func(t *testing.T) {
			o.uninstallAfter(t)
			must.Succeed(t, o.ApplyUpstream(t.Context(), "registry.example.com/upstream"))
			o.injectCA(t)
			must.Succeed(t, o.Apply(t.Context(), o.manifests(t, "migration").json(t), flags...))
			must.Succeed(t, o.verifiesBy(t, ""))
		})
	}
}

func (o operator) testSafeDefaults(t *testing.T) {
	const both, token, neither = "token verified", "token", ""
	for values, want := range map[string]string{
		"": both,
		"serviceAccount: {create: false, name: mine}":                            both,
		"args: [--kubelet-client-certificate=c, --kubelet-client-key=k]":         both,
		"apiService: {insecureSkipTLSVerify: false}":                             both,
		"apiService: {insecureSkipTLSVerify: true}":                              token,
		"apiService: {annotations: {cert-manager.io/inject-ca-from: a/b}}":       token,
		"apiService: {create: false}":                                            token,
		"serviceAccount: {create: false}":                                        token,
		"tls: {type: metrics-server}":                                            token,
		"args: [--tls-cert-file, c]":                                             token,
		"rbac: {create: false}":                                                  neither,
		"kubeletToken: {enabled: false}":                                         neither,
		"args: [--kubeconfig=/other]":                                            neither,
		"{tls: {type: self-managed}, apiService: {insecureSkipTLSVerify: true}}": both,
	} {
		all, got := o.chart(t, values), ""
		flags := all.field(t, deployment, "{..args}")
		if strings.Contains(flags, "--kubelet-service-account") {
			got += "token"
		}
		skips := all.field(t, "APIService/v1.metrics.k8s.io", "{.spec.insecureSkipTLSVerify}") != ""
		if strings.Contains(flags, "--tls-secret") && !skips {
			got += " verified"
		}
		if got != want {
			t.Errorf("with %s: got %q, want %q", values, got, want)
		}
	}
}

func (o operator) testLeftOverReaderRole(t *testing.T) {
	o.uninstallAfter(t)
	const role = "clusterrole/system:aggregated-metrics-reader"
	must.Succeed(t, o.Apply(t.Context(),
		objects{role: o.manifests(t)["ClusterRole/system:aggregated-metrics-reader"]}.json(t)))
	o.release(t, "install", "")
	o.kubectl(t, "delete", role)
	for range 2 {
		o.release(t, "upgrade", "")
		if o.live(t, role, "{.rules[0].apiGroups[0]}") != "metrics.k8s.io" {
			t.Error("an upgrade left the release without the role")
		}
	}
}
