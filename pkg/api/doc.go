// Package api serves metrics.k8s.io, v1 and v1beta1.
//
// An API server is given a REST storage for each resource, and does the rest itself. Here the type resource is that
// storage, for nodes or for pods, in both versions. It has get and list, and watch if that is on.
//
// The provider is where it gets usage from. A page is the part of a list that one request asks for. A report is a list
// that is answered with other facts about the same objects: see package report. The gate bounds the memory of all large
// responses in progress.
package api
