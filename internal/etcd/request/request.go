package request

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Request is a decoded entry. Its byte slices alias the payload.
type Request struct {
	// Kind says which of the other fields are set.
	Kind wal.Kind
	// Unchecked says why Kind is wal.Unknown. It is Checked for every other kind.
	Unchecked Unchecked

	ID           uint64 // see Proposer and ProposerStart
	User         string // empty if auth is off, or if etcd itself made the request
	AuthRevision uint64 // the auth revision under which the proposer admitted User

	Op         Op    // put, delete or txn
	Revision   int64 // compaction
	Lease, TTL int64 // lease grant or revoke
	Alarm      AlarmChange
	Auth       AuthChange
	Conf       ConfChange

	Started        uint64 // the member that announces itself after a start
	ClusterVersion string // the version that the cluster moves to
	Detail         string // the name of a request that has no other content of interest
}

// Unchecked is a reason why the effect of a request cannot be predicted.
type Unchecked uint8

// The reasons.
const (
	Checked       Unchecked = iota // the request was decoded in full
	UnknownField                   // a field or request of a newer etcd, or bytes that are no request
	NestedTooDeep                  // a transaction with more than DeepestTxn levels
)

// Writers are the kinds of entry that can make a revision.
var Writers = []wal.Kind{wal.Put, wal.Txn, wal.Delete, wal.LeaseRevoke}

// CanWrite reports whether kind is one of the Writers.
func CanWrite(kind wal.Kind) bool { return slices.Contains(Writers, kind) }

// AlarmAction is what an alarm request does.
type AlarmAction int

// The actions, numbered as in etcd.
const (
	ListAlarms AlarmAction = iota
	RaiseAlarm
	ClearAlarm
)

// AlarmChange is an alarm request.
type AlarmChange struct {
	Action AlarmAction
	bolt.Alarm
}

// ConfChange is a change of membership.
type ConfChange struct {
	Type      raftpb.ConfChangeType
	Member    bolt.Member
	IsPromote bool
}

// Proposer is the low 16 bits of the ID of the member that received the request.
func (r *Request) Proposer() uint16 { return uint16(r.ID >> 48) }

// ProposerStart estimates when the proposing process started, by its own clock. Request IDs hold
// that time, not the time of the request.
func (r *Request) ProposerStart() time.Time {
	const wrap = 1 << 40 // bits 8 to 47 hold Unix milliseconds, which wrapped in 2004 and will in 2039
	return time.UnixMilli(int64(r.ID>>8%wrap + wrap)).UTC()
}

// IsForced reports whether --force-new-cluster made this entry: a removal that no client asked for.
func (r *Request) IsForced() bool {
	return r.Kind == wal.ConfChange && r.ID == 0 && r.Conf.Type == raftpb.ConfChangeRemoveNode
}

// Asker is the User, unless that may be etcd itself, which revokes an expired lease as root.
func (r *Request) Asker() string {
	if r.Kind == wal.LeaseRevoke && r.User == "root" {
		return ""
	}
	return r.User
}
