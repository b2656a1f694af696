package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	defaultRequestTimeout = 20 * time.Second
	kubeletServing        = "spec.signerName=" + certificatesv1.KubeletServingSignerName
)

// Cluster is what to examine.
type Cluster struct {
	Client kubernetes.Interface
	// Installed is for a caller that has just installed the server, and so knows its Service before an APIService does.
	Installed types.NamespacedName
	// raw reads the APIs that Client has no types for.
	raw rest.Interface
	// namespace is the user's default. It is used if onlyNamespace is set, or if the user may not list all namespaces.
	namespace     string
	onlyNamespace bool
	shell         shell
}

// Connect makes the clients for a cluster. It sends no request.
func Connect(kubeconfig clientcmd.ClientConfig, version string) (c Cluster, err error) {
	config, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return c, errors.New("no cluster is configured; set KUBECONFIG, or pass --kubeconfig")
	}
	if err == nil {
		c.namespace, c.onlyNamespace, err = kubeconfig.Namespace()
	}
	if err != nil {
		return c, fmt.Errorf("loading the kubeconfig: %w", err)
	}
	config.Timeout = cmp.Or(config.Timeout, defaultRequestTimeout)
	config.UserAgent, config.WarningHandler = "metrics-server-doctor/"+version, rest.NoWarnings{}
	config.QPS, config.Burst = 50, 100
	c.Client, err = kubernetes.NewForConfig(config)
	if err != nil {
		return c, err
	}
	c.raw = c.Client.Discovery().RESTClient()
	return c, nil
}

// Examine looks at the cluster once. With afterInstall, it checks only whether an install of this server has worked.
// It then reads no HPA, log or Secret, so that the pod of helm test needs no permission for them.
func (c Cluster) Examine(ctx context.Context, afterInstall bool) Diagnosis {
	o := &observer{Cluster: c, facts: &facts{now: time.Now(), afterInstall: afterInstall, shell: c.shell}}
	o.observeAPIs(ctx)
	if o.unreachable != nil {
		return diagnose(o.facts)
	}
	o.observeCoverage(ctx)
	o.observeServer(ctx)
	o.observeCSRs(ctx)
	o.observeNodes(ctx)
	if !afterInstall {
		o.observeLogs(ctx)
		o.observeHelmRelease(ctx)
		o.observeAutoscalers(ctx)
	}
	return diagnose(o.facts)
}

// observer fills in the facts.
type observer struct {
	Cluster
	*facts
}

func (o *observer) couldNotCheck(c check, what string, err error) {
	o.unchecked = append(o.unchecked,
		finding{Check: c, Status: unchecked, Summary: "Could not check " + what, Cause: err.Error()})
}

func (o *observer) get(path ...string) *rest.Request {
	return o.raw.Get().AbsPath(path...).SetHeader("Accept", "application/json").MaxRetries(1)
}

// list builds a list request. An empty namespace means all namespaces, and an empty selector means all objects.
func (o *observer) list(api, resource, namespace, selector string) *rest.Request {
	request := o.get(api).NamespaceIfScoped(namespace, namespace != "").Resource(resource)
	if selector != "" {
		request.Param("labelSelector", selector)
	}
	return request
}

func fetch[T any](ctx context.Context, request *rest.Request) (answer T, _ error) {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return answer, err
	}
	body, _ := result.Raw() // its error is the same
	return answer, json.Unmarshal(body, &answer)
}

// inWidestScope tries all namespaces, and then the user's own.
func (o *observer) inWidestScope(c check, what string, try func(namespace string) error) error {
	if o.onlyNamespace {
		return try(o.namespace)
	}
	err := try(metav1.NamespaceAll)
	if !apierrors.IsForbidden(err) {
		return err
	}
	ownErr := try(o.namespace)
	if ownErr != nil {
		return err
	}
	o.couldNotCheck(c, what+" outside the namespace "+o.namespace, err)
	return nil
}

