// Package api serves metrics.k8s.io, v1 and v1beta1. Start reading at [API.Install], and then at resource.Get and
// resource.List.
//
// The library k8s.io/apiserver is given a REST storage for each resource, and makes routes and discovery from it. Here
// the type resource is that storage. There is one for nodes and one for pods, and each serves both versions.
//
// The provider gives the usage of nodes and pods. A page is the part of a list that one request asks for. A conversion
// is a request for a Table, or for metadata only. A report is a list request that is answered with other facts about
// the same objects, such as why they have no metrics: see package report.
//
// The gate limits the memory of all large responses that are in progress. A large response waits at the gate for a
// reservation, which is its share of that memory.
//
// An [Extra] is an optional feature that adds reports or another API group. Package server adds those that are on.
package api
