package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

const maxLogs = 3

func (o *observer) observeServer(ctx context.Context) {
	s := &o.server
	s.NamespacedName = cmp.Or(o.Installed, o.registration().Spec.Service)
	if s.Name == "" {
		return
	}
	service, err := o.Client.CoreV1().Services(s.Namespace).Get(ctx, s.Name, metav1.GetOptions{})
	o.noteFailedGet(object{"Service", s.NamespacedName}, err)
	if err == nil {
		s.service = service
		if len(service.Spec.Selector) == 0 || service.Spec.Type == corev1.ServiceTypeExternalName {
			o.couldNotCheck(checkServer, "the server's pods and permissions",
				fmt.Errorf("the Service %s selects no pods, so the server runs outside the cluster", s.NamespacedName))
			return
		}
	}
	o.observeWorkload(ctx)
	if s.container().Name == "" {
		return
	}
	o.observeEndpoints(ctx)
	o.observeNamedObjects(ctx)
	o.observePermissions(ctx)
	if s.readyPods() < len(s.pods) {
		o.observeLeases(ctx)
	}
	if !o.api(mainAPI).answers() {
		o.observePolicies(ctx)
	}
}

func (o *observer) observeLeases(ctx context.Context) {
	s := &o.server
	list, err := o.Client.CoordinationV1().Leases(s.leaseNamespace()).List(ctx,
		metav1.ListOptions{LabelSelector: leaseGroupLabel + "=" + s.leaseName()})
	// Without the Leases, a withdrawn replica is still reported, as a pod that is not ready.
	if err == nil {
		s.leases = list.Items
	}
}

func (o *observer) observePolicies(ctx context.Context) {
	list, err := o.Client.NetworkingV1().NetworkPolicies(o.server.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		o.couldNotCheck(checkServer, "the NetworkPolicies", err)
		return
	}
	o.server.policies = list.Items
}

// noteFailedGet records an object as missing or as unchecked, if the request for it has failed.
func (o *observer) noteFailedGet(what object, err error) {
	if apierrors.IsNotFound(err) {
		o.server.missing = append(o.server.missing, what)
	} else if err != nil {
		o.couldNotCheck(checkServer, "the "+what.String(), err)
	}
}

// observeWorkload finds the Deployment by the Service's pods, or else by its name.
func (o *observer) observeWorkload(ctx context.Context) {
	s := &o.server
	list := func(selector string) {
		pods, err := o.Client.CoreV1().Pods(s.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
		s.podsListed = err == nil
		if err != nil {
			o.couldNotCheck(checkServer, "the server's pods", err)
			return
		}
		s.pods = slices.DeleteFunc(pods.Items, isTerminatingOrDone)
	}
	kind, name := "Deployment", s.NamespacedName
	if s.service != nil {
		list(labels.Set(s.service.Spec.Selector).String())
	}
	if len(s.pods) > 0 {
		kind, name.Name = workloadOf(&s.pods[0])
	}
	if kind != "Deployment" {
		return
	}
	deployment, err := o.Client.AppsV1().Deployments(s.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		o.noteFailedGet(object{kind, name}, err)
		return
	}
	s.deployment = deployment
	if len(s.pods) == 0 && (s.podsListed || s.service == nil) {
		list(metav1.FormatLabelSelector(deployment.Spec.Selector))
	}
}

func (o *observer) observeEndpoints(ctx context.Context) {
	s := &o.server
	list, err := o.Client.DiscoveryV1().EndpointSlices(s.Namespace).List(ctx,
		metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + s.Name})
	if err != nil {
		o.couldNotCheck(checkServer, "the Service's endpoints", err)
		return
	}
	isReady := func(p discoveryv1.Endpoint) bool { return p.Conditions.Ready == nil || *p.Conditions.Ready }
	s.noEndpoints = !slices.ContainsFunc(list.Items, func(slice discoveryv1.EndpointSlice) bool {
		return len(slice.Ports) > 0 && slices.ContainsFunc(slice.Endpoints, isReady)
	})
}

// observeNamedObjects checks that the ServiceAccounts and the Secret which the pods name exist.
func (o *observer) observeNamedObjects(ctx context.Context) {
	s := &o.server
	for _, name := range slices.Compact([]types.NamespacedName{s.account(), s.kubeletAccount()}) {
		_, err := o.Client.CoreV1().ServiceAccounts(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
		o.noteFailedGet(object{"ServiceAccount", name}, err)
	}
	if name := s.named("tls-secret"); s.managesCertificate() && !o.afterInstall {
		// Read only its metadata, so that the keys stay in the cluster.
		err := o.list("/api/v1", "secrets", name.Namespace, "").Name(name.Name).
			SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1").Do(ctx).Error()
		o.noteFailedGet(object{"Secret", name}, err)
	}
}

// observePermissions finds the permissions that the server lacks. Its SubjectAccessReviews are not stored.
func (o *observer) observePermissions(ctx context.Context) {
	s := &o.server
	if s.flags().value("kubeconfig") != "" {
		return // The server then does not log in as its ServiceAccount.
	}
	var failure error
	may := func(account types.NamespacedName, what authorizationv1.ResourceAttributes) bool {
		if failure != nil {
			return false
		}
		review, err := o.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx,
			&authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User: "system:serviceaccount:" + account.Namespace + ":" + account.Name,
				Groups: []string{
					"system:serviceaccounts", "system:serviceaccounts:" + account.Namespace, "system:authenticated",
				},
				ResourceAttributes: &what,
			}}, metav1.CreateOptions{})
		failure = err
		return err == nil && review.Status.Allowed
	}
	var denied []permission
	for _, p := range o.neededPermissions() {
		p.verbs = slices.DeleteFunc(p.verbs, func(verb string) bool { return may(p.account, p.attributes(verb)) })
		if len(p.verbs) > 0 {
			denied = append(denied, p)
		}
	}
	s.kubeletsMayListPods = may(s.kubeletAccount(), authorizationv1.ResourceAttributes{Verb: "list", Resource: "pods"})
	if failure != nil {
		o.couldNotCheck(checkPermissions, "the server's permissions", failure)
		return
	}
	s.permissionsChecked, s.denied = true, denied
}

// observeLogs reads the logs of unready pods, and of a server that has gaps but gives no reasons. It skips a pod whose
// node is not ready: the log comes from that node's kubelet, so the request would only time out.
func (o *observer) observeLogs(ctx context.Context) {
	s := &o.server
	container := s.container()
	s.logs = map[string]string{}
	unexplained := len(o.nodes.Gaps) > 0 && !o.nodes.givesReasons()
	for i := 0; i < len(s.pods) && len(s.logs) < maxLogs; i++ {
		if pod := &s.pods[i]; (unexplained || !isReady(pod)) && o.nodeProblem(pod) == "" {
			// If this fails, the finding only lacks a hint.
			log, _ := o.Client.CoreV1().Pods(s.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{
				Container: container.Name, TailLines: new(int64(200)), LimitBytes: new(int64(256 << 10)),
			}).DoRaw(ctx)
			s.logs[pod.Name] = string(log)
		}
	}
}

func (s *server) leaseNamespace() string {
	return cmp.Or(s.flags().value("lease-namespace"), s.Namespace)
}
func (s *server) leaseName() string { return cmp.Or(s.flags().value("lease-name"), "metrics-server") }
