package servingcert

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/dynamic"
	"k8s.io/klog/v2"
)

const (
	fieldManager = "metrics-server"
	// caPropagation is the time for every kube-apiserver to hear of a new CA.
	caPropagation = 10 * time.Second
	// Watches start most rounds. minPause keeps a fight with another writer slow.
	minPause, retryPause = 200 * time.Millisecond, 3 * time.Second
	// resyncPeriod is short because watches report nothing for minutes after etcd is restored from a backup.
	resyncPeriod = 30 * time.Second
	roundTimeout = 30 * time.Second
)

var errNoCertificate = errors.New("the certificate is not in its Secret yet, or its CA not in the APIServices")

// Config names the objects, of which the Secret must exist.
type Config struct {
	Client                     dynamic.Interface
	Namespace, Secret, Service string
	// ExtraAPIServices come on top of those of metrics.k8s.io.
	ExtraAPIServices []string
	// Initial is served until the Secret's certificate is, for the probes.
	Initial dynamiccertificates.CertKeyContentProvider
	// RequestAPI gets a path from kube-apiserver, which passes the request on to a replica.
	RequestAPI func(ctx context.Context, path string) error
}

// Keeper is one replica's part in keeping the certificate. Its methods are safe for concurrent
// use, and Run may be called once.
type Keeper struct {
	secretName    string
	secrets       dynamic.ResourceInterface
	apiServices   apiServices
	serving       servingCertificate
	requestAPI    func(ctx context.Context, path string) error
	secretMissing atomic.Bool
	// unready points to what Check returns.
	unready atomic.Pointer[error]

	// servedCA is nil until the Secret's certificate is served. awaitedCA has been in all
	// APIServices since awaitedSince.
	servedCA, awaitedCA *x509.Certificate
	awaitedSince        time.Time
	// servedBundle is the Secret's ca.crt, as last seen with servedCA first.
	servedBundle []byte
	// These keep a lasting fault to one line of the log.
	skipped     []string
	lastFailure string
}

// New reads nothing yet.
func New(c Config) *Keeper {
	registration := schema.GroupVersion{Group: "apiregistration.k8s.io", Version: "v1"}
	k := &Keeper{
		secretName: c.Secret,
		secrets:    c.Client.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(c.Namespace),
		requestAPI: c.RequestAPI,
		apiServices: apiServices{
			client:    c.Client.Resource(registration.WithResource("apiservices")),
			names:     append(mainAPIServices(), c.ExtraAPIServices...),
			service:   serviceRef{c.Namespace, c.Service},
			annotated: map[string]bool{},
		},
	}
	k.unready.Store(new(errNoCertificate))
	k.serving.set(c.Initial.CurrentCertKeyContent())
	return k
}

// Certificate is what the server is to serve.
func (k *Keeper) Certificate() dynamiccertificates.CertKeyContentProvider { return &k.serving }

// Check says why this replica must not take requests, if so.
func (k *Keeper) Check() error { return *k.unready.Load() }

// Run keeps the certificate until ctx ends, which must be after the replica has stopped serving.
func (k *Keeper) Run(ctx context.Context) {
	changed := make(chan struct{}, 1)
	var watches sync.WaitGroup
	defer watches.Wait()
	watches.Go(func() { notifyOfChanges(ctx, k.secrets, k.secretName, changed) })
	for _, name := range k.apiServices.names {
		watches.Go(func() { notifyOfChanges(ctx, k.apiServices.client, name, changed) })
	}
	for ; ctx.Err() == nil; time.Sleep(minPause) {
		pause := k.round(ctx)
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(pause):
		}
	}
	err := k.leave(context.WithoutCancel(ctx))
	if err != nil {
		klog.ErrorS(err, "Could not remove the caBundle; see docs/certificate.md")
	}
}

// round returns the longest pause until the next.
func (k *Keeper) round(ctx context.Context) time.Duration {
	limited, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	pause, err := k.reconcile(limited)
	if apierrors.IsConflict(err) || ctx.Err() != nil {
		return 0
	}
	var unready error
	if errors.Is(err, errWrongService) || k.servedCA == nil && err != nil {
		unready = err
	} else if k.servedCA == nil {
		unready = errNoCertificate
	}
	k.unready.Store(&unready)
	if err == nil {
		k.lastFailure = ""
		return pause
	}
	switch {
	case err.Error() == k.lastFailure:
	case unready != nil:
		klog.ErrorS(err, "Not ready: no serving certificate; see docs/certificate.md")
	default:
		klog.ErrorS(err, "Still serving, but renewal of the serving certificate fails; see docs/certificate.md",
			"expires", k.serving.expiry())
	}
	k.lastFailure = err.Error()
	return retryPause
}

