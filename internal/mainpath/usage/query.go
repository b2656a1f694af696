package usage

import (
	"context"
	"fmt"
	"iter"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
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
	// Fields is the whole field selector. Its exact matches are also copied into PodQuery, which has indexes.
	Fields fields.Selector
	// WithoutPending leaves out pods whose phase is Pending.
	WithoutPending bool
}

// A larger selector takes longer to match, so its size is limited.
const (
	maxRequirements = 256
	maxValues       = 10_000
)

// NewQuery takes a request's namespace and selectors, each of which may be unset. The
// search ends with ctx. Selectors past the limits give a BadRequest error.
func NewQuery(ctx context.Context, namespace string, byLabel labels.Selector, byField fields.Selector) (Query, error) {
	q := Query{PodQuery: inventory.PodQuery{Done: ctx.Done()}}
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
	return q, q.checkSize()
}

func (q *Query) checkSize() error {
	requirements, values := 0, 0
	if q.Labels != nil {
		all, _ := q.Labels.Requirements()
		for i := range all {
			requirements++
			values += len(all[i].ValuesUnsorted())
		}
	}
	if q.Fields != nil {
		requirements += len(q.Fields.Requirements())
	}
	if requirements > maxRequirements || values > maxValues {
		return apierrors.NewBadRequest(
			fmt.Sprintf("the selectors have %d requirements and %d values; the limits are %d and %d",
				requirements, values, maxRequirements, maxValues))
	}
	return nil
}

// Err fails if a search was cut short, and so may have missed objects.
func (q *Query) Err() error {
	if q.Cancelled() {
		return apierrors.NewTimeoutError("the request ended before its answer was complete", 0)
	}
	return nil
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

// Source yields every node or pod that a query selects, in order. If one has no metrics, the Absence says why, and the
// item's values must not be used. An item is valid only until the next is yielded.
type Source func(Query) iter.Seq2[*Item, Absence]
