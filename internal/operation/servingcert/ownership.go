package servingcert

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// disown takes the server out of managedFields, where a write of caBundle has put it. An installer that uses
// server-side apply, as Helm 4 does, could otherwise never set another caBundle, or none.
//
// If the Helm release holds a copy of the caBundle, the field goes back to Helm, so that a rollback removes it.
func (s apiServices) disown(ctx context.Context, a *apiService) error {
	others := slices.DeleteFunc(slices.Clone(a.Metadata.ManagedFields), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == fieldManager && entry.Operation == metav1.ManagedFieldsOperationUpdate
	})
	// kube-apiserver ignores an empty list.
	if len(others) == len(a.Metadata.ManagedFields) || len(others) == 0 {
		return nil
	}
	if a.Metadata.Annotations[keeperAnnotation] == heldByRelease {
		for i := range others {
			if err := returnBundleToInstaller(&others[i]); err != nil {
				return fmt.Errorf("reading the managedFields of %s: %w", a.Metadata.Name, err)
			}
		}
	}
	var patch apiServicePatch
	patch.Metadata.ManagedFields = others
	err := s.patch(ctx, a, patch)
	if err != nil {
		return fmt.Errorf("leaving the managedFields of %s: %w", a.Metadata.Name, err)
	}
	return nil
}

// returnBundleToInstaller adds spec.caBundle to the entry, if that is of the manager that set keeperAnnotation.
func returnBundleToInstaller(entry *metav1.ManagedFieldsEntry) error {
	if entry.FieldsV1 == nil {
		return nil
	}
	// Each key names a field, such as "f:spec", and holds the fields below it.
	var fields map[string]any
	if err := json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields); err != nil {
		return err
	}
	_, isInstaller, err := unstructured.NestedMap(fields, "f:metadata", "f:annotations", "f:"+keeperAnnotation)
	if err != nil || !isInstaller {
		return err
	}
	if err := unstructured.SetNestedMap(fields, map[string]any{}, "f:spec", "f:caBundle"); err != nil {
		return err
	}
	encoded, err := json.Marshal(fields)
	entry.FieldsV1 = metav1.NewFieldsV1(string(encoded))
	return err
}
