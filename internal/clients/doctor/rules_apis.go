package doctor

import (
	"slices"
	"strings"
)

// flagOf names the server's flag that turns an API group on.
func flagOf(group string) string {
	return map[string]string{customGroup: "enable-custom-metrics", externalGroup: "enable-external-metrics"}[group]
}

func isCertificateError(text string) bool { return strings.Contains(text, "x509:") }

// midMigration reports whether a migration from another server has done only its first step. That step turns on
// neither verification nor the v1 API.
func (f *facts) midMigration() bool {
	return f.server.managesCertificate() && f.api(mainAPI).object.Spec.InsecureSkipTLSVerify
}

// expectedAPIs names the APIServices that the server should have.
func (f *facts) expectedAPIs() []string {
	names := []string{mainAPI}
	// The others are registered only once every pod serves them.
	if f.server.deployment == nil || !f.isThisProject() || f.server.rollingOut() {
		return names
	}
	if !f.midMigration() {
		names = append(names, v1API)
	}
	for _, name := range []string{"v1beta1." + customGroup, "v1beta2." + customGroup, "v1beta1." + externalGroup} {
		_, group, _ := strings.Cut(name, ".")
		taken := slices.ContainsFunc(f.apis, func(a api) bool { return a.group == group && !f.leadsToServer(a) })
		if f.server.flags().isOn(flagOf(group)) && !taken {
			names = append(names, name)
		}
	}
	return names
}

func (f *facts) missingAPIs() []finding {
	missing := slices.DeleteFunc(f.expectedAPIs(), func(name string) bool { return f.api(name).registered() })
	if len(missing) == 0 {
		return nil
	}
	found := finding{
		Check: checkAPIServices, Status: warning, Summary: "APIServices are missing", Objects: missing,
		Cause:  "the server has these APIs, but kube-apiserver does not know of them",
		remedy: f.reapply("if they were deleted, put them back"),
	}
	for _, name := range missing {
		_, group, _ := strings.Cut(name, ".")
		found.explains = append(found.explains, noProvider(group))
	}
	switch {
	case slices.Contains(missing, mainAPI):
		found.Status, found.symptom = fault, notRouted
	case !slices.Contains(missing, v1API):
		found.remedy = f.reconfigure("turn them on with the chart's customMetrics.enabled or " +
			"externalMetrics.enabled, or with the component of that name")
	// An install that skips verification may be between the two steps of a migration.
	case !f.api(mainAPI).object.Spec.InsecureSkipTLSVerify:
		found.Status = fault
	}
	if f.server.Name == "" && found.symptom == notRouted {
		found.Cause = "no metrics server is registered, so kubectl top and the HPA have no source"
		found.remedy = remedy{Fix: "install one. If you already have, apply that install again"}
	}
	return []finding{found}
}

// signsAtEachStart reports whether each pod makes a new self-signed certificate when it starts.
func (s *server) signsAtEachStart() bool {
	return s.container().Name != "" && !s.managesCertificate() && s.flags().value("tls-cert-file") == ""
}

// wrongCABundle uses the errors of real requests. kube-apiserver's own probe may skip verification, and then reports
// the API as Available.
func (f *facts) wrongCABundle() (all []finding) {
	for _, a := range f.apis {
		if a.failure == nil || !f.leadsToServer(a) || !isCertificateError(a.failure.Error()) {
			continue
		}
		found := finding{
			Check: checkCertificates, Status: fault, Summary: "The caBundle does not fit the server's certificate",
			Cause: a.failure.Error(), symptom: notTrusted, explains: []symptom{notAnswered},
		}
		injectedFrom := a.object.Metadata.Annotations["cert-manager.io/inject-ca-from"]
		switch {
		case f.server.signsAtEachStart():
			found.temporary = f.server.rollingOut()
			found.Cause = "the pods have neither --tls-secret nor --tls-cert-file, so each makes a new certificate, " +
				"which no caBundle can match: " + found.Cause
			found.Fix = "remove spec.caBundle from these APIServices. Then decide whether to give the pods a " +
				"certificate, or to set insecureSkipTLSVerify, as kubernetes-sigs/metrics-server's install does"
		case injectedFrom != "":
			found.temporary = true
			found.Fix = "see why cert-manager's cainjector does not copy the CA of " + injectedFrom
		case f.server.managesCertificate():
			found.temporary = true
			found.remedy = remedy{
				Fix: "wait for the server to set the caBundle again; if it does not, see its log", See: f.showLog(),
			}
		case strings.Contains(found.Cause, "has expired"):
			found.Fix = renewCertificate
		default:
			found.remedy = f.reapply("put the caBundle back")
		}
		all = addTo(all, found, a.name)
	}
	return all
}

