// Package connections disconnects clients that have stopped reading, and clients of a replica that has withdrawn.
//
//   - A write stalls while the client does not read. After 15 seconds, the client is disconnected.
//   - A slow client has made writes wait for a shorter time. Package api disconnects it only if another request is
//     waiting for the memory that it holds.
//   - To drain is to close the connections that exist now, so that their clients connect to another replica.
//
// Stalls are detected twice: for each [Response], and for each socket of the [Listener]. HTTP/2 needs both. A stream
// can wait for flow control while its socket is idle, and a stream cannot be reset while its socket is full.
package connections
