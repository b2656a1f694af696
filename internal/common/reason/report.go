package reason

import "time"

// A list with the field selector ReportSelector is answered with the report on gaps, in place of its items.
// Other metrics servers refuse the selector.
const (
	ReportField    = "report"
	ReportSelector = ReportField + "=gaps"
	ReportKind     = "GapReport"
)

// Report says what a list of nodes or of pods lacks, and why. It is the part of a report.Page that the doctor reads.
// The doctor of one release reads it from servers of others, so fields are only ever added.
type Report struct {
	Kind    string `json:"kind"`
	Version string `json:"serverVersion,omitempty"`
	// Served counts the objects that have metrics and are in no gap.
	Served int   `json:"served"`
	Gaps   []Gap `json:"gaps,omitempty"`
	// Status is only in the report on nodes.
	Status
}

// Gap is the objects that lack metrics, or fail, for one reason.
type Gap struct {
	Reason string `json:"reason"`
	Cause  string `json:"cause"`
	Advice string `json:"advice"`
	Count  int    `json:"count"`
	// Lasting counts those that more time is not expected to fix.
	Lasting int `json:"lasting"`
	// Examples has every node, or the first few pods. If any is lasting, all of these are.
	Examples []Example `json:"examples"`
}

// Example is one object of a Gap.
type Example struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Node is a pod's.
	Node   string `json:"node,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// Status is what costs no value yet.
type Status struct {
	// Summaries is set if a flag makes the server read the Summary across zones.
	Summaries *CrossZone `json:"summariesAcrossZones,omitempty"`
	// Certificates has the kubelets' that end within NearExpiry.
	Certificates []Certificate `json:"certificates,omitempty"`
}

// CrossZone is the traffic that a replica has had from other zones since it started.
type CrossZone struct {
	Bytes   int64 `json:"bytes"`
	Seconds int64 `json:"seconds"`
	// ForExtras is whether the extras need it. Otherwise --kubelet-source asks for it.
	ForExtras bool `json:"forExtras,omitempty"`
}

// NearExpiry is how long before its end a certificate is reported.
const NearExpiry = 30 * 24 * time.Hour

// Certificate is the validity of one node's, or one APIService's.
type Certificate struct {
	Name      string    `json:"name"`
	NotBefore time.Time `json:"notBefore"`
	NotAfter  time.Time `json:"notAfter"`
}
