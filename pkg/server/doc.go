// Package server puts the metrics server together. Like every Kubernetes API server, it starts in four steps, which
// [NewCommand] takes in order:
//
//  1. [Options] are the flags. They are parsed, completed with defaults, and validated.
//  2. [Options.Config] does what the flags call for outside the process: it reads files and opens the port.
//  3. [New] creates the parts, and connects them.
//  4. [Server.Run] runs them until the context ends.
//
// The main path is the parts that CPU and memory values go through: the inventory, the scraper, the store and the API.
// An extra is any other feature that serves data, such as custom metrics. All extras are added in addExtras.
//
// A loop is a function that runs until its context ends. A prerequisite is something that must be true before the
// server can be ready, such as that it has its certificate.
package server
