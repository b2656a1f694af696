package snapshot

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/metricsserver/metrics-server/internal/common/report"
)

// Volume is a PersistentVolumeClaim as one pod sees it. If Namespace and Pod are empty, it is a node's filesystem.
type Volume struct {
	Namespace, Name, Pod, Node string
	// Reason says why Filesystem is nil.
	Reason     string
	Filesystem *report.Filesystem
}

// Claims returns the claims that the selected running pods use.
func (r *Reader) Claims(ctx context.Context, query Query) ([]Volume, error) {
	pods, err := r.report(ctx, "pods", report.Volumes, query)
	if err != nil {
		return nil, &ListError{What: "pod metrics", OfMetrics: true, Err: err}
	}
	var claims []Volume
	for _, pod := range pods {
		for _, v := range pod.Volumes {
			claims = append(claims, Volume{
				Namespace: pod.Namespace, Name: v.Name, Pod: pod.Name, Node: pod.Node,
				Reason: v.Reason, Filesystem: v.Filesystem,
			})
		}
	}
	return claims, nil
}

// NodeFilesystems returns the filesystems of the selected nodes. It returns none if the user may not list node metrics.
func (r *Reader) NodeFilesystems(ctx context.Context, query Query) []Volume {
	nodes, err := r.report(ctx, "nodes", report.Volumes, query)
	if err != nil && !apierrors.IsForbidden(err) {
		r.warn("cannot read the filesystems of nodes, so the table shows only claims: %v", err)
	}
	var filesystems []Volume
	for _, node := range nodes {
		for _, v := range node.Volumes {
			filesystems = append(filesystems,
				Volume{Name: v.Name, Node: node.Name, Reason: v.Reason, Filesystem: v.Filesystem})
		}
	}
	return filesystems
}
