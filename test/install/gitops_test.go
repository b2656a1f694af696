//go:build gitops

package install_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/metricsserver/metrics-server/test/harness/must"
)

// healingLimit is how long metrics may be away after a revert, or a change of tls.type.
const healingLimit = 90 * time.Second

// origin is the project and release that an install comes from.
type origin int

const (
	current origin = iota
	previous
	upstream
)

// setup is what an operator asks an installer for.
type setup struct {
	origin                   origin
	migration, customMetrics bool
	// tlsType is a chart value. With upstream, cert-manager means that the injector sets the caBundle.
	tlsType string
	// neverReady names an image whose program exits at once.
	neverReady bool
}

// installer is a tool that applies setups. Its methods that change something return once the tool has been told.
type installer interface {
	apply(t *testing.T, wanted setup)
	// revert undoes the last changes in one step, with git revert or helm rollback.
	revert(t *testing.T, changes int)
	// applyAgain syncs with no change.
	applyAgain(t *testing.T)
	// inSync fails until the tool has applied what it was told, and finds no drift.
	inSync(t *testing.T) error
	uninstall(t *testing.T)
}

// TestGitOps installs from a registry on loopback with each tool, and polls the API through every change.
// kube-apiserver, the controllers, the tools and the three servers are real. The kubelets are simulated.
func TestGitOps(t *testing.T) {
	files := publish(t)
	installers := newInstallerPrograms(t)
	// Each scenario has a cluster of its own, and spends most of its time waiting.
	startInParallel := func(t *testing.T) *site {
		t.Parallel()
		return startSite(t, files, installers)
	}
	for _, tool := range []struct {
		name  string
		start func(*testing.T, *site) installer
		// tlsTypes are those to change to.
		tlsTypes []string
	}{
		{name: "Helm 3", start: startHelm3, tlsTypes: []string{"metrics-server", "helm"}},
		{name: "Helm 4", start: startHelm4, tlsTypes: []string{"metrics-server", "helm"}},
		{name: "Argo CD with the chart", start: startArgoWithChart, tlsTypes: []string{"metrics-server"}},
		{name: "Argo CD with kustomize", start: startArgoWithKustomize},
		{name: "Flux HelmRelease", start: startHelmRelease, tlsTypes: []string{"metrics-server"}},
		{name: "Flux Kustomization", start: startKustomization},
	} {
		scenario := func(t *testing.T, name string, test func(*testing.T, trial)) {
			t.Run(name, func(t *testing.T) {
				s := startInParallel(t)
				test(t, trial{site: s, tool: tool.start(t, s)})
			})
		}
		t.Run(tool.name, func(t *testing.T) {
			t.Parallel()
			scenario(t, "fresh", func(t *testing.T, r trial) { testFreshInstall(t, r, tool.tlsTypes) })
			scenario(t, "upgrade", testUpgradeFromPrevious)
			scenario(t, "swap", func(t *testing.T, r trial) { testSwap(t, r, setup{origin: upstream}) })
			scenario(t, "swap from cert-manager", func(t *testing.T, r trial) {
				r.startInjector(t)
				testSwap(t, r, setup{origin: upstream, tlsType: "cert-manager"})
			})
		})
	}
	t.Run("kubectl", func(t *testing.T) { testKubectl(t, startInParallel(t)) })
	t.Run("restore", func(t *testing.T) { testRestore(t, startInParallel(t)) })
}

// trial is one tool on one cluster.
type trial struct {
	*site
	tool installer
}

func testFreshInstall(t *testing.T, r trial, tlsTypes []string) {
	r.install(t, setup{})
	r.wantVerified(t)
	r.withoutFailure(t, "a sync with no change", setup{}, func() { r.tool.applyAgain(t) })
	r.withoutFailure(t, "a rotation of the CA", setup{}, func() { r.rotateAndWait(t) })
	r.withoutFailure(t, "a sync after the rotation", setup{}, func() { r.tool.applyAgain(t) })
	r.wantVerified(t)

	extra := setup{customMetrics: true}
	r.withoutFailure(t, "turning on an extra", extra, func() { r.tool.apply(t, extra) })
	must.Eventually(t, func(ctx context.Context) error {
		_, err := r.Kubectl(ctx, "get", "--raw=/apis/custom.metrics.k8s.io/v1beta2")
		return err
	})
	r.healing(t, "reverting the extra", setup{}, func() { r.tool.revert(t, 1) })
	r.wantVerified(t)

	for _, tlsType := range tlsTypes {
		changed := setup{tlsType: tlsType}
		r.healing(t, "tls.type "+tlsType, changed, func() { r.tool.apply(t, changed) })
		r.healing(t, "reverting tls.type "+tlsType, setup{}, func() { r.tool.revert(t, 1) })
		if _, isFlux := r.tool.(helmRelease); isFlux {
			// A revert is an upgrade here, which waits with verification until the old pods are gone.
			r.withoutFailure(t, "the second upgrade", setup{}, func() { r.tool.applyAgain(t) })
		}
		r.wantVerified(t)
	}
	r.tool.uninstall(t)
	r.wantNothingLeft(t)
}

