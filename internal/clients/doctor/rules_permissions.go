package doctor

import (
	"cmp"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

// These are the permissions for the kubelet's two sources of usage.
const summaryEndpoint, resourceEndpoint = "nodes/stats", "nodes/metrics"

// permission is one RBAC rule that the server needs.
type permission struct {
	account types.NamespacedName
	verbs   []string
	// resource is as for kubectl create role: RESOURCE[.GROUP][/SUBRESOURCE].
	resource, namespace string
	// name is empty for all objects.
	name string
	// loss says what stops working without this permission. It is empty if the server cannot work at all.
	loss     string
	explains []symptom
}

func (p permission) attributes(verb string) authorizationv1.ResourceAttributes {
	what := authorizationv1.ResourceAttributes{Verb: verb, Namespace: p.namespace, Name: p.name}
	what.Resource, what.Subresource, _ = strings.Cut(p.resource, "/")
	what.Resource, what.Group, _ = strings.Cut(what.Resource, ".")
	return what
}

func (p permission) String() string {
	return strings.TrimSpace(strings.Join(p.verbs, "/") + " " + p.resource + " " + p.name)
}

func (f *facts) neededPermissions() (needed []permission) {
	s := &f.server
	need := func(verbs string, p permission) {
		p.verbs, p.account = strings.Fields(verbs), cmp.Or(p.account, s.account())
		needed = append(needed, p)
	}
	for _, resource := range []string{"nodes", "pods"} {
		need("list watch", permission{resource: resource, explains: outage(gapOf(reason.StaleInventory), noValues)})
	}
	need("create", permission{resource: "subjectaccessreviews.authorization.k8s.io", explains: outage()})
	need("get", permission{
		resource: "configmaps", namespace: metav1.NamespaceSystem,
		name:     "extension-apiserver-authentication",
		explains: outage(podCrashes),
	})
	kubelets := s.kubeletAccount()
	if kubelets != s.account() {
		need("create", permission{
			resource: "serviceaccounts/token", namespace: kubelets.Namespace, name: kubelets.Name,
			explains: []symptom{gapOf(reason.NoKubeletToken), podUnready},
		})
	}
	if secret := s.named("tls-secret"); s.managesCertificate() {
		need("get list watch update", permission{
			resource: "secrets", namespace: secret.Namespace, name: secret.Name,
			explains: outage(notTrusted),
		})
		for _, name := range []string{mainAPI, v1API} {
			need("get list watch patch", permission{
				resource: "apiservices.apiregistration.k8s.io", name: name, explains: outage(notTrusted),
			})
		}
	}
	forbidden := []symptom{
		gapOf(reason.Forbidden), gapOf(reason.NoFullSummary), gapOf(reason.UnreliableCounter), podUnready,
	}
	// With a client certificate, kubelets do not see the ServiceAccount.
	if s.flags().value("kubelet-client-certificate") == "" {
		need("get", permission{
			account: kubelets, resource: resourceEndpoint, explains: forbidden,
			loss: "a node whose Summary fails has no other source",
		})
		if f.isThisProject() {
			need("get", permission{
				account: kubelets, resource: summaryEndpoint, explains: forbidden,
				loss: "the extras and Windows nodes' CPU are missing",
			})
		}
	}
	if !f.isThisProject() {
		return needed
	}
	need("create", permission{resource: "events", loss: "faults do not show in kubectl describe"})
	leases := permission{
		resource: "leases.coordination.k8s.io", namespace: s.leaseNamespace(),
		loss: "a replica that loses its kubelets stays ready",
	}
	need("list", leases)
	leases.name = s.leaseName() + "-0" // It stands for all the Leases' names.
	need("create update delete", leases)
	return needed
}

// mayReadNoKubelet is a fault even while values are still served: kubelets remember a permission for five minutes.
func (f *facts) mayReadNoKubelet() bool {
	isDenied := func(resource string) bool {
		return slices.ContainsFunc(f.server.denied, func(p permission) bool { return p.resource == resource })
	}
	return isDenied(resourceEndpoint) && (isDenied(summaryEndpoint) || !f.isThisProject())
}

// deniedPermissions gives one finding for all of them, because one deleted binding removes many permissions.
func (f *facts) deniedPermissions() []finding {
	s := &f.server
	if !s.permissionsChecked {
		return nil
	}
	if len(s.denied) == 0 {
		return []finding{
			passed(checkPermissions, "The ServiceAccount "+s.account().String()+" has the permissions that it needs"),
		}
	}
	found := finding{Check: checkPermissions, Status: warning, Summary: "The server lacks permissions"}
	var accounts, losses []string
	for _, p := range s.denied {
		found.Objects = append(found.Objects, p.String())
		found.explains = append(found.explains, p.explains...)
		accounts = append(accounts, p.account.String())
		losses = append(losses, p.loss)
	}
	slices.Sort(accounts)
	found.Cause = "no RBAC rule grants them to the ServiceAccount " + strings.Join(slices.Compact(accounts), " or ")
	switch {
	case f.mayReadNoKubelet():
		found.Status = fault
		found.Cause += ", so every kubelet refuses the server once it checks again, usually within 5 minutes"
	case slices.Contains(losses, ""):
		found.Status = fault
	default:
		found.Cause += ", so " + strings.Join(slices.Compact(losses), ", and ")
	}
	found.remedy = f.reapply("if the install's roles or bindings were deleted, put them back")
	found.Fix += ". If the install does not have them, decide whether to grant them"
	return []finding{found}
}

func (f *facts) exposedToken() []finding {
	if !f.server.flags().isOn("kubelet-insecure-tls") || !f.server.kubeletsMayListPods {
		return nil
	}
	return []finding{{
		Check: checkPermissions, Status: warning,
		Summary: "An attacker who impersonates a kubelet gets a token that can list all pods",
		Cause: "--kubelet-insecure-tls is set, and kubelets get tokens of the ServiceAccount " +
			f.server.kubeletAccount().String(),
		remedy: remedy{Fix: "decide whether to verify the kubelets, or to send them a least-privilege token " +
			"(--kubelet-service-account), which this project's manifests and chart set up"},
	}}
}