func (f *facts) unavailableAPIs() (all []finding) {
	var available []string
	for _, a := range f.apis {
		if a.answers() {
			available = append(available, a.name)
			continue
		}
		found := f.whyUnavailable(a)
		if f.afterInstall && a.group != metricsGroup {
			found.Status = warning
		}
		if slices.ContainsFunc(f.apis, func(b api) bool {
			return b.blocksNamespaces && b.object.Spec.Service == a.object.Spec.Service
		}) {
			found.Summary += ", and block the deletion of namespaces"
		}
		all = addTo(all, found, a.name)
	}
	for i := range all {
		found := &all[i]
		for _, name := range found.Objects {
			found.explains = append(found.explains, noProvider(f.api(name).group))
		}
	}
	if len(available) > 0 {
		all = append(all,
			finding{Check: checkAPIServices, Status: ok, Summary: "Available APIServices", Objects: available})
	}
	return all
}

func (f *facts) whyUnavailable(a api) finding {
	service := a.object.Spec.Service
	subject := "APIServices"
	if service.Name != "" {
		subject += " of the Service " + service.String()
	}
	found := finding{
		Check: checkAPIServices, Status: fault, Summary: subject + " are unavailable", Cause: a.failure.Error(),
		temporary: true,
		remedy: remedy{
			Fix: "find out why the server behind them does not answer",
			See: f.shell.kubectl("describe", "apiservice", a.name),
		},
	}
	if f.leadsToServer(a) {
		found.symptom = notAnswered
	}
	why := a.object.unavailability()
	switch {
	case why.Reason == "ServiceNotFound" && (!f.leadsToServer(a) || f.server.deployment == nil):
		found.Cause, found.temporary = "their Service is gone", false
	case f.api(mainAPI).answers() && f.leadsToServer(a) && !f.server.rollingOut() && !f.serves(a) &&
		!isCertificateError(found.Cause):
		found.Cause = "the server answers, but does not serve them: " + found.Cause
	default:
		return found
	}
	found.Summary = subject + " are left over"
	found.Fix = "decide whether to bring their server back, or to delete these APIServices"
	if owner := InstallerOf(&a.object.Metadata); owner.Tool != Kubectl {
		found.Fix += ". They belong to " + owner.String()
	}
	return found
}

// serves reports whether the server provides an API. It is also true if that is not known.
func (f *facts) serves(a api) bool {
	if a.group == metricsGroup {
		return !f.nodes.read || f.nodes.givesReasons()
	}
	return f.server.deployment == nil || f.server.flags().isOn(flagOf(a.group))
}

func (f *facts) skippedVerification() []finding {
	if !f.midMigration() {
		return nil
	}
	found := finding{
		Check: checkAPIServices, Status: warning, Summary: "kube-apiserver does not verify the server's certificate",
		Cause: "--tls-secret is set, but the APIService " + mainAPI + " has insecureSkipTLSVerify",
	}
	found.Fix = "turn off the value migration.enabled or the component migration, and apply the install again. " +
		"If insecureSkipTLSVerify stays, remove it from the APIService: the server then sets the caBundle"
	if f.server.rollingOut() {
		found.Fix = "wait for the rollout, and run the doctor again"
	}
	return []finding{found}
}

// takenAPIs warns of adapters that cannot be installed beside the server, because each API can have only one provider.
func (f *facts) takenAPIs() (all []finding) {
	for _, extra := range []struct{ group, rivals, value string }{
		{customGroup, "the Prometheus adapter", "customMetrics"},
		{externalGroup, "KEDA, and the Prometheus adapter with external rules,", "externalMetrics"},
	} {
		isOurs := func(a api) bool { return a.group == extra.group && f.leadsToServer(a) && f.serves(a) }
		if slices.ContainsFunc(f.apis, isOurs) {
			component := strings.TrimPrefix(flagOf(extra.group), "enable-")
			all = append(all, finding{
				Check: checkAPIServices, Status: warning,
				Summary: "This server provides " + extra.group + ", so " + extra.rivals + " cannot be installed",
				Cause:   "an API has one provider: Helm refuses a second, and kubectl apply replaces the first",
				remedy: remedy{Fix: "decide whether you need that other provider. If so, unset the chart's " +
					extra.value + ".enabled, or drop the component " + component},
			})
		}
	}
	return all
}