func testUpgradeFromPrevious(t *testing.T, r trial) {
	before := setup{origin: previous}
	r.install(t, before)
	// A Helm release of the previous chart holds the caBundle from here on.
	r.tool.applyAgain(t)
	r.await(t, before)
	r.withoutFailure(t, "the upgrade", setup{}, func() { r.tool.apply(t, setup{}) })
	r.wantVerified(t)
	r.healing(t, "reverting the upgrade", before, func() { r.tool.revert(t, 1) })
	r.wantVerified(t)
}

func testSwap(t *testing.T, r trial, before setup) {
	r.install(t, before)
	stuck := setup{migration: true, neverReady: true}
	failed := r.polled(t, "a rollout that never turns ready", func() {
		r.expectPodsOf(stuck)
		r.tool.apply(t, stuck)
		must.Eventually(t, func(context.Context) error {
			if !strings.Contains(r.live(t, "pods", "{..image}"), brokenImage) {
				return errors.New("the rollout has not begun")
			}
			return r.verifiesBy(t, "")
		})
		r.wantNamespacesDeleted(t)
	}).failed()
	if len(failed) > 0 {
		t.Errorf("upstream did not keep serving: %v", failed[0].err)
	}
	r.healing(t, "reverting that rollout", before, func() { r.tool.revert(t, 1) })

	first := setup{migration: true}
	r.healing(t, "the first step", first, func() { r.tool.apply(t, first) })
	r.healing(t, "the second step", setup{}, func() { r.tool.apply(t, setup{}) })
	r.wantVerified(t)
	r.healing(t, "reverting the second step", first, func() { r.tool.revert(t, 1) })
	r.healing(t, "the second step again", setup{}, func() { r.tool.apply(t, setup{}) })
	if before.tlsType == "" {
		// A release that holds the caBundle is then out of date.
		r.withoutFailure(t, "a rotation of the CA", setup{}, func() { r.rotateAndWait(t) })
	}
	r.wantVerified(t)
	r.healing(t, "reverting all steps at once", before, func() { r.tool.revert(t, 4) })
	r.wantRegistered(t, "after going back", "v1beta1.metrics.k8s.io")
	r.wantNamespacesDeleted(t)
}

// install excuses the requests before the first answer, unless they fail on the certificate.
func (r trial) install(t *testing.T, wanted setup) {
	t.Helper()
	polls := r.polled(t, "the install", func() {
		r.expectPodsOf(wanted)
		r.tool.apply(t, wanted)
		r.await(t, wanted)
	})
	answered := false
	for _, p := range polls {
		answered = answered || p.err == nil
		if wanted.origin == current && p.err != nil && (answered || strings.Contains(p.err.Error(), "x509")) {
			t.Fatalf("a request failed: %v", p.err)
		}
	}
}

func (r trial) await(t *testing.T, wanted setup) {
	t.Helper()
	must.Eventually(t, func(ctx context.Context) error {
		if err := r.tool.inSync(t); err != nil {
			return err
		}
		return r.serves(ctx, r.imageOf(wanted))
	})
}

func (r trial) change(t *testing.T, name string, wanted setup, change func()) polls {
	t.Helper()
	return r.polled(t, name, func() {
		r.expectPodsOf(wanted)
		change()
		r.await(t, wanted)
	})
}

func (r trial) withoutFailure(t *testing.T, name string, wanted setup, change func()) {
	t.Helper()
	if failed := r.change(t, name, wanted, change).failed(); len(failed) > 0 {
		t.Errorf("%s: a request failed: %v", name, failed[0].err)
	}
}

