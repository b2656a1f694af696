package servingcert

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"
)

const mainAPIService = "v1beta1.metrics.k8s.io"

// fakeCluster has the objects of an install. Its own Keeper only reads and writes them for the test.
type fakeCluster struct {
	*Keeper
	t      *testing.T
	client *fake.FakeDynamicClient
}

func newFakeCluster(t *testing.T, data tlsSecret, registered bool) fakeCluster {
	lists := map[schema.GroupVersionResource]string{
		{Version: "v1", Resource: "secrets"}:                                      "SecretList",
		{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}: "APIServiceList",
	}
	c := fakeCluster{t: t, client: fake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), lists)}
	c.Keeper = c.replica("metrics-server")
	c.putSecret(data)
	if registered {
		c.putAPIService(data[caCertKey])
	}
	return c
}

func (c fakeCluster) replica(service string) *Keeper {
	return New(Config{
		Client: c.client, Namespace: "kube-system", Secret: "tls", Service: service, Initial: &servingCertificate{},
		RequestAPI: func(context.Context, string) error { return nil },
	})
}

func put[T any](c fakeCluster, client dynamic.ResourceInterface, name string, typed *T) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	object := &unstructured.Unstructured{Object: content}
	object.SetName(name)
	_ = client.Delete(c.t.Context(), name, metav1.DeleteOptions{})
	if _, createErr := client.Create(c.t.Context(), object, metav1.CreateOptions{}); err != nil || createErr != nil {
		c.t.Fatal(err, createErr)
	}
}

func (c fakeCluster) putSecret(data tlsSecret) {
	put(c, c.secrets, "tls", &corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, Data: data})
}

func (c fakeCluster) putAPIService(bundle []byte) {
	var a struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        metav1.ObjectMeta `json:"metadata"`
		Spec            struct {
			Service  serviceRef `json:"service"`
			CABundle []byte     `json:"caBundle"`
		} `json:"spec"`
	}
	a.APIVersion, a.Kind = "apiregistration.k8s.io/v1", "APIService"
	a.Spec.Service, a.Spec.CABundle = c.apiServices.service, bundle
	put(c, c.apiServices.client, mainAPIService, &a)
}

func (c fakeCluster) patchAPIService(patch string) {
	_, err := c.apiServices.client.Patch(c.t.Context(), mainAPIService, types.MergePatchType, []byte(patch),
		metav1.PatchOptions{})
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c fakeCluster) apiService() apiService {
	a, err := read[apiService](c.t.Context(), c.apiServices.client, mainAPIService)
	if err != nil {
		c.t.Fatal(err)
	}
	return a
}

func (c fakeCluster) forbid(verb, resource string) {
	c.client.PrependReactor(verb, resource, func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(schema.GroupResource{Resource: resource}, "",
			errors.New("by the test"))
	})
}

// rounds runs each replica once a second for a while, and counts the attempts to write.
func (c fakeCluster) rounds(seconds int, replicas ...*Keeper) (writes int) {
	c.client.ClearActions()
	for range seconds {
		for _, k := range replicas {
			k.round(c.t.Context())
		}
		time.Sleep(time.Second)
	}
	return len(slices.DeleteFunc(c.client.Actions(), func(a clienttesting.Action) bool { return a.GetVerb() == "get" }))
}

// wantServing verifies a replica as kube-apiserver would.
func (c fakeCluster) wantServing(k *Keeper) {
	c.t.Helper()
	certificate, _ := k.Certificate().CurrentCertKeyContent()
	trusted := tlsSecret{caCertKey: c.apiService().Spec.CABundle}
	if k.Check() != nil || !trusted.trusts(tlsSecret{corev1.TLSCertKey: certificate}, time.Now()) {
		c.t.Fatalf("the replica is not trusted, or not ready: %v", k.Check())
	}
}

func TestEveryReplicaStaysTrustedWhileTheCAChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t, nil, true)
		first, second := c.replica("metrics-server"), c.replica("metrics-server")
		if first.Check() == nil {
			t.Error("it is ready with no certificate")
		}
		if writes := c.rounds(5, first, second); writes != 2 {
			t.Errorf("a first install took %d writes", writes)
		}
		before := first.servedCA
		c.putSecret(nil)
		for range 2 * caPropagation / time.Second {
			c.rounds(1, first, second)
			c.wantServing(first)
			c.wantServing(second)
		}
		if first.servedCA.Equal(before) || !first.servedCA.Equal(second.servedCA) {
			t.Error("they do not serve the same new CA")
		}
	})
}

