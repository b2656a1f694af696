package api

import (
	"context"
	"iter"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/gaps"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// maxConvertedYAML is the most rows of a Table that are sent as YAML. A longer Table is sent as JSON.
const maxConvertedYAML = 100

// objects is what a usage.Source yields.
type objects = iter.Seq2[*usage.Item, usage.Absence]

// List implements rest.Lister. The library's handler passes the result to the
// serializer of package wire.
func (r *resource) List(ctx context.Context, options *internalversion.ListOptions) (runtime.Object, error) {
	if err := r.provider.Synced(); err != nil {
		return nil, err
	}
	byField, wanted, err := cutReportField(options.FieldSelector)
	if err != nil {
		return nil, err
	}
	p := page{limit: options.Limit}
	p.query, err = usage.NewQuery(ctx, request.NamespaceValue(ctx), options.LabelSelector, byField)
	if err != nil {
		return nil, err
	}
	if err := r.position(&p, options); err != nil {
		return nil, err
	}
	if wanted != "" {
		p.builtWhole = true
		return r.report(ctx, wanted, p)
	}
	forHPA := !r.ofNodes && usage.AskedByHPA(ctx)
	// The HPA gets no Pending pods. It ignores their values anyway. But in older releases, a Pending pod without the
	// container of a ContainerResource metric makes that metric fail for all pods.
	p.conversion, p.query.WithoutPending = conversionOf(ctx), forHPA
	found, err := search(ctx, r, p, func(selected objects) listing { return r.collect(p, selected) })
	if err != nil {
		return nil, err
	}
	if forHPA && len(found.Items) == 0 {
		if why := found.gaps.PodWarning(); why != "" {
			refusal := apierrors.NewNotFound(r.groupResource(), "")
			refusal.ErrStatus.Message = why
			return nil, refusal
		}
	}
	if len(found.Items) > maxConvertedYAML {
		p.conversion.avoidYAML()
	}
	r.warn(ctx, &found.gaps, found.Items...)
	r.metrics.observeFreshness(found.Items...)
	return found.List, nil
}

// search passes the objects that a list or a report selects to the function read. If the response turns out to be
// large, it needs a reservation at the gate. If none is free, search discards what was read, waits, and calls read
// again. So a waiting request holds no items.
func search[T any](ctx context.Context, r *resource, p page, read func(objects) T) (T, error) {
	var (
		reserved *reservation
		size     int
		mustWait bool
	)
	selected := func(yield func(*usage.Item, usage.Absence) bool) {
		size = 0
		var output int
		for item, absence := range r.source(p.query) {
			size += p.sizeOf(item, absence)
			// A small response is encoded whole. A large one is streamed.
			if reserved == nil {
				output += encodedSize(item)
			}
			if reserved == nil && size+output > smallResponse {
				reserved = r.gate.tryReserve(ctx, p.reserve())
				mustWait = reserved == nil
			}
			if mustWait || !yield(item, absence) {
				return
			}
		}
	}
	result := read(selected)
	if mustWait {
		mustWait = false
		var err error
		reserved, err = r.gate.reserve(ctx, p.reserve())
		if err != nil {
			return *new(T), err
		}
		result = read(selected)
	}
	if reserved != nil {
		reserved.keepOnly(size)
	}
	return result, p.query.Err()
}

// listing is the items of a page, and a count of the selected objects that have no metrics.
type listing struct {
	*usage.List
	gaps gaps.Count
}

func (r *resource) collect(p page, selected objects) listing {
	found, last := listing{List: &usage.List{OfNodes: r.ofNodes}}, p.query.After
	found.ResourceVersion = usage.FormatVersion(p.version)
	for item, absence := range selected {
		if absence.Reason == reason.None {
			if p.limit > 0 && int64(len(found.Items)) == p.limit {
				found.Continue = encodeToken(last, p.version)
				break
			}
			found.Append(item)
		}
		found.gaps.AddListed(item, absence)
		last = item.Position
	}
	return found
}
