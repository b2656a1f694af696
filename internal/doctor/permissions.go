package doctor

import (
	"cmp"
	"context"
	"path"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
)

type permission struct {
	authorizationv1.ResourceAttributes
	// loss is what goes without it, if the server still works.
	loss string
	// role is an existing one that grants it.
	role string
}

func (e *examination) neededPermissions() (needed []permission) {
	type attributes = authorizationv1.ResourceAttributes
	for _, resource := range []string{"nodes", "pods"} {
		for _, verb := range []string{"list", "watch"} {
			needed = append(needed, permission{ResourceAttributes: attributes{Verb: verb, Resource: resource}})
		}
	}
	needed = append(needed,
		permission{ResourceAttributes: attributes{Verb: "create", Group: "authorization.k8s.io", Resource: "subjectaccessreviews"}, role: "--clusterrole=system:auth-delegator"},
		permission{
			ResourceAttributes: attributes{Verb: "get", Resource: "configmaps", Namespace: metav1.NamespaceSystem, Name: "extension-apiserver-authentication"},
			role:               "--role=extension-apiserver-authentication-reader",
		})
	resourceMetrics := permission{ResourceAttributes: attributes{Verb: "get", Resource: "nodes", Subresource: "metrics"}}
	if !e.givesReasons {
		return append(needed, resourceMetrics)
	}
	resourceMetrics.loss = "a node whose Summary fails has no other source"
	needed = append(needed, resourceMetrics,
		permission{ResourceAttributes: attributes{Verb: "get", Resource: "nodes", Subresource: "stats"}, loss: "the extras and Windows nodes' CPU are missing"},
		permission{ResourceAttributes: attributes{Verb: "create", Resource: "events"}, loss: "faults do not show in kubectl describe"})
	if len(e.server.pods) > 1 {
		needed = append(needed, permission{
			ResourceAttributes: attributes{Verb: "list", Group: "coordination.k8s.io", Resource: "leases", Namespace: e.server.Namespace},
			loss:               "a replica that loses its kubelets stays ready",
		})
	}
	return needed
}

// checkPermissions asks by SubjectAccessReviews, which store nothing.
func (e *examination) checkPermissions(ctx context.Context) {
	if len(e.server.pods) == 0 {
		return
	}
	namespace, account := e.server.Namespace, cmp.Or(e.server.pods[0].Spec.ServiceAccountName, "default")
	complete := true
	for _, p := range e.neededPermissions() {
		review, err := e.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User: serviceaccount.MakeUsername(namespace, account), Groups: append(serviceaccount.MakeGroupNames(namespace), "system:authenticated"),
				ResourceAttributes: &p.ResourceAttributes,
			},
		}, metav1.CreateOptions{})
		if err != nil {
			e.couldNotCheck(checkPermissions, "the server's permissions", err)
			return
		}
		if !review.Status.Allowed {
			complete = false
			e.add(p.missingFrom(namespace, account))
		}
	}
	if complete {
		e.passed(checkPermissions, "The ServiceAccount %s/%s has the permissions that it needs", namespace, account)
	}
}

func (p permission) missingFrom(namespace, account string) finding {
	resource := path.Join(p.Resource, p.Subresource)
	f := finding{
		Check: checkPermissions, Status: warning, Summary: "The server may not " + p.Verb + " " + resource,
		Cause: "no RBAC rule allows it for the ServiceAccount " + namespace + "/" + account, Fix: "apply the server's manifests or chart again, or grant it",
	}
	if p.loss == "" {
		f.Status = fault
	} else {
		f.Cause += ", so " + p.loss
	}
	name, subject := account+"-"+p.Verb+"-"+strings.ReplaceAll(resource, "/", "-"), "--serviceaccount="+namespace+":"+account
	switch {
	case p.role != "" && p.Namespace != "":
		f.Command = kubectl("--namespace", p.Namespace, "create", "rolebinding", name, p.role, subject)
	case p.role != "":
		f.Command = kubectl("create", "clusterrolebinding", name, p.role, subject)
	case p.Namespace != "":
		// Its rule lists the Leases by name, which is too long to paste.
		f.Fix, f.Command = "install the server's manifests or chart, and not only its image", "make deploy IMAGE=REGISTRY/metrics-server:TAG"
	default:
		f.Command = kubectl("create", "clusterrole", name, "--verb="+p.Verb, "--resource="+resource) + " && " +
			kubectl("create", "clusterrolebinding", name, "--clusterrole="+name, subject)
	}
	return f
}
