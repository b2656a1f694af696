package api

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/usage"
)

// maxConvertedYAML is the most rows that a Table has as YAML.
const maxConvertedYAML = 100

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
	query, err := usage.NewQuery(ctx, request.NamespaceValue(ctx), options.LabelSelector, byField)
	if err != nil {
		return nil, err
	}
	if wanted == gapsReport {
		return r.encodedReport(query)
	}
	p, gate := page{query: query, limit: options.Limit, conversion: conversionOf(ctx)}, r.gates.plain
	if err := r.position(&p, options); err != nil {
		return nil, err
	}
	if wanted != "" {
		return r.reportPage(wanted, p)
	}
	if p.conversion != nil {
		gate = r.gates.converted
	}
	p.query.WithoutPending = isAutoscaler(ctx)
	list, missing := r.collect(p, func() bool { return gate.tryEnter(ctx) })
	if list == nil {
		// Begin again after the wait, so that waiting holds no items.
		if err := gate.enter(ctx); err != nil {
			return nil, err
		}
		list, missing = r.collect(p, func() bool { return true })
	}
	if err := query.Err(); err != nil {
		return nil, err
	}
	if len(list.Items) > maxConvertedYAML {
		p.conversion.avoidYAML()
	}
	missing.warn(ctx, len(list.Items))
	warnOfOldValues(ctx, list.Items...)
	r.metrics.observeFreshness(list.Items...)
	return list, nil
}

// collect finds a page. It returns nil if that turns out large and may not be.
func (r *resource) collect(p page, mayBeLarge func() bool) (_ *usage.List, missing nodesByReason) {
	list, last, memory := &usage.List{OfNodes: r.ofNodes}, p.query.After, 0
	list.ResourceVersion = usage.FormatVersion(p.version)
	for item, absence := range r.source(p.query) {
		switch {
		case absence.Reason != reason.None:
			// Some pod is nearly always new, so pod lists do not warn of what they lack.
			if r.ofNodes && absence.Reason != reason.OutsideSelector {
				missing.add(item.Name, absence.Reason)
			}
		case p.limit > 0 && int64(len(list.Items)) == p.limit:
			list.Continue = encodeToken(last, p.version)
			return list, missing
		default:
			wasSmall := memory <= largeList
			if memory += p.conversion.memoryFor(item); wasSmall && memory > largeList && !mayBeLarge() {
				return nil, nil
			}
			list.Append(item)
		}
		last = item.Position
	}
	return list, missing
}
