// Package report defines the data that the kubectl plugin and the doctor need, and that metrics.k8s.io has no types
// for.
//
// A report is the response to a list of node or pod metrics with the field selector report=NAME. So it needs only the
// permission to list, and no APIService of its own. Other metrics servers reject that selector.
//
// A report is sent as one or more JSON [Page]s. A page has [Item]s, each of which is a node or a pod. A [Value] is what
// the report says about an item, or about one of its containers or volumes.
//
// A plugin may be of another release than the server. So fields may be added, but never removed or changed.
package report

import (
	"github.com/metricsserver/metrics-server/internal/common/reason"
)

// Name is a value of the field selector.
type Name string

const (
	// Gaps counts the objects that lack metrics. It has a Summary and no items.
	Gaps Name = "gaps"
	// Absences has every object that lacks metrics.
	Absences Name = "absences"
	// Throttling has every running pod with a CPU limit.
	Throttling Name = "throttling"
	// Sizing has every pod whose containers the server has observed.
	Sizing Name = "sizing"
	// Volumes has every running pod with a PersistentVolumeClaim, or every node.
	Volumes Name = "volumes"
)

// Kind returns the kind of the report's pages. A server that ignores the selector sends a list with another kind.
func (n Name) Kind() string {
	if n == Gaps {
		return reason.ReportKind
	}
	return "UsageReport"
}

// TurnedOff is the cause in the error status for a report whose flag is not set. The message names the flag.
const TurnedOff = "ReportTurnedOff"

// Page is one part of a report. The parameters limit and continue work as they do for a list.
type Page struct {
	Kind     string `json:"kind"`
	Version  string `json:"serverVersion,omitempty"`
	Continue string `json:"continue,omitempty"`
	Items    []Item `json:"items"`
	// Explanations has a text for each reason in Items: the cause, and what to do.
	Explanations map[string]string `json:"explanations,omitempty"`
	*Summary
}

// Summary is what a report says of all the selected objects together.
type Summary = reason.Report

// MaxValues limits the memory that a Page takes. A Page ends as soon as it has at least this many Values.
const MaxValues = 2000

// Item is a node or a pod. In the report on throttling, its own Value is that of its worst container.
type Item struct {
	Namespace string `json:"namespace,omitempty"`
	Value
	// Node is the name of the pod's node. Only the report on volumes sets it.
	Node       string  `json:"node,omitempty"`
	Containers []Value `json:"containers,omitempty"`
	// Volumes has a pod's claims, or a node's filesystems.
	Volumes []Value `json:"volumes,omitempty"`
}

// Value describes an object, a container or a volume. It has either a Reason, or the one field that its report uses.
type Value struct {
	Name   string `json:"name"`
	Reason string `json:"reason,omitempty"`
	// ThrottledRatio is the share of CPU periods that were throttled, from 0 to 1.
	ThrottledRatio *float64    `json:"throttledRatio,omitempty"`
	Observed       *Observed   `json:"observed,omitempty"`
	Filesystem     *Filesystem `json:"filesystem,omitempty"`
}

// Observed is what the server remembers of a container, over all its restarts.
type Observed struct {
	// Seconds is how long its values have been served.
	Seconds int64 `json:"seconds"`
	// P95NanoCores is the 95th percentile of its CPU.
	P95NanoCores int64 `json:"p95NanoCores"`
	// MeanNanoCores is its mean CPU since it last started. It is nil if the container has no metrics now.
	MeanNanoCores *int64 `json:"meanNanoCores,omitempty"`
	// PeakBytes is its highest working set.
	PeakBytes int64 `json:"peakBytes"`
}

// Filesystem is the space on a volume or on a node's disk. Used and available bytes can add up to less than the
// capacity, since some filesystems keep a part for root.
type Filesystem struct {
	CapacityBytes  int64 `json:"capacityBytes"`
	UsedBytes      int64 `json:"usedBytes"`
	AvailableBytes int64 `json:"availableBytes"`
	// Inodes is zero if the filesystem does not count them.
	Inodes     int64 `json:"inodes,omitempty"`
	InodesUsed int64 `json:"inodesUsed,omitempty"`
}

// The names of a node's filesystems are those of the kubelet's eviction signals.
const (
	NodeFS  = "nodefs"
	ImageFS = "imagefs"
)
