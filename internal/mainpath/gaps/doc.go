// Package gaps counts the nodes and pods that have no metrics, and says why.
//
//   - A gap is a node or a pod without metrics. It is lasting if waiting is not expected to fix it.
//   - A [Count] groups the gaps of one list by reason. Every description of gaps is made from a Count, so that they
//     all agree.
//   - A warning is the text that a list sends in its Warning header. The HPA gets the same text as an error.
//   - A report is the answer to a list with the field selector report=gaps. The doctor reads it.
//   - The [Census] counts the whole cluster, for /metrics and for the [EventWriter].
package gaps