// observeAPIs finds the metrics APIs. It starts from discovery, which any user may read, and adds the APIServices.
func (o *observer) observeAPIs(ctx context.Context) {
	// The namespace controller makes this same call, and cannot finish deleting a namespace while any part fails.
	groups, _, err := o.Client.Discovery().ServerGroupsAndResources()
	stale, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		o.unreachable = err
		return
	}
	objects := map[schema.GroupVersion]apiService{}
	for _, group := range groups {
		for _, version := range group.Versions {
			objects[schema.GroupVersion{Group: group.Name, Version: version.Version}] = apiService{}
		}
	}
	for version := range stale {
		objects[version] = apiService{}
	}
	list, err := fetch[struct{ Items []apiService }](ctx, o.get("/apis/apiregistration.k8s.io/v1/apiservices"))
	if err != nil {
		o.couldNotCheck(checkAPIServices, "the APIServices and the pods behind them", err)
	} else {
		clear(objects) // The APIServices are more up to date than discovery.
	}
	for _, a := range list.Items {
		objects[schema.GroupVersion{Group: a.Spec.Group, Version: a.Spec.Version}] = a
	}
	byName := func(a, b schema.GroupVersion) int { return cmp.Compare(a.String(), b.String()) }
	for _, version := range slices.SortedFunc(maps.Keys(objects), byName) {
		if !slices.Contains([]string{metricsGroup, customGroup, externalGroup}, version.Group) {
			continue
		}
		a := api{
			name: version.Version + "." + version.Group, group: version.Group,
			object: objects[version], blocksNamespaces: stale[version] != nil,
		}
		if why := a.object.unavailability(); why.Type != "" {
			a.failure = errors.New(why.Reason + ": " + why.Message)
		} else {
			// kube-apiserver's own probe can pass where requests fail, as with a wrong caBundle.
			a.failure = withBody(o.get("/apis", version.String()).Do(ctx).Error())
		}
		o.apis = append(o.apis, a)
	}
}

// withBody adds what the aggregator said: it answers in plain text, which client-go keeps out of the message.
func withBody(err error) error {
	if body, found := apierrors.StatusCause(err, metav1.CauseTypeUnexpectedServerResponse); found {
		return fmt.Errorf("%w: %s", err, body.Message)
	}
	return err
}

func (o *observer) observeCSRs(ctx context.Context) {
	list, err := o.Client.CertificatesV1().CertificateSigningRequests().List(ctx,
		metav1.ListOptions{FieldSelector: kubeletServing, ResourceVersion: "0"})
	if err != nil {
		o.couldNotCheck(checkCertificates, "kubelets' CSRs", err)
		return
	}
	o.csrs = list
}

// observeNodes lists the nodes only if a finding needs some of them.
func (o *observer) observeNodes(ctx context.Context) {
	if o.server.readyPods() == len(o.server.pods) && len(o.waitingCSRs()) == 0 {
		return
	}
	list, err := o.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		o.couldNotCheck(checkNodes, "the nodes' conditions and addresses", err)
		return
	}
	o.nodeObjects = map[string]*corev1.Node{}
	for i := range list.Items {
		o.nodeObjects[list.Items[i].Name] = &list.Items[i]
	}
}

// observeHelmRelease reads only the labels of Helm's Secrets. It finds no revision unless the newest is deployed, since
// a rollback would otherwise undo an upgrade that has failed or is under way.
func (o *observer) observeHelmRelease(ctx context.Context) {
	release, found := o.helmRelease()
	if !found {
		return
	}
	selector, err := labels.ValidatedSelectorFromSet(labels.Set{"owner": "helm", "name": release.Name})
	if err != nil || release.Namespace == "" {
		return
	}
	// If this fails, the finding only lacks its Run line.
	list, _ := fetch[metav1.PartialObjectMetadataList](ctx,
		o.list("/api/v1", "secrets", release.Namespace, selector.String()).SetHeader("Accept", asMetadata))
	newest, status := 0, ""
	for _, secret := range list.Items {
		revision, _ := strconv.Atoi(secret.Labels["version"]) // zero if it is no number
		if revision > newest {
			newest, status = revision, secret.Labels["status"]
		}
	}
	if status == "deployed" {
		o.helmRevision = newest
	}
}
