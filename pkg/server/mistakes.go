package server

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

// likelyMistakes returns warnings about flags that probably do not do what the user meant. They are not errors, because
// kubernetes-sigs/metrics-server accepts them.
func (o *Options) likelyMistakes() (warnings []string) {
	if k := &o.kubelet; k.insecureTLS && !k.account.IsSet() {
		warnings = append(warnings,
			"With --kubelet-insecure-tls, anyone who impersonates a kubelet gets this server's credentials; "+
				"set --kubelet-service-account too")
	}
	if o.tlsSecret.IsSet() && !o.keepsCertificate() {
		warnings = append(warnings, "--tls-secret is ignored, since --tls-cert-file is set; set caBundle yourself")
	}

	known := []corev1.NodeAddressType{
		corev1.NodeHostName, corev1.NodeInternalDNS, corev1.NodeInternalIP,
		corev1.NodeExternalDNS, corev1.NodeExternalIP,
	}
	for _, given := range o.kubelet.nodeAddressTypes() {
		if slices.Contains(known, given) {
			continue
		}
		advice := fmt.Sprint("the usual ones are ", known)
		isMeant := func(t corev1.NodeAddressType) bool { return strings.EqualFold(string(t), string(given)) }
		if i := slices.IndexFunc(known, isMeant); i >= 0 {
			advice = "write " + string(known[i])
		}
		warnings = append(warnings, fmt.Sprintf("--kubelet-preferred-address-types has the unknown type %q; %s",
			reason.Printable(string(given), 100), advice))
	}
	return warnings
}