// reconcile serves what it can, even if a write fails.
func (k *Keeper) reconcile(ctx context.Context) (time.Duration, error) {
	// In this order, a bundle is never replaced by one from an older Secret.
	verifying, skipped, err := k.apiServices.read(ctx)
	if err != nil {
		return 0, err
	}
	if len(skipped) > 0 && !slices.Equal(skipped, k.skipped) {
		klog.Warningf("Not setting the caBundle of these APIServices: %s. See docs/certificate.md",
			strings.Join(skipped, "; "))
	}
	k.skipped = skipped
	secret, err := read[corev1.Secret](ctx, k.secrets, k.secretName)
	k.secretMissing.Store(apierrors.IsNotFound(err))
	if apierrors.IsNotFound(err) {
		err = fmt.Errorf("%w: apply the manifests or the chart again, which make it", err)
	} else if err != nil {
		err = fmt.Errorf("reading the Secret: %w", err)
	}
	if err != nil {
		return 0, errors.Join(err, k.restoreTrust(ctx, verifying))
	}

	err = k.renew(ctx, &secret, verifying)
	if err == nil {
		err = k.publish(ctx, secret.Data[caCertKey], verifying)
	}
	return k.serve(secret.Data, verifying), err
}

// restoreTrust is for when the Secret cannot be read. It leaves any bundle that trusts this replica, since that may
// come from a newer Secret.
func (k *Keeper) restoreTrust(ctx context.Context, verifying []apiService) error {
	if k.servedCA == nil {
		return nil
	}
	distrusting := slices.DeleteFunc(verifying, func(a apiService) bool { return a.trusts(k.servedCA) })
	return k.publish(ctx, k.servedBundle, distrusting)
}

// renew changes secret only if it has stored the change.
func (k *Keeper) renew(ctx context.Context, secret *corev1.Secret, verifying []apiService) error {
	inUse := casInUse{served: k.servedCA}
	for _, a := range verifying {
		inUse.trusted = append(inUse.trusted, certificatesIn(a.Spec.CABundle)...)
	}
	data, why, err := tlsSecret(secret.Data).renewed(k.apiServices.service.host(), inUse, time.Now())
	if err != nil || why == "" {
		return err
	}
	next := *secret
	next.Data = data
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&next)
	if err != nil {
		return err
	}
	options := metav1.UpdateOptions{FieldManager: fieldManager}
	if _, err := k.secrets.Update(ctx, &unstructured.Unstructured{Object: object}, options); err != nil {
		return fmt.Errorf("writing the Secret: %w", err)
	}
	klog.InfoS("Wrote the Secret", "secret", klog.KObj(secret), "why", why)
	*secret = next
	return nil
}

func (k *Keeper) publish(ctx context.Context, bundle []byte, verifying []apiService) error {
	var failures []error
	for i := range verifying {
		a := &verifying[i]
		if bytes.Equal(a.Spec.CABundle, bundle) {
			failures = append(failures, k.apiServices.disown(ctx, a))
		} else {
			failures = append(failures, k.apiServices.setBundle(ctx, a, bundle))
		}
	}
	return errors.Join(failures...)
}

// serve takes the Secret's certificate once it is valid and trusted, and returns when to look again.
func (k *Keeper) serve(stored tlsSecret, verifying []apiService) time.Duration {
	bundle := certificatesIn(stored[caCertKey])
	if len(bundle) == 0 || stored.verify(k.apiServices.service.host(), bundle[0], time.Now()) != nil {
		return resyncPeriod
	}
	ca := bundle[0]
	for _, a := range verifying {
		if !a.trusts(ca) {
			k.awaitedCA = nil
			return resyncPeriod
		}
	}
	if !ca.Equal(k.awaitedCA) {
		k.awaitedCA, k.awaitedSince = ca, time.Now()
	}
	// With no former CA, a new replica has nothing to wait for.
	changes := !ca.Equal(k.servedCA) && (k.servedCA != nil || len(bundle) > 1)
	if left := caPropagation - time.Since(k.awaitedSince); changes && left > 0 {
		return left
	}
	k.servedCA, k.servedBundle = ca, stored[caCertKey]
	changed := k.serving.set(stored[corev1.TLSCertKey], stored[corev1.TLSPrivateKeyKey])
	if changed {
		klog.InfoS("Serving the Secret's certificate", "secret", k.secretName, "ca", ca.Subject.CommonName)
	}
	return resyncPeriod
}
