package servingcert

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

const (
	// keeperAnnotation is on the APIServices whose caBundle the installer leaves to the server.
	keeperAnnotation = "metrics-server/ca-bundle"
	// heldByRelease is its value where the Helm release holds a copy of the caBundle.
	heldByRelease = "server-and-release"
)

var errWrongService = errors.New("no APIService names this replica's Service in spec.service, " +
	"so check --tls-service-name")

// apiService is the part that is read. The real type would bring in all of kube-aggregator.
type apiService struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Service               serviceRef `json:"service"`
		CABundle              []byte     `json:"caBundle"`
		InsecureSkipTLSVerify bool       `json:"insecureSkipTLSVerify"`
	} `json:"spec"`
}

func (a apiService) trusts(ca *x509.Certificate) bool {
	return slices.ContainsFunc(certificatesIn(a.Spec.CABundle), ca.Equal)
}

type serviceRef struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (s serviceRef) String() string { return s.Namespace + "/" + s.Name }

// host is the name that kube-apiserver verifies, whatever address it dials.
func (s serviceRef) host() string { return s.Name + "." + s.Namespace + ".svc" }

func mainAPIServices() []string { return []string{"v1beta1.metrics.k8s.io", "v1.metrics.k8s.io"} }

// apiServices are those of the APIs that the server has.
type apiServices struct {
	client  dynamic.ResourceInterface
	names   []string
	service serviceRef
	// annotated has the names of those that have had keeperAnnotation since this replica started.
	annotated map[string]bool
}

// takenOver reports whether an installer has removed keeperAnnotation, and a caBundle is set. The bundle is then for
// the pods that replace this one. Helm sets it only once, so to overwrite it would leave those pods untrusted.
func (s apiServices) takenOver(a apiService) bool {
	_, annotated := a.Metadata.Annotations[keeperAnnotation]
	return s.annotated[a.Metadata.Name] && !annotated && len(a.Spec.CABundle) > 0
}

// read returns the APIServices that verify the server, and says why each other does not. It
// fails with errWrongService if there are some, and all name another Service.
func (s apiServices) read(ctx context.Context) (verifying []apiService, skipped []string, _ error) {
	var elsewhere []string
	for _, name := range s.names {
		a, err := read[apiService](ctx, s.client, name)
		if _, annotated := a.Metadata.Annotations[keeperAnnotation]; annotated {
			s.annotated[name] = true
		}
		switch {
		case apierrors.IsNotFound(err):
		case apierrors.IsForbidden(err) && !slices.Contains(mainAPIServices(), name):
			// An extra that was turned on by its flag alone must not cost the main API.
			skipped = append(skipped, name+" may not be read")
		case err != nil:
			return nil, nil, fmt.Errorf("reading the APIService %s: %w", name, err)
		case a.Spec.Service != s.service:
			elsewhere = append(elsewhere, fmt.Sprintf("%s names %s, not %s", name, a.Spec.Service, s.service))
		case a.Spec.InsecureSkipTLSVerify:
			// Pods without this certificate may be behind it.
			skipped = append(skipped,
				name+" has insecureSkipTLSVerify, so kube-apiserver does not verify the server")
		case s.takenOver(a):
			skipped = append(skipped, name+" has lost the annotation "+keeperAnnotation)
		default:
			verifying = append(verifying, a)
		}
	}
	if len(elsewhere) > 0 && len(verifying)+len(skipped) == 0 {
		return nil, nil, fmt.Errorf("%w: %s", errWrongService, strings.Join(elsewhere, "; "))
	}
	return verifying, append(skipped, elsewhere...), nil
}

// apiServicePatch is a merge patch. It fails with a conflict if the object has changed since it was read.
type apiServicePatch struct {
	Metadata struct {
		ResourceVersion string                      `json:"resourceVersion"`
		ManagedFields   []metav1.ManagedFieldsEntry `json:"managedFields,omitempty"`
	} `json:"metadata"`
	Spec *bundlePatch `json:"spec,omitempty"`
}

// bundlePatch has no insecureSkipTLSVerify: only an installer may turn verification off.
type bundlePatch struct {
	CABundle []byte `json:"caBundle"`
}

// setBundle removes the caBundle if bundle is nil.
func (s apiServices) setBundle(ctx context.Context, a *apiService, bundle []byte) error {
	err := s.patch(ctx, a, apiServicePatch{Spec: &bundlePatch{CABundle: bundle}})
	if err != nil {
		return fmt.Errorf("setting the caBundle of %s: %w", a.Metadata.Name, err)
	}
	a.Spec.CABundle = bundle
	return s.disown(ctx, a)
}

func (s apiServices) patch(ctx context.Context, a *apiService, patch apiServicePatch) error {
	patch.Metadata.ResourceVersion = a.Metadata.ResourceVersion
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	now, err := s.client.Patch(ctx, a.Metadata.Name, types.MergePatchType, body,
		metav1.PatchOptions{FieldManager: fieldManager})
	if err == nil {
		a.Metadata.ResourceVersion, a.Metadata.ManagedFields = now.GetResourceVersion(), now.GetManagedFields()
	}
	return err
}
