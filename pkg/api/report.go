package api

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/common/report"
	"github.com/metricsserver/metrics-server/internal/mainpath/gaps"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// Describer returns what one report says about a node or pod, or false if the report leaves that object out. It need
// not set the item's name or namespace.
type Describer func(*usage.Item, usage.Absence) (report.Item, bool)

// Reports has the Describer of each report.
type Reports map[report.Name]Describer

// describeAbsence is the Describer of the report on absences. It leaves out pods with no running container, since the
// pod's own status explains those better.
func describeAbsence(_ *usage.Item, absence usage.Absence) (report.Item, bool) {
	isListed := absence.Reason != reason.None && absence.Reason != reason.NotRunning
	return report.Item{Value: report.Value{Reason: absence.Reason.String()}}, isListed
}

// cutReportField takes the request for a report out of a field selector.
func cutReportField(selector fields.Selector) (rest fields.Selector, wanted report.Name, err error) {
	if selector == nil || selector.Empty() {
		return selector, "", nil
	}
	known := []report.Name{report.Gaps, report.Absences, report.Throttling, report.Sizing, report.Volumes}
	rest, err = selector.Transform(func(field, value string) (string, string, error) {
		if field != reason.ReportField {
			return field, value, nil
		}
		wanted = report.Name(value)
		if !slices.Contains(known, wanted) {
			return "", "", apierrors.NewBadRequest(
				"the reports are report=gaps, report=absences, report=throttling, report=sizing and report=volumes")
		}
		return "", "", nil
	})
	return rest, wanted, err
}

// report answers a request for a report. The answer is always JSON, whatever the Accept header says.
func (r *resource) report(ctx context.Context, name report.Name, p page) (runtime.Object, error) {
	read := r.summarize
	if name != report.Gaps {
		describe := r.reports[name]
		if describe == nil {
			return nil, r.refuseReport(name)
		}
		read = func(selected objects) report.Page { return pageOf(p, selected, describe) }
	}
	answer, err := search(ctx, r, p, read)
	if err != nil {
		return nil, err
	}
	answer.Kind, answer.Version = name.Kind(), r.version
	raw, err := json.Marshal(answer)
	return &runtime.Unknown{Raw: raw, ContentType: runtime.ContentTypeJSON}, err
}

func (r *resource) refuseReport(name report.Name) error {
	if r.ofNodes && name != report.Volumes {
		return apierrors.NewBadRequest(fmt.Sprintf("report=%s is only for pods", name))
	}
	flags := "--enable-throttling"
	if name == report.Volumes {
		flags = "--enable-ephemeral-storage, --enable-custom-metrics or --enable-external-metrics"
	}
	refusal := apierrors.NewBadRequest(fmt.Sprintf("report=%s needs %s", name, flags))
	refusal.ErrStatus.Details = &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: report.TurnedOff}}}
	return refusal
}

func (r *resource) summarize(selected objects) report.Page {
	count := gaps.Of(selected)
	summary := count.Report()
	if r.status != nil {
		summary.Status = r.status()
	}
	return report.Page{Items: []report.Item{}, Summary: &summary}
}

// pageOf describes objects until the page is full.
func pageOf(p page, selected objects, describe Describer) report.Page {
	answer := report.Page{Items: []report.Item{}}
	var last inventory.Position
	values := 0
	for object, absence := range selected {
		item, isListed := describe(object, absence)
		if !isListed {
			continue
		}
		if values >= report.MaxValues || p.limit > 0 && int64(len(answer.Items)) == p.limit {
			answer.Continue = encodeToken(last, p.version)
			break
		}
		item.Namespace, item.Name = object.Namespace, object.Name
		answer.Items = append(answer.Items, item)
		values += 1 + len(item.Containers) + len(item.Volumes)
		last = object.Position
	}
	answer.Explanations = explanationsOf(answer.Items)
	return answer
}

func explanationsOf(items []report.Item) map[string]string {
	isGiven := map[string]bool{}
	for _, item := range items {
		isGiven[item.Reason] = true
		for _, part := range slices.Concat(item.Containers, item.Volumes) {
			isGiven[part.Reason] = true
		}
	}
	explanations := map[string]string{}
	for why := range reason.All() {
		if isGiven[why.String()] {
			explanations[why.String()] = why.Cause() + "; " + why.Advice()
		}
	}
	return explanations
}
