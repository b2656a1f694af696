package servingcert

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// successor is where the pods that replace this one get their certificate.
type successor uint8

const (
	// sameSecret is also assumed where that is unknown.
	sameSecret successor = iota
	// ownFile: whoever mounts the file sets the caBundle.
	ownFile
	// selfSigned, as after upstream's manifests were applied: our caBundle would fail every request.
	selfSigned
)

// successor reads the Deployment that has the Service's name. It does not go by the Service's
// pods, since a node can make a mirror pod with any labels.
func (k *Keeper) successor(ctx context.Context) (successor, error) {
	deployment, err := read[appsv1.Deployment](ctx, k.deployments, k.apiServices.service.Name)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return sameSecret, nil
	} else if err != nil {
		return sameSecret, fmt.Errorf("reading the Deployment: %w", err)
	}
	var words []string
	for _, container := range deployment.Spec.Template.Spec.Containers {
		words = slices.Concat(words, container.Command, container.Args)
	}
	// Flags may be written with underscores.
	switch line := strings.ReplaceAll(strings.Join(words, " "), "_", "-"); {
	case strings.Contains(line, "--tls-cert-file"):
		return ownFile, nil
	case strings.Contains(line, "--tls-secret"):
		return sameSecret, nil
	}
	return selfSigned, nil
}