func TestAReplicaWithAWrongServiceNameStaysUnreadyAndWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t, nil, true)
		right, wrong := c.replica("metrics-server"), c.replica("typo")
		writes := c.rounds(30, wrong)
		c.rounds(1, right)
		writes += c.rounds(30, wrong, right)
		c.wantServing(right)
		if err := wrong.Check(); writes > 0 || err == nil || !strings.Contains(err.Error(), "not kube-system/typo") {
			t.Errorf("got %d writes, and %v", writes, err)
		}
	})
}

func TestBeforeThereIsAnAPIServiceTwoNamesDoNotFight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t, nil, false)
		right, wrong := c.replica("metrics-server"), c.replica("typo")
		if writes := c.rounds(30, wrong, right); writes != 2 {
			t.Errorf("got %d writes", writes)
		}
		c.putAPIService(nil)
		c.rounds(1, wrong, right)
		c.wantServing(right)
		if !errors.Is(wrong.Check(), errWrongService) {
			t.Errorf("the wrong one says %v", wrong.Check())
		}
	})
}

func TestAValidCertificateIsServedThoughItCannotBeRenewed(t *testing.T) {
	for age, ready := range map[time.Duration]bool{70 * day: true, 91 * day: false} {
		synctest.Test(t, func(t *testing.T) {
			stored, _ := renew(t, nil, time.Now().Add(-age))
			c := newFakeCluster(t, stored, true)
			c.forbid("update", "secrets")
			k := c.replica("metrics-server")
			c.rounds(1, k)
			if (k.Check() == nil) != ready || !strings.Contains(k.lastFailure, "writing the Secret") {
				t.Errorf("at the age of %s: got %v, and logged %q", age, k.Check(), k.lastFailure)
			}
			if ready {
				c.wantServing(k)
			}
		})
	}
}

func TestACertificateIsNotServedUntilItsCAIsTrusted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t, nil, true)
		c.forbid("patch", "apiservices")
		c.rounds(30, c.Keeper)
		if !apierrors.IsForbidden(c.Check()) {
			t.Errorf("got %v", c.Check())
		}
	})
}

func TestWithoutTheSecretOnlyANewReplicaIsUnready(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t, nil, true)
		running, fresh := c.replica("metrics-server"), c.replica("metrics-server")
		c.rounds(1, running)
		if err := c.secrets.Delete(t.Context(), "tls", metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
		writes := c.rounds(30, running, fresh)
		c.wantServing(running)
		if writes > 0 || !apierrors.IsNotFound(fresh.Check()) {
			t.Errorf("got %d writes, and %v", writes, fresh.Check())
		}
	})
}

func TestACAThatCannotSignForTheServiceIsReplacedOnce(t *testing.T) {
	for name, limit := range map[string]func(*x509.Certificate){
		"other names":      func(ca *x509.Certificate) { ca.PermittedDNSDomains = []string{"example.com"} },
		"an excluded name": func(ca *x509.Certificate) { ca.ExcludedDNSDomains = []string{"svc"} },
		"only for clients": func(ca *x509.Certificate) {
			ca.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
		},
		"not for signing": func(ca *x509.Certificate) { ca.KeyUsage = x509.KeyUsageDigitalSignature },
	} {
		synctest.Test(t, func(t *testing.T) {
			template := &x509.Certificate{
				NotBefore: time.Now(), NotAfter: time.Now().Add(caLife), IsCA: true, BasicConstraintsValid: true,
			}
			limit(template)
			certificate, key, err := issue(template, nil)
			if err != nil {
				t.Fatal(err)
			}
			c := newFakeCluster(t, tlsSecret{caCertKey: certificate, caKeyKey: key}, true)
			if writes := c.rounds(30, c.Keeper); writes != 2 {
				t.Errorf("%s: got %d writes", name, writes)
			}
			c.wantServing(c.Keeper)
		})
	}
}

func TestWithoutTheSecretAReplicaStillRepairsTheBundleAndReportsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t, nil, true)
		c.rounds(1, c.Keeper)
		if testutil.ToFloat64(c.SecretMissingCollector()) != 0 {
			t.Error("the Secret is reported missing while it exists")
		}
		if err := c.secrets.Delete(t.Context(), "tls", metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
		c.putAPIService(nil)
		c.rounds(1, c.Keeper)
		c.wantServing(c.Keeper)
		if testutil.ToFloat64(c.SecretMissingCollector()) != 1 {
			t.Error("the Secret is not reported missing")
		}
	})
}

