package usage

import (
	"context"
	"iter"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// WatchLog gives the items of one Source their resource versions, and sends their changes to watches. The API uses one
// for each resource if watches are on. The extra internal/extras/watchlog implements it.
type WatchLog interface {
	// Select is the Source, with resource versions.
	Select(Query) iter.Seq2[*Item, Absence]
	// Version returns the latest resource version.
	Version() uint64
	// Touch says that an item may have changed, and TouchNode says so of all items on a node.
	Touch(namespace, name string)
	TouchNode(node string)
	// Run looks at what was touched, until ctx ends.
	Run(context.Context)
	Watch(context.Context, Query, *internalversion.ListOptions, WatchObjects, InitialItems) (watch.Interface, error)
}

// WatchObjects makes the API objects that watch events carry.
type WatchObjects struct {
	Of func(*Item) runtime.Object
	// Blank returns an empty object, for a bookmark.
	Blank func() runtime.Object
}

// InitialItems tells the caller when a watch holds its initial items in memory. Its functions are called only if
// [SendsInitialItems] is true.
type InitialItems struct {
	// Found is called with the items, before they are sent.
	Found func([]*Item)
	// Sent is called after they are sent, or when the watch ends before that.
	Sent func()
}

// SendsInitialItems reports whether a watch begins with the objects that exist.
func SendsInitialItems(options *internalversion.ListOptions) bool {
	if options.SendInitialEvents != nil {
		return *options.SendInitialEvents
	}
	return options.ResourceVersion == "" || options.ResourceVersion == "0"
}
