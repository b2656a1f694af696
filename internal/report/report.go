// Package report defines what the server tells the kubectl plugin beyond the types of metrics.k8s.io.
//
// A list of nodes or pods with the field selector report=NAME is answered with a Page, as JSON, in place
// of its items. So a report needs only the permission to list, and no APIService of its own. Other metrics
// servers refuse the selector. A plugin of one release reads servers of others, so fields are only ever added.
package report

// Name is a value of the field selector.
type Name string

const (
	// Absences has every object that lacks metrics.
	Absences Name = "absences"
	// Throttling has every running pod with a CPU limit.
	Throttling Name = "throttling"
)

// Kind tells a Page from the list that a server might send if it ignored the selector.
const Kind = "UsageReport"

// Page is a part of a report. It takes limit and continue as a list does, but is never longer than MaxItems.
type Page struct {
	Kind     string `json:"kind"`
	Continue string `json:"continue,omitempty"`
	Items    []Item `json:"items"`
	// Explanations has the cause of, and advice on, each reason in Items.
	Explanations map[string]string `json:"explanations,omitempty"`
}

// MaxItems bounds the memory that a Page takes.
const MaxItems = 2000

// Item is a node or a pod. In a report on throttling, its Value is that of its worst container.
type Item struct {
	Namespace string `json:"namespace,omitempty"`
	Value
	Containers []Value `json:"containers,omitempty"`
}

// Value has either a reason or a ratio.
type Value struct {
	Name   string `json:"name"`
	Reason string `json:"reason,omitempty"`
	// ThrottledRatio is the share of CPU periods that were throttled, from 0 to 1.
	ThrottledRatio *float64 `json:"throttledRatio,omitempty"`
}
