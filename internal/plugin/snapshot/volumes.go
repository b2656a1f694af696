package snapshot

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/metricsserver/metrics-server/internal/report"
)

// Volume is a claim as one pod sees it, or with no Namespace and no Pod, one of a node's filesystems.
type Volume struct {
	Namespace, Name, Pod, Node string
	// Reason says why there is no Filesystem. It is empty if there is.
	Reason     string
	Filesystem *report.Filesystem
}

// Claims returns the claims of the selected pods that run.
func (r *Reader) Claims(ctx context.Context, query Query) ([]Volume, error) {
	pods, err := r.report(ctx, "pods", report.Volumes, query)
	if err != nil {
		return nil, &ListError{"pod metrics", true, err}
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

// NodeFilesystems returns those of the selected nodes. There are none for a user who may not list node metrics.
func (r *Reader) NodeFilesystems(ctx context.Context, query Query) []Volume {
	nodes, err := r.report(ctx, "nodes", report.Volumes, query)
	if err != nil && !apierrors.IsForbidden(err) {
		r.warn("the table lacks the filesystems of nodes: %v", err)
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
