// Package testimony reads what etcd and kube-apiserver said at the time: etcd's log lines, and audit logs.
// They date and explain what the files prove, and prove nothing themselves.
//
// A line may lie in the wrapper of a container runtime or of the journal (wrapper.go). Within it is zap's
// JSON (zap.go), capnslog's text (text.go) or an audit event (audit.go).
//
// # Terms
//
// A stream is the lines of one program in one file. A [Run] is the part of a stream from one start of etcd
// to the next. An [Event] is something that happened to a Run, and a [Mark] ties a time to a place in the raft
// log or the history. A [Request] is a write that an API server accepted.
//
// # Invariants
//
//  1. Memory is bounded. Of too many events, marks or requests, the newest are kept.
//  2. The only free text that is kept is [Fatal.Text]. It may hold a secret, and must be redacted.
//  3. A line that is not understood is counted, and changes nothing.
package testimony
