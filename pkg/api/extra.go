package api

import (
	"maps"

	genericapiserver "k8s.io/apiserver/pkg/server"
)

// Extra is what an optional feature adds to the API. It leaves out the fields that it does not need.
type Extra struct {
	NodeReports, PodReports Reports
	// InstallGroup installs another API group.
	InstallGroup func(*genericapiserver.GenericAPIServer) error
	// NodeChanged is called whenever a node's stored values may have changed. It must not block.
	NodeChanged func(name string)
}

// Add adds an extra. It must be called before Install, and before any node is scraped.
func (a *API) Add(extra Extra) {
	maps.Copy(a.nodes.reports, extra.NodeReports)
	maps.Copy(a.pods.reports, extra.PodReports)
	if extra.InstallGroup != nil {
		a.otherGroups = append(a.otherGroups, extra.InstallGroup)
	}
	if extra.NodeChanged != nil {
		a.nodeListeners = append(a.nodeListeners, extra.NodeChanged)
	}
}

// NodeChanged tells the extras that a node's stored values may have changed. It does not block.
func (a *API) NodeChanged(name string) {
	for _, listener := range a.nodeListeners {
		listener(name)
	}
}
