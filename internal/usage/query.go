package usage

import (
	"iter"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/metricsserver/metrics-server/internal/inventory"
)

// The fields that can be selected on.
const (
	NameField      = "metadata.name"
	NamespaceField = "metadata.namespace"
	NodeField      = "spec.nodeName"
)

// Query selects nodes or pods. Its zero value selects all.
type Query struct {
	inventory.PodQuery
	// Fields holds what the indexed parts of the query cannot express.
	Fields fields.Selector
}

// NewQuery takes a request's namespace and selectors, each of which may be unset.
func NewQuery(namespace string, byLabel labels.Selector, byField fields.Selector) Query {
	var q Query
	if byLabel != nil && !byLabel.Empty() {
		q.Labels = byLabel
	}
	if byField != nil && !byField.Empty() {
		q.Fields = byField
		q.Namespace, _ = byField.RequiresExactMatch(NamespaceField)
		q.Name, _ = byField.RequiresExactMatch(NameField)
		q.Node, _ = byField.RequiresExactMatch(NodeField)
	}
	if namespace != "" {
		q.Namespace = namespace
	}
	return q
}

// Matches reports whether the query selects an item, whatever its position.
func (q *Query) Matches(item *Item) bool {
	return (q.Namespace == "" || q.Namespace == item.Namespace) && (q.Name == "" || q.Name == item.Name) &&
		(q.Node == "" || q.Node == item.Node.Value()) && (q.Labels == nil || q.Labels.Matches(item.Labels)) &&
		q.matchesFields(item)
}

func (q *Query) matchesFields(item *Item) bool {
	return q.Fields == nil || q.Fields.Matches((*itemFields)(item))
}

type itemFields Item

func (f *itemFields) Has(field string) bool { return f.Get(field) != "" }

func (f *itemFields) Get(field string) string {
	switch field {
	case NameField:
		return f.Name
	case NamespaceField:
		return f.Namespace
	case NodeField:
		return f.Node.Value()
	}
	return ""
}

// Source yields, in order, every node or pod that a query selects, with the cause
// of its absence if it has no metrics. An item is valid until the next is yielded;
// that of an absent object only names it.
type Source func(Query) iter.Seq2[*Item, Absence]
