// Package scraper decides when to ask each kubelet and what to ask it for, and
// hands the answers to storage.
//
// The node is the unit: each has its own schedule, connection and state, and is
// published as soon as its response is read. An idle node has no goroutine, and a
// panic in a scrape costs only its node.
//
// scraper.go follows the inventory; schedule.go starts the scrapes that are due;
// target.go is one scrape of one node, and fetch.go its requests; address.go chooses
// the address and source.go the endpoint, judging responses by pods.go; zones.go
// spares traffic between zones; clock.go follows the kubelet's clock; grant.go notices
// a new permission; outlook.go warns ahead; metrics.go is what the scraper says about itself.
package scraper
