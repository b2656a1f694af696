// Package kubelet is the HTTP client for kubelets. Start reading at [Client.Get].
//
// A kept connection is one that stays open between requests. Each node has at most one. It belongs to the node and not
// to the address, because a certificate is verified for one node, and an address can pass to another node.
//
// net/http makes the connections, through a proxy if one applies. client-go's wrappers add the credentials, so tokens,
// exec plugins and impersonation work as they do for any Kubernetes client.
//
// The TLS files are the CA bundle, the client certificate and its key. They are read again when they change. [Tokens]
// are the short-lived tokens of --kubelet-service-account. A [Clock] follows the clock of one kubelet, to notice when
// it jumps. An [Error] is a failed request, with the reason that users are shown.
package kubelet
