// Package gardener reads the backups of gardener/etcd-backup-restore.
//
// A chain is a full snapshot, which is an ordinary saved one, and the deltas after it. A delta holds the events
// of a watch on all keys: no lease, user, compaction or raft index. Only a file's [Name] says which chain it
// belongs to.
package gardener
