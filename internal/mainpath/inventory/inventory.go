package inventory

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
)

// podsOnNodes selects the pods that may be running. It includes Pending ones, whose init containers may run.
const podsOnNodes = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"

// Options say what to keep.
type Options struct {
	// NodeSelector decides Node.Selected. Nil selects every node.
	NodeSelector labels.Selector
	// Claims keeps the PersistentVolumeClaims that each pod names.
	Claims bool
}

// Inventory holds the records of all nodes and pods. Register all listeners first. After that, it is safe for
// concurrent use.
type Inventory struct {
	options       Options
	nodeListeners []func(name string)
	podListeners  []func(namespace, name string)

	nodesMu sync.RWMutex
	// nodes is sorted by name.
	nodes []*Node

	podsMu  sync.RWMutex
	pods    podIndex
	deleted deletedNames

	nodesSynced, podsSynced       atomic.Bool
	nodesFreshness, podsFreshness freshness

	// client is nil until Run has begun.
	client  atomic.Pointer[corev1client.CoreV1Client]
	lookUps flowcontrol.PassiveRateLimiter
}

// New returns an empty inventory.
func New(options Options) *Inventory {
	if options.NodeSelector == nil {
		options.NodeSelector = labels.Everything()
	}
	return &Inventory{
		options: options, pods: podIndex{byNode: map[Name]podList{}},
		lookUps: flowcontrol.NewTokenBucketPassiveRateLimiter(lookUpsPerSecond, lookUpBurst),
	}
}

// OnNode registers a function to call after a node is added, changed or removed.
// It must not block.
func (inv *Inventory) OnNode(listener func(name string)) {
	inv.nodeListeners = append(inv.nodeListeners, listener)
}

// OnPod registers a function to call after a pod is added, changed or removed. It must not block.
func (inv *Inventory) OnPod(listener func(namespace, name string)) {
	inv.podListeners = append(inv.podListeners, listener)
}

// Synced reports whether both nodes and pods have been listed once.
func (inv *Inventory) Synced() bool { return inv.nodesSynced.Load() && inv.podsSynced.Load() }

// Run keeps the inventory current until ctx ends.
func (inv *Inventory) Run(ctx context.Context, config *rest.Config) error {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	// Compressing a list of all pods costs kube-apiserver more than sending it.
	config.DisableCompression = true
	config.QPS, config.Burst = 50, 100
	listConfig := rest.CopyConfig(config)
	// A large list costs kube-apiserver more over HTTP/2, where it passes every pod between goroutines.
	listConfig.NextProtos = []string{"http/1.1"}
	lists, err := corev1client.NewForConfig(listConfig)
	if err != nil {
		return fmt.Errorf("creating the client that lists nodes and pods: %w", err)
	}
	gets, err := corev1client.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("creating the client that gets pods: %w", err)
	}

	inv.client.Store(gets)
	inv.nodesFreshness.confirm()
	inv.podsFreshness.confirm()

	nodes := feed[corev1.Node]{
		resource:  "nodes",
		listKind:  "NodeList",
		lists:     lists.RESTClient(),
		gets:      gets.RESTClient(),
		mask:      nodeMask(),
		unmarshal: (*corev1.Node).Unmarshal,
		set:       inv.SetNode,
		remove:    func(node *corev1.Node) { inv.DeleteNode(node.Name) },
		replace:   inv.ReplaceNodes,
		freshness: &inv.nodesFreshness,
	}
	pods := feed[corev1.Pod]{
		resource:      "pods",
		listKind:      "PodList",
		fieldSelector: podsOnNodes,
		namespaced:    true,
		lists:         lists.RESTClient(),
		gets:          gets.RESTClient(),
		mask:          podMask(inv.options.Claims),
		unmarshal:     (*corev1.Pod).Unmarshal,
		set:           inv.SetPod,
		remove:        func(pod *corev1.Pod) { inv.DeletePod(pod.Namespace, pod.Name) },
		replace:       inv.ReplacePods,
		freshness:     &inv.podsFreshness,
	}
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { return nodes.run(ctx, config) })
	running.Go(func() error { return pods.run(ctx, config) })
	return running.Wait()
}

// Lister calls add for every object of a complete list. It may use an object's memory again once add has returned.
type Lister[Object any] func(add func(*Object)) error
