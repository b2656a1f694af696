package server

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
)

// apiService is the part that is read. The real type would bring in all of kube-aggregator.
type apiService struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Service               serviceRef `json:"service"`
		CABundle              []byte     `json:"caBundle"`
		InsecureSkipTLSVerify bool       `json:"insecureSkipTLSVerify"`
	} `json:"spec"`
}

type serviceRef struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (s serviceRef) String() string { return s.Namespace + "/" + s.Name }

func mainAPIServices() []string { return []string{"v1beta1.metrics.k8s.io", "v1.metrics.k8s.io"} }

func (o *Options) apiServiceNames() []string {
	names := mainAPIServices()
	if o.customMetrics {
		names = append(names, "v1beta1.custom.metrics.k8s.io", "v1beta2.custom.metrics.k8s.io")
	}
	if o.externalMetrics {
		names = append(names, "v1beta1.external.metrics.k8s.io")
	}
	return names
}

// ownAPIServices are those of the APIs that the server has, if they lead to its Service.
type ownAPIServices struct {
	client  dynamic.ResourceInterface
	names   []string
	service serviceRef
}

// host is the name that kube-apiserver verifies, whatever address it dials.
func (o ownAPIServices) host() string { return o.service.Name + "." + o.service.Namespace + ".svc" }

// read returns the APIServices that verify the server, and says why each other does not.
func (o ownAPIServices) read(ctx context.Context) (verifying []apiService, passedOver []string, _ error) {
	for _, name := range o.names {
		var a apiService
		object, err := o.client.Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &a)
		}
		switch {
		case apierrors.IsNotFound(err):
		case apierrors.IsForbidden(err) && !slices.Contains(mainAPIServices(), name):
			// An extra that was turned on by its flag alone must not cost the main API.
			passedOver = append(passedOver, name+" may not be read")
		case err != nil:
			return nil, nil, fmt.Errorf("reading the APIService %s: %w", name, err)
		case a.Spec.Service != o.service:
			passedOver = append(passedOver, fmt.Sprintf("%s leads to the Service %q, and --tls-secret and --tls-service-name name %q", name, a.Spec.Service, o.service))
		case a.Spec.InsecureSkipTLSVerify:
			// Pods without this certificate may be behind it.
			passedOver = append(passedOver, name+" has insecureSkipTLSVerify, so kube-apiserver does not verify the server")
		default:
			verifying = append(verifying, a)
		}
	}
	return verifying, passedOver, nil
}

// setBundle fails with a conflict if the APIService has changed since it was read.
func (o ownAPIServices) setBundle(ctx context.Context, a apiService, bundle []byte) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"caBundle":%q}}`, a.Metadata.ResourceVersion, base64.StdEncoding.EncodeToString(bundle))
	if _, err := o.client.Patch(ctx, a.Metadata.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}); err != nil {
		return fmt.Errorf("setting the caBundle of %s: %w", a.Metadata.Name, err)
	}
	return nil
}

// notifyOfChanges follows one object until ctx ends. RBAC can limit such a watch by name.
func notifyOfChanges(ctx context.Context, client dynamic.ResourceInterface, name string, changed chan<- struct{}) {
	byName := fields.OneTermEqualSelector("metadata.name", name).String()
	notify := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &unstructured.Unstructured{},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				options.FieldSelector = byName
				return client.List(ctx, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				options.FieldSelector = byName
				return client.Watch(ctx, options)
			},
		},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, now any) { notify(now) }},
	})
	informer.RunWithContext(ctx)
}
