package servingcert

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
)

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
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, now any) { notify(now) },
		},
	})
	informer.RunWithContext(ctx)
}

// read gets one object as a T.
func read[T any](ctx context.Context, client dynamic.ResourceInterface, name string) (typed T, _ error) {
	object, err := client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return typed, err
	}
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed)
	return typed, err
}
