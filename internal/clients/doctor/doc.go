// Package doctor finds why a cluster lacks metrics. It looks from outside, and changes nothing.
//
// A run reads the cluster into facts, turns the facts into findings with the pure function [diagnose], and prints them.
//
//   - The server is the workload behind the Service that the APIService of metrics.k8s.io names. Only an administrator
//     can write an APIService, so the doctor finds the server in no other way.
//   - A rule is a method of facts that looks for one kind of problem.
//   - A finding is one result of a rule. If an earlier finding explains it, it is listed as an effect of that one.
//   - A symptom links the two: a finding has at most one symptom, and lists the symptoms that it can cause.
//   - The installer is the tool that owns the server's objects, such as Helm or Argo CD.
//   - A remedy says what to do. Administrators paste its command, so that is never made from what the doctor has
//     read in the server's objects: see [facts.reapply].
package doctor
