// Package inventory knows the cluster's nodes and pods. It lists them once, and then watches them.
//
// A record is what we keep of one node or pod: only the few fields that the server needs, and never the API object.
// Records do not change. An update replaces the record, so a reader can use one without a lock. There are no records of
// pods that are unscheduled or finished.
//
// A feed does the work of an informer for one resource: it lists, watches, and passes each change to the [Inventory].
// Before an object is decoded it is pruned: the protobuf fields that its record does not need are removed. A mask names
// the fields to keep.
//
// The inventory is synced once both first lists have arrived. Its age is the time since it was last known to be
// current, which is zero while both watches work. It is stale if its age is over five seconds.
//
// A position is a namespace and a name. Pods are always returned in the order of their positions, so a position can
// also say where the next page of a list begins.
package inventory
