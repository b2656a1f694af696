// Package scraper decides when to ask each kubelet and what to ask it for, and hands the responses to storage.
//
// The node is the unit. Each has its own schedule, connection and history, so a slow node or a panic costs no other.
//
// An endpoint is one of the paths at which a kubelet gives usage: the Summary, or /metrics/resource. A scrape is one
// request to one endpoint, with the whole timeout. A node is scraped once a resolution, in these steps:
//
//  1. chooseRequest picks the endpoint and the address, from the node's facts and its history.
//  2. The request is sent, and package match compares the response with the node's pods. The result is an outcome.
//  3. history.add remembers the outcome, and says whether it calls for another request.
//  4. If it does, the response is discarded, and the node is due again at once. Otherwise it is stored.
//
// Steps 1 and 3 have no effects beyond the history. A scheduled scrape and those that follow it at once are a round.
// Nearly every round is one scrape. Two responses are never merged.
//
// A problem is what was wrong with an endpoint's last response. The endpoint with the least problem is asked, and of
// equal ones the preferred one. A problem is forgotten after a pause, so that its endpoint is tried again.
//
// With -v=4 the log shows every choice.
package scraper
