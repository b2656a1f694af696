package server

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"
)

const (
	fieldManager = "metrics-server"
	// caSpread is the time for every kube-apiserver to hear of a new CA.
	caSpread = 10 * time.Second
	// Watches start most rounds. minRoundGap keeps a fight with another writer slow.
	minRoundGap, retryRoundGap, maxRoundGap = 200 * time.Millisecond, 3 * time.Second, 10 * time.Minute
	roundTimeout                            = 30 * time.Second
)

var errNoCertificate = errors.New("the certificate is not in its Secret yet, or its CA not in the APIServices")

// tlsKeeper keeps a CA and the serving certificate in a Secret that all replicas share, and
// the CA in the APIServices. Any replica may write, and resource versions settle races.
// No request fails when the CA changes, because of the order:
//
//  1. The Secret gets the new CA, followed by those in use, and a certificate from it.
//  2. The APIServices get that bundle.
//  3. After caSpread, each replica serves the new certificate.
//  4. After caOverlap, the former CAs leave the Secret, and so the APIServices.
type tlsKeeper struct {
	secret      objectFlag
	secrets     corev1client.SecretInterface
	apiServices ownAPIServices
	watches     dynamic.Interface
	serving     *servingCertificate
	// ready is closed once the Secret's certificate is served and trusted.
	ready chan struct{}

	// servedCA is nil until then. awaitedCA has been in all APIServices since awaitedSince.
	servedCA, awaitedCA *x509.Certificate
	awaitedSince        time.Time
	passedOver          []string
}

func (k *tlsKeeper) check() error {
	select {
	case <-k.ready:
		return nil
	default:
		return errNoCertificate
	}
}

func (k *tlsKeeper) run(ctx context.Context) {
	changed := make(chan struct{}, 1)
	var watches sync.WaitGroup
	defer watches.Wait()
	watches.Go(func() {
		notifyOfChanges(ctx, k.watches.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(k.secret.namespace), k.secret.name, changed)
	})
	for _, name := range k.apiServices.names {
		watches.Go(func() { notifyOfChanges(ctx, k.apiServices.client, name, changed) })
	}
	for failing := false; ctx.Err() == nil; time.Sleep(minRoundGap) {
		pause, err := k.round(ctx)
		switch {
		case apierrors.IsConflict(err):
			continue
		case err != nil && !failing && ctx.Err() == nil:
			klog.ErrorS(err, "Cannot keep the serving certificate; see docs/certificate.md for the permissions", "secret", k.secret.String())
		}
		failing = err != nil
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(pause):
		}
	}
}

// round returns the longest pause until the next.
func (k *tlsKeeper) round(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	// In this order, a bundle is never replaced by one from an older Secret.
	registered, passedOver, err := k.apiServices.read(ctx)
	if err != nil {
		return retryRoundGap, err
	}
	if len(passedOver) > 0 && !slices.Equal(passedOver, k.passedOver) {
		klog.Warningf("Not setting the caBundle of these APIServices: %s. See docs/certificate.md", strings.Join(passedOver, "; "))
	}
	k.passedOver = passedOver
	stored, err := k.renewSecret(ctx, registered)
	if err != nil {
		return retryRoundGap, err
	}
	for _, a := range registered {
		if !bytes.Equal(a.Spec.CABundle, stored[caCertKey]) {
			k.awaitedCA = nil
			if err := k.apiServices.setBundle(ctx, a, stored[caCertKey]); err != nil {
				return retryRoundGap, err
			}
		}
	}
	bundle := certificatesIn(stored[caCertKey])
	ca, isFirst := bundle[0], k.servedCA == nil
	if !ca.Equal(k.awaitedCA) {
		k.awaitedCA, k.awaitedSince = ca, time.Now()
	}
	// With no former CA, a new replica has nothing to wait for.
	changes := !ca.Equal(k.servedCA) && (!isFirst || len(bundle) > 1)
	if left := caSpread - time.Since(k.awaitedSince); changes && left > 0 {
		return left, nil
	}
	if k.servedCA = ca; k.serving.set(stored[corev1.TLSCertKey], stored[corev1.TLSPrivateKeyKey]) {
		klog.InfoS("Serving the Secret's certificate", "secret", k.secret.String(), "ca", ca.Subject.CommonName)
	}
	if isFirst {
		close(k.ready)
	}
	return maxRoundGap, nil
}

func (k *tlsKeeper) renewSecret(ctx context.Context, registered []apiService) (tlsSecret, error) {
	secret, err := k.secrets.Get(ctx, k.secret.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		// Unlike a create, RBAC can limit an apply by name. It has no data, so it undoes no other replica's work.
		// With no field at all, kube-apiserver would record no owners, and kubectl would later take the data for its own and prune it.
		empty := corev1apply.Secret(k.secret.name, k.secret.namespace).WithType(corev1.SecretTypeOpaque)
		secret, err = k.secrets.Apply(ctx, empty, metav1.ApplyOptions{FieldManager: fieldManager})
	}
	if err != nil {
		return nil, fmt.Errorf("reading or creating the Secret: %w", err)
	}
	inUse := casInUse{served: k.servedCA}
	for _, a := range registered {
		inUse.trusted = append(inUse.trusted, certificatesIn(a.Spec.CABundle)...)
	}
	next, why, err := tlsSecret(secret.Data).renewed(k.apiServices.host(), inUse, time.Now())
	if err != nil || why == "" {
		return next, err
	}
	secret.Data = next
	if _, err := k.secrets.Update(ctx, secret, metav1.UpdateOptions{FieldManager: fieldManager}); err != nil {
		return nil, fmt.Errorf("writing the Secret: %w", err)
	}
	klog.InfoS("Wrote the Secret", "secret", k.secret.String(), "why", why)
	return next, nil
}

// newTLSKeeper takes the place of the library's self-signed certificate, which serves the probes until then.
func (o *Options) newTLSKeeper(c *Config) (*tlsKeeper, error) {
	config := *c.cluster
	config.QPS, config.Burst = 20, 40
	client, err := dynamic.NewForConfig(&config)
	if err != nil {
		return nil, err
	}
	k := &tlsKeeper{
		secret: o.tlsSecret, secrets: c.client.CoreV1().Secrets(o.tlsSecret.namespace), watches: client,
		serving: &servingCertificate{}, ready: make(chan struct{}),
		apiServices: ownAPIServices{
			client:  client.Resource(schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}),
			service: serviceRef{o.tlsSecret.namespace, o.serviceName}, names: o.apiServiceNames(),
		},
	}
	k.serving.set(c.generic.SecureServing.Cert.CurrentCertKeyContent())
	c.generic.SecureServing.Cert = k.serving
	return k, nil
}
