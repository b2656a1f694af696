// Package wire encodes lists of metrics as JSON, indented JSON, YAML and protobuf, directly from usage.Item.
//
// "The library" is k8s.io/apiserver with its codecs. It encodes every other object. For a list it builds a map of
// quantities for every container, and then the whole response in memory. That takes over ten times as long, and for
// YAML and indented JSON it takes more memory than all responses together may use. BenchmarkEncode compares the two.
//
// A list writer encodes one format, item by item, into an output. An output is a small buffer in front of the client's
// connection. The tests check that each list writer gives the same result as the library.
package wire
