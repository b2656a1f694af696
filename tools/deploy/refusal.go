package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/metricsserver/metrics-server/charts"
)

const turnTheirsOff = ` Turn the other server off first: see "Distributions" in docs/installation.md`

// readLive returns what the cluster has in place of the wanted objects, and what else bears on them.
func readLive(ctx context.Context, wanted objects) (live objects, _ error) {
	for _, what := range [][]string{
		{"--filename=-"}, {"apiservices"}, {"pods", "--selector=k8s-app=" + name}, {"poddisruptionbudget", name},
	} {
		found, err := kubectlGet(ctx, wanted, append([]string{"get", "--ignore-not-found"}, what...)...)
		if err != nil {
			return nil, err
		}
		live = append(live, slices.DeleteFunc(found, func(o object) bool { return exists(live.get(keyOf(o))) })...)
	}
	return live, nil
}

// refusal says why applying would break what is there, or be undone.
func refusal(in input, wanted, live objects) error {
	for _, o := range wanted {
		if owner, found := charts.DistributionOf(live.get(keyOf(o))); found {
			return fmt.Errorf("%s has %s: %s runs its own server, and would put it back. Nothing was changed. %s",
				keyOf(o), owner.Mark, owner.Name, owner.TurnOff)
		}
	}
	differs := func(key, path string) (theirs map[string]any, _ bool) {
		theirs = field[map[string]any](live.get(key).Object, path)
		return theirs, len(theirs) > 0 && !maps.Equal(theirs, field[map[string]any](wanted.get(key).Object, path))
	}
	if selector, other := differs(deployment, "spec.selector.matchLabels"); other {
		return fmt.Errorf("the Deployment %s selects %v, which cannot be changed.\nIf Helm installed it, upgrade it "+
			"with the chart: see docs/replacing-upstream.md", ownService, selector)
	}
	const otherPods = "the Service " + ownService + " selects other pods than those of the Deployment " + name +
		" (%v). Nothing was changed.%s"
	if selector, other := differs("Service/"+name, "spec.selector"); other {
		return fmt.Errorf(otherPods, selector, turnTheirsOff)
	}
	for _, pod := range live.ofKind("Pod") {
		if owners := pod.GetOwnerReferences(); len(owners) == 0 ||
			owners[0].Name != name+"-"+pod.GetLabels()["pod-template-hash"] {
			return fmt.Errorf(otherPods, pod.GetName(), turnTheirsOff)
		}
	}
	for _, api := range wanted.ofKind("APIService") {
		if theirs := live.get(keyOf(api)); exists(theirs) && providerOf(theirs) != ownService {
			return fmt.Errorf("the APIService %s belongs to the Service %s, and a cluster can have only one provider "+
				"of it.%s", api.GetName(), providerOf(theirs), turnTheirsOff)
		}
	}
	bundle := text(live.get("APIService/v1beta1.metrics.k8s.io"), "spec.caBundle")
	hasOwnCA := field[map[string]any](live.get("Secret/"+name+"-tls").Object, "data")["ca.crt"] != nil
	if bundle != "" && !hasOwnCA && !in.wants("cert-manager") && !in.wants("migration") {
		return errors.New("kube-apiserver verifies the installed server against a CA that is not its own. To replace " +
			"that, run this with VARIANT=migration, and then without. To keep cert-manager, add VARIANT=cert-manager")
	}
	return nil
}
