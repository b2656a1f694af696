package plugin

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/metricsserver/metrics-server/internal/plugin/snapshot"
)

// withHint says what to do about a missing report, and to someone who may read only some namespaces.
func (o *options) withHint(err error) error {
	switch {
	case errors.Is(err, snapshot.ErrUnknownReport):
		return fmt.Errorf("the cluster's metrics server has no report on %s: this view needs the server that "+
			"comes with this plugin, in the same release or a later one", o.rows)
	case errors.Is(err, snapshot.ErrReportIsOff):
		return errors.New("the metrics server does not read volumes: give it --enable-ephemeral-storage " +
			"(the chart value ephemeralStorage.enabled, or the component ephemeral-storage)")
	case apierrors.IsForbidden(err) && o.subject != ofNodes && strings.Contains(err.Error(), "cluster scope"):
		return fmt.Errorf("%w; name a namespace that you may read with -n", err)
	}
	return err
}

// describe gives the cause where the libraries' message would not.
func describe(err error) string {
	var unreachable *url.Error
	list, isList := errors.AsType[*snapshot.ListError](err)
	switch {
	case errors.As(err, &unreachable):
		if address, invalid := url.Parse(unreachable.URL); invalid == nil {
			return fmt.Sprintf("no answer from the cluster at %s: %v", address.Host, unreachable.Err)
		}
	case apierrors.IsUnauthorized(err):
		return "the cluster does not accept your credentials; log in again"
	case apierrors.IsResourceExpired(err):
		return "the list took longer than the cluster keeps its pages; narrow it with -n, -l or --node"
	case isList && list.OfMetrics && apierrors.IsNotFound(err):
		return "the cluster has no metrics.k8s.io API; install a metrics server"
	case isList && list.OfMetrics && apierrors.IsServiceUnavailable(err):
		return fmt.Sprintf("the metrics server is not available; run kubectl usage doctor (%v)", list.Err)
	}
	return err.Error()
}
