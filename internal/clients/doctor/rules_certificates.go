package doctor

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/cert"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

// nodeUser begins the user name of a kubelet.
const nodeUser = "system:node:"

const renewCertificate = "renew it where it was issued; with the chart's tls.type=helm, delete the Secret and " +
	"upgrade the release"

// newestCSRs returns each user's newest CSR, sorted by user. A kubelet that waits sends a new one every 15 minutes.
func (f *facts) newestCSRs() (all []*certificatesv1.CertificateSigningRequest) {
	if f.csrs == nil {
		return nil
	}
	newest := map[string]*certificatesv1.CertificateSigningRequest{}
	for i := range f.csrs.Items {
		csr := &f.csrs.Items[i]
		if other := newest[csr.Spec.Username]; other == nil || other.CreationTimestamp.Before(&csr.CreationTimestamp) {
			newest[csr.Spec.Username] = csr
		}
	}
	for _, user := range slices.Sorted(maps.Keys(newest)) {
		all = append(all, newest[user])
	}
	return all
}

// waitingCSRs has every undecided request of each user whose newest request is undecided.
func (f *facts) waitingCSRs() (waiting []*certificatesv1.CertificateSigningRequest) {
	waits := map[string]bool{}
	for _, csr := range f.newestCSRs() {
		waits[csr.Spec.Username] = len(csr.Status.Conditions) == 0
	}
	for i := 0; f.csrs != nil && i < len(f.csrs.Items); i++ {
		if csr := &f.csrs.Items[i]; waits[csr.Spec.Username] && len(csr.Status.Conditions) == 0 {
			waiting = append(waiting, csr)
		}
	}
	return waiting
}

func (f *facts) pendingCSRs() []finding {
	if f.csrs == nil {
		return nil
	}
	waiting := f.waitingCSRs()
	if len(waiting) == 0 {
		return []finding{passed(checkCertificates, "No kubelet's CSR waits for approval")}
	}
	found := finding{
		Check: checkCertificates, Status: fault, Summary: "Waiting for approval: " + count(len(waiting), "kubelet CSR"),
		Cause: "Kubernetes does not approve requests for serving certificates, " +
			"and a kubelet without one refuses every connection",
		remedy: remedy{
			Fix: "decide for each whether to approve it, since its holder can then impersonate every name in it. " +
				"A kubelet writes its Node's addresses itself, so compare them with your own records",
			See: f.shell.kubectl("describe", "csr"),
		},
	}
	var suspect, plausible []string
	users := sets.New[string]()
	for _, csr := range waiting {
		found.Objects = append(found.Objects, csr.Name)
		users.Insert(csr.Spec.Username)
		verdict, fits := f.judge(csr)
		if fits {
			plausible = append(plausible, verdict)
		} else {
			suspect = append(suspect, verdict)
		}
	}
	found.Details = slices.Concat(suspect, plausible)
	gap := f.nodes.gap(reason.NoServingCertificate.String())
	if !slices.ContainsFunc(gap.Examples, func(node reason.Example) bool { return !users.Has(nodeUser + node.Name) }) {
		found.explains = []symptom{gapOf(reason.NoServingCertificate)}
	}
	if f.afterInstall {
		found.Status = warning // It becomes a fault again if it explains missing metrics.
	}
	return []finding{found}
}

// judge says whether a request has only the names of the node that sent it. The verdict comes first in the line, so
// that no name can imitate it or push it out of sight.
func (f *facts) judge(csr *certificatesv1.CertificateSigningRequest) (line string, fits bool) {
	origin := csr.Name + " from " + csr.Spec.Username
	request, err := parseRequest(csr.Spec.Request)
	if err != nil {
		return "UNREADABLE: " + origin + ": " + err.Error(), false
	}
	names := slices.Clone(request.DNSNames)
	for _, ip := range request.IPAddresses {
		names = append(names, ip.String())
	}
	nodeName, isNode := strings.CutPrefix(csr.Spec.Username, nodeUser)
	node, asks := f.nodeObjects[nodeName], origin+" asks for "+strings.Join(names, ", ")
	switch {
	case !isNode || request.Subject.CommonName != csr.Spec.Username:
		return "NOT FROM THE NODE THAT IT NAMES: " + asks + ", as " + request.Subject.CommonName, false
	case node == nil:
		return "NODE NOT SEEN: " + asks, false
	}
	own := sets.New(node.Name)
	for _, address := range node.Status.Addresses {
		own.Insert(address.Address)
	}
	if foreign := slices.DeleteFunc(names, own.Has); len(foreign) > 0 {
		return "NOT THE NODE'S OWN: " + strings.Join(foreign, ", ") + "; " + asks, false
	}
	// A name that is cut off could be one that the kubelet has added to its own Node.
	line = "the node's own names: " + asks
	if reason.Printable(line, maxLine) != line {
		return "CANNOT BE SHOWN IN FULL (see -o json): " + asks, false
	}
	return line, true
}

func parseRequest(encoded []byte) (*x509.CertificateRequest, error) {
	block, _ := pem.Decode(encoded)
	if block == nil {
		return nil, errors.New("it is not PEM")
	}
	return x509.ParseCertificateRequest(block.Bytes)
}

func (f *facts) expiry() []finding {
	var authorities, issued []reason.Certificate
	for _, a := range f.apis {
		// During a rotation the bundle has two CAs. The one that expires later counts.
		if bundle, err := cert.ParseCertsPEM(a.object.Spec.CABundle); err == nil {
			last := slices.MaxFunc(bundle, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
			authorities = append(authorities,
				reason.Certificate{Name: a.name, NotBefore: last.NotBefore, NotAfter: last.NotAfter})
		}
	}
	for _, csr := range f.newestCSRs() {
		if chain, err := cert.ParseCertsPEM(csr.Status.Certificate); err == nil {
			issued = append(issued, reason.Certificate{
				Name:      strings.TrimPrefix(csr.Spec.Username, nodeUser),
				NotBefore: chain[0].NotBefore, NotAfter: chain[0].NotAfter,
			})
		}
	}
	return slices.Concat(
		f.nearExpiry("APIService CA", authorities, renewCertificate),
		f.nearExpiry("kubelet certificate", f.nodes.Certificates,
			"let the kubelets renew them: with serverTLSBootstrap, approve their requests"),
		f.nearExpiry("newly issued kubelet certificate", issued,
			"let the kubelets renew them, and check the signer's duration"))
}

// nearExpiry warns of certificates that expire soon. After 90% of a certificate's life, that is a fault, because an
// automatic renewal would have happened by then.
func (f *facts) nearExpiry(noun string, all []reason.Certificate, fix string) []finding {
	near := slices.DeleteFunc(slices.Clone(all),
		func(c reason.Certificate) bool { return c.NotAfter.Sub(f.now) > reason.NearExpiry })
	if len(near) == 0 {
		return nil
	}
	slices.SortStableFunc(near, func(a, b reason.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	found := finding{
		Check: checkCertificates, Status: warning, Summary: "Near or past expiry: " + count(len(near), noun),
		Cause: fmt.Sprintf("the first expires at %s, and from then on new connections fail",
			near[0].NotAfter.UTC().Format(time.RFC3339)),
		remedy: remedy{Fix: fix},
	}
	for _, c := range near {
		found.Objects = append(found.Objects, c.Name)
		if c.NotAfter.Sub(f.now) < c.NotAfter.Sub(c.NotBefore)/10 {
			found.Status = fault
		}
	}
	return []finding{found}
}
