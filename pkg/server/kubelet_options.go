package server

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/metricsserver/metrics-server/internal/operation/flags"
	"github.com/metricsserver/metrics-server/pkg/scraper"
)

const (
	timeoutFlag  = "kubelet-request-timeout"
	nodeNameFlag = "node-name"
)

type kubeletOptions struct {
	source            sourceFlag
	nodeName          string
	selector          selectorFlag
	timeout           time.Duration
	port              int
	useNodeStatusPort bool
	addressTypes      []string

	insecureTLS, plainHTTP    bool
	caFile, certFile, keyFile string
	account                   flags.Object
}

func (k *kubeletOptions) addFlags(set *pflag.FlagSet) {
	set.Var(&k.source, "kubelet-source",
		"Which kubelet endpoint to read. summary reads the Summary. resource reads /metrics/resource. "+
			"auto reads the Summary where it works and is exact, and /metrics/resource elsewhere. "+
			"zonal is like auto in the server's own zone, and prefers /metrics/resource in other zones.")
	set.StringVar(&k.nodeName, nodeNameFlag, "",
		"Name of the node that the server runs on, used to find its zone. The default is $NODE_NAME, "+
			"or else the node of the server's pod.")
	set.VarP(&k.selector, "node-selector", "l", "Label selector for the nodes to scrape and serve.")
	set.DurationVar(&k.timeout, timeoutFlag, 10*time.Second,
		"Time allowed for one scrape. At most 90% of --metric-resolution, or 13.5s at a resolution of 5s to 15s. "+
			"If the default is over that limit, the limit is used.")
	set.IntVar(&k.port, "kubelet-port", 10250, "Port on which kubelets listen.")
	set.BoolVar(&k.useNodeStatusPort, "kubelet-use-node-status-port", false,
		"Prefer the port in a node's status to --kubelet-port.")
	set.StringSliceVar(&k.addressTypes, "kubelet-preferred-address-types",
		[]string{"Hostname", "InternalDNS", "InternalIP", "ExternalDNS", "ExternalIP"},
		"Types of node address to try, in order.")
	set.BoolVar(&k.insecureTLS, "kubelet-insecure-tls", false,
		"Do not verify kubelets' certificates. "+
			"Anyone who impersonates a kubelet then gets this server's credentials, "+
			"unless --kubelet-service-account is set.")
	set.Var(&k.account, "kubelet-service-account",
		"[NAMESPACE/]NAME of a ServiceAccount that may only get nodes/stats and nodes/metrics. "+
			"Kubelets then get its short-lived tokens, and never this server's own.")
	set.StringVar(&k.caFile, "kubelet-certificate-authority", "",
		"PEM file of the CAs that sign kubelets' certificates. If empty, the cluster's CA is used.")
	set.StringVar(&k.certFile, "kubelet-client-certificate", "",
		"PEM file of a client certificate to send to kubelets.")
	set.StringVar(&k.keyFile, "kubelet-client-key", "", "PEM file of the key of --kubelet-client-certificate.")
	set.BoolVar(&k.plainHTTP, "deprecated-kubelet-completely-insecure", false,
		"Use plain HTTP, with no credentials, as for a kubelet's read-only port.")
}

func (k *kubeletOptions) validate() (problems []error) {
	failIf := func(wrong bool, format string, args ...any) {
		if wrong {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	failIf(k.timeout <= 0, "--%s is %s, and must be positive", timeoutFlag, k.timeout)
	failIf(k.port < 0 || k.port > math.MaxUint16 || k.port == 0 && !k.useNodeStatusPort,
		"--kubelet-port is %d, and must be from 1 to 65535", k.port)
	failIf(k.insecureTLS && k.caFile != "",
		"--kubelet-insecure-tls cannot be used with --kubelet-certificate-authority")
	failIf(k.certFile != "" && k.keyFile == "", "--kubelet-client-certificate needs --kubelet-client-key")
	failIf(k.keyFile != "" && k.certFile == "", "--kubelet-client-key needs --kubelet-client-certificate")
	const conflict = "--deprecated-kubelet-completely-insecure cannot be used with --%s"
	failIf(k.plainHTTP && k.insecureTLS, conflict, "kubelet-insecure-tls")
	failIf(k.plainHTTP && k.caFile != "", conflict, "kubelet-certificate-authority")
	failIf(k.plainHTTP && k.certFile != "", conflict, "kubelet-client-certificate")
	failIf(k.plainHTTP && k.keyFile != "", conflict, "kubelet-client-key")
	return problems
}

// nodeAddressTypes accepts any name: nodes may list types that we do not know.
func (k *kubeletOptions) nodeAddressTypes() []corev1.NodeAddressType {
	types := make([]corev1.NodeAddressType, len(k.addressTypes))
	for i, name := range k.addressTypes {
		types[i] = corev1.NodeAddressType(strings.TrimSpace(name))
	}
	return types
}

type sourceFlag scraper.Source

func (f *sourceFlag) Type() string   { return "string" }
func (f *sourceFlag) String() string { return scraper.Source(*f).String() }

func (f *sourceFlag) Set(text string) error {
	for _, source := range []scraper.Source{
		scraper.SourceAuto, scraper.SourceSummary, scraper.SourceResource, scraper.SourceZonal,
	} {
		if text == source.String() {
			*f = sourceFlag(source)
			return nil
		}
	}
	return errors.New("it must be zonal, auto, summary or resource")
}

// selectorFlag holds nil until it is set.
type selectorFlag struct{ selector labels.Selector }

func (f *selectorFlag) Type() string { return "string" }

func (f *selectorFlag) String() string {
	if f.selector == nil {
		return ""
	}
	return f.selector.String()
}

func (f *selectorFlag) Set(text string) (err error) {
	f.selector, err = labels.Parse(text)
	return err
}