func TestTheExpiryIsReportedOnlyForACertificateOfAService(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t, nil, true)
		expiry := NewExpiryCollector(c.Certificate())
		selfSigned, key, err := issue(&x509.Certificate{DNSNames: []string{"localhost"}}, nil)
		if err != nil {
			t.Fatal(err)
		}
		c.serving.set(selfSigned, key)
		if testutil.CollectAndCount(expiry) != 0 {
			t.Error("a certificate for localhost has an expiry")
		}
		want := time.Now().Add(servingLife).Unix()
		c.rounds(1, c.Keeper)
		if got := testutil.ToFloat64(expiry); got != float64(want) {
			t.Errorf("got %f, want %d", got, want)
		}
	})
}

func TestTrustReturnsWithinAMinuteOfARestoreThatNoWatchReports(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backup, _ := renew(t, nil, time.Now().Add(-day))
		c := newFakeCluster(t, nil, true)
		c.client.PrependWatchReactor("*", func(clienttesting.Action) (bool, watch.Interface, error) {
			return true, watch.NewFake(), nil
		})
		var running sync.WaitGroup
		running.Go(func() { c.Run(t.Context()) })
		t.Cleanup(running.Wait)
		time.Sleep(time.Second)
		c.putSecret(backup)
		c.putAPIService(backup[caCertKey])
		time.Sleep(45 * time.Second)
		c.wantServing(c.Keeper)
	})
}

func TestABundleIsLeftAloneOnceTheInstallerTakesItOver(t *testing.T) {
	other, _ := renew(t, nil, time.Now())
	theirs := other[caCertKey]
	for _, test := range []struct {
		name string
		// annotation is the JSON value that the installer sets together with the bundle.
		annotation string
		bundle     []byte
		wantTheirs bool
	}{
		{name: "another CA beside the annotation is replaced", annotation: `"server"`, bundle: theirs},
		{name: "another CA without the annotation stays", annotation: "null", bundle: theirs, wantTheirs: true},
		{name: "an empty bundle without the annotation is filled", annotation: "null"},
	} {
		t.Run(test.name, func(t *testing.T) {
			const patch = `{"metadata": {"annotations": {%q: %s}}, "spec": {"caBundle": %q}}`
			c := newFakeCluster(t, nil, true)
			c.patchAPIService(fmt.Sprintf(patch, keeperAnnotation, `"server"`, ""))
			c.round(t.Context())
			want := c.servedBundle
			if test.wantTheirs {
				want = theirs
			}
			c.patchAPIService(
				fmt.Sprintf(patch, keeperAnnotation, test.annotation, base64.StdEncoding.EncodeToString(test.bundle)))
			c.round(t.Context())
			if got := c.apiService().Spec.CABundle; len(got) == 0 || !bytes.Equal(got, want) {
				t.Errorf("the bundle is %s", got)
			}
		})
	}
}

func TestAStoppingReplicaRemovesItsBundleOnlyIfNothingServes(t *testing.T) {
	other, _ := renew(t, nil, time.Now())
	unavailable := apierrors.NewServiceUnavailable("no endpoints")
	for _, test := range []struct {
		name string
		// answers are those of kube-apiserver, in order. The last one repeats.
		answers     []error
		otherBundle []byte
		wantRemoved bool
	}{
		{name: "no replica answers", answers: []error{unavailable}, wantRemoved: true},
		{name: "another replica answers", answers: []error{nil}},
		{name: "another replica answers at the third try", answers: []error{unavailable, unavailable, nil}},
		{name: "kube-apiserver is overloaded", answers: []error{apierrors.NewTooManyRequests("", 1)}},
		{name: "the bundle is someone else's", answers: []error{unavailable}, otherBundle: other[caCertKey]},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newFakeCluster(t, nil, true)
				c.round(t.Context())
				if test.otherBundle != nil {
					c.putAPIService(test.otherBundle)
				}
				asked := 0
				c.requestAPI = func(context.Context, string) error {
					asked++
					return test.answers[min(asked, len(test.answers))-1]
				}
				stopped, stop := context.WithCancel(t.Context())
				stop()
				c.Run(stopped)
				spec := c.apiService().Spec
				if removed := len(spec.CABundle) == 0; removed != test.wantRemoved || spec.InsecureSkipTLSVerify {
					t.Errorf("the APIService has %+v", spec)
				}
			})
		})
	}
}

func TestTheSecretOfRelease020IsServedUnchanged(t *testing.T) {
	stored, written := secretOfRelease020(t)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(written.Add(day)))
		c := newFakeCluster(t, maps.Clone(stored), true)
		writes := c.rounds(30, c.Keeper)
		c.wantServing(c.Keeper)
		certificate, key := c.Certificate().CurrentCertKeyContent()
		if writes > 0 || !bytes.Equal(certificate, stored[corev1.TLSCertKey]) ||
			!bytes.Equal(key, stored[corev1.TLSPrivateKeyKey]) {
			t.Errorf("got %d writes, or another certificate", writes)
		}
	})
}
