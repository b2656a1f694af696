package plugin

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/metricsserver/metrics-server/internal/clients/plugin/snapshot"
)

// withHint adds advice if the server lacks a report, or if the user may read only some namespaces.
func (o *options) withHint(err error) error {
	switch {
	case errors.Is(err, snapshot.ErrUnknownReport):
		return fmt.Errorf("the cluster's metrics server has no report on %s: this view needs the server that "+
			"comes with this plugin, in the same release or a later one", o.viewName)
	case errors.Is(err, snapshot.ErrReportIsOff):
		return errors.New("the metrics server does not read volumes: give it --enable-ephemeral-storage " +
			"(the chart value ephemeralStorage.enabled, or the component ephemeral-storage)")
	case apierrors.IsForbidden(err) && o.subject != ofNodes && strings.Contains(err.Error(), "cluster scope"):
		return fmt.Errorf("%w; name a namespace that you may read with -n", err)
	}
	return err
}

// describe returns a message with the cause of an error. The libraries' own messages often do not name it.
func describe(err error) string {
	var unreachable *url.Error
	list, isList := errors.AsType[*snapshot.ListError](err)
	switch {
	case errors.As(err, &unreachable):
		address, parseErr := url.Parse(unreachable.URL)
		if parseErr == nil {
			return fmt.Sprintf("no answer from the cluster at %s: %v", address.Host, unreachable.Err)
		}
	case apierrors.IsUnauthorized(err):
		return "the cluster does not accept your credentials; log in again"
	case apierrors.IsResourceExpired(err):
		return "the list expired before all of its pages were read; select fewer objects with -n, -l or --node"
	case isList && list.OfMetrics && apierrors.IsNotFound(err):
		return "the cluster has no metrics.k8s.io API; install a metrics server"
	case isList && list.OfMetrics && apierrors.IsServiceUnavailable(err):
		return fmt.Sprintf("the metrics server is not available; run kubectl usage doctor (%v)", list.Err)
	}
	return err.Error()
}
