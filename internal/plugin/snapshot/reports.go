package snapshot

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/report"
)

// report visits the items of a report. It is no error if the server has no such report.
func (r *Reader) report(
	ctx context.Context, resource string, name report.Name, query Query, visit func(report.Item),
) (served bool, err error) {
	options := query.options(fields.OneTermEqualSelector(reason.ReportField, string(name)))
	for read := 0; ; {
		r.progress(string(name), read)
		result := r.metrics.RESTClient().Get().
			NamespaceIfScoped(query.Namespace, query.Namespace != "").Resource(resource).
			VersionedParams(&options, metav1.ParameterCodec).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
		if err := result.Error(); apierrors.IsBadRequest(err) && options.Continue == "" {
			return false, nil
		} else if err != nil {
			return false, err
		}
		var page report.Page
		body, _ := result.Raw()
		if err := json.Unmarshal(body, &page); err != nil {
			return false, fmt.Errorf("reading the report on %s: %w", name, err)
		}
		if page.Kind != report.Kind {
			return false, nil
		}
		maps.Copy(r.Explanations, page.Explanations)
		for _, item := range page.Items {
			visit(item)
		}
		if read, options.Continue = read+len(page.Items), page.Continue; page.Continue == "" {
			return true, nil
		}
	}
}