func (r trial) healing(t *testing.T, name string, wanted setup, change func()) {
	t.Helper()
	if outage := r.change(t, name, wanted, change).outage(); outage > healingLimit {
		t.Errorf("%s: metrics were away for %s", name, outage)
	}
}

// poll is one request for the metrics of all nodes, with no retry.
type poll struct {
	at  time.Time
	err error
}

type polls []poll

func (all polls) failed() (failed polls) {
	for _, p := range all {
		if p.err != nil {
			failed = append(failed, p)
		}
	}
	return failed
}

// outage is the time from the first failure to the last.
func (all polls) outage() time.Duration {
	failed := all.failed()
	if len(failed) == 0 {
		return 0
	}
	return failed[len(failed)-1].at.Sub(failed[0].at)
}

// polled makes 20 requests a second during a change, and logs their count.
func (s *site) polled(t *testing.T, name string, change func()) (all polls) {
	t.Helper()
	polling, stop := context.WithCancel(t.Context())
	var stream sync.WaitGroup
	stream.Go(func() {
		for pause(polling, 50*time.Millisecond) {
			all = append(all, poll{at: time.Now(), err: s.requestNodes(t.Context())})
		}
	})
	defer func() {
		t.Helper()
		stop()
		stream.Wait()
		failed := all.failed()
		t.Logf("%s: %d polls, %d failed, within %.1f s", name, len(all), len(failed), all.outage().Seconds())
		if len(failed) > 0 {
			t.Logf("  the first: %.200s", strings.Join(strings.Fields(failed[0].err.Error()), " "))
		}
	}()
	change()
	return all
}

// testKubectl follows the docs with the published manifests.
func testKubectl(t *testing.T, s *site) {
	run := func(name string, wanted setup, script string) polls {
		return s.polled(t, name, func() {
			s.expectPodsOf(wanted)
			s.shell(t, t.TempDir(), fmt.Sprintf("DOWNLOADS='%s'; %s", s.downloads, script))
			must.Eventually(t, func(ctx context.Context) error { return s.serves(ctx, s.imageOf(wanted)) })
		})
	}
	const (
		apply         = `kubectl apply --filename "$DOWNLOADS/metrics-server.yaml"`
		applyUpstream = `kubectl apply --filename "$DOWNLOADS/components.yaml"`
	)
	run("installing upstream", setup{origin: upstream}, applyUpstream)
	run("the first step", setup{}, `kubectl apply --filename "$DOWNLOADS/metrics-server-migration.yaml"`)
	run("the second step", setup{}, apply)
	s.wantVerified(t)
	back := run("going back", setup{origin: upstream}, documented(t, "replacing-upstream.md", "caBundle\": null"))
	if back.outage() > healingLimit {
		t.Errorf("metrics were away for %s", back.outage())
	}
	s.wantNamespacesDeleted(t)
	s.shell(t, t.TempDir(), documented(t, "installation.md", "delete --selector k8s-app"))
	s.wantNothingLeft(t)

	run("installing the previous release", setup{origin: previous},
		`kubectl apply --filename "$DOWNLOADS/previous.yaml"`)
	if failed := run("the upgrade", setup{}, apply).failed(); len(failed) > 0 {
		t.Errorf("a request failed: %v", failed[0].err)
	}
	s.wantVerified(t)
}

// testRestore takes etcd back to before a change of CA, while the pod runs on.
func testRestore(t *testing.T, s *site) {
	serves := func(ctx context.Context) error { return s.serves(ctx, s.currentImage) }
	s.expectPodsOf(setup{})
	s.shell(t, t.TempDir(), "kubectl apply --filename "+s.downloads+"/metrics-server.yaml")
	must.Eventually(t, serves)
	must.Succeed(t, s.BackUp(t.Context()))
	// These take the resource version far beyond what a start of kube-apiserver writes, so the watches fall silent.
	configMaps := s.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault)
	for range 500 {
		filler := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "filler-"}}
		must.Get(configMaps.Create(t.Context(), filler, metav1.CreateOptions{}))
	}
	s.rotateAndWait(t)
	must.Succeed(t, s.Restore(t.Context()))
	after := s.polled(t, "after the restore", func() { must.Eventually(t, serves) })
	if after.outage() > time.Minute {
		t.Errorf("metrics were away for %s", after.outage())
	}
	s.wantVerified(t)
}
