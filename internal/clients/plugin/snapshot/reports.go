package snapshot

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/common/report"
)

// ErrUnknownReport comes from another metrics server, or from an older release of this one. ErrReportIsOff comes from
// this server, when the flag for the report is not set.
var (
	ErrUnknownReport = errors.New("the metrics server does not know the report")
	ErrReportIsOff   = errors.New("the metrics server has the report turned off")
)

// report returns all the items of a report.
func (r *Reader) report(ctx context.Context, resource string, name report.Name, query Query) ([]report.Item, error) {
	options := query.options(fields.OneTermEqualSelector(reason.ReportField, string(name)))
	var items []report.Item
	for {
		r.progress(string(name), len(items))
		result := r.metrics.RESTClient().Get().
			NamespaceIfScoped(query.Namespace, query.Namespace != "").Resource(resource).
			VersionedParams(&options, metav1.ParameterCodec).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
		err := result.Error()
		switch {
		case apierrors.HasStatusCause(err, report.TurnedOff):
			return nil, ErrReportIsOff
		case apierrors.IsBadRequest(err) && options.Continue == "":
			return nil, ErrUnknownReport
		case err != nil:
			return nil, err
		}
		var page report.Page
		body, _ := result.Raw()
		if err := json.Unmarshal(body, &page); err != nil {
			return nil, fmt.Errorf("reading the report on %s: %w", name, err)
		}
		if page.Kind != name.Kind() {
			return nil, ErrUnknownReport
		}
		maps.Copy(r.Explanations, page.Explanations)
		items = append(items, page.Items...)
		if page.Continue == "" {
			return items, nil
		}
		options.Continue = page.Continue
	}
}

// optionalReport reads a report that the table can be shown without. If the request fails, it adds a warning and
// returns no items.
func (r *Reader) optionalReport(
	ctx context.Context, resource string, name report.Name, query Query,
) (items []report.Item, isOffered bool) {
	items, err := r.report(ctx, resource, name, query)
	if errors.Is(err, ErrUnknownReport) || errors.Is(err, ErrReportIsOff) {
		return nil, false
	}
	if err != nil {
		r.warn("cannot read the report on %s, so the table is shown without it: %v", name, err)
	}
	return items, true
}

func (r *Reader) warn(format string, arguments ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, arguments...))
}
