// Package request decodes the payload of a raft entry.
//
// Passwords and tokens are never decoded, so nothing built from a Request can leak them. A field
// that could change what a request writes, and that this package does not know, makes the whole
// request wal.Unknown.
package request

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Request is a decoded entry. Its byte slices alias the payload.
type Request struct {
	Kind         wal.Kind
	ID           uint64
	User         string
	AuthRevision uint64

	Op         Op    // put, delete or txn
	Revision   int64 // compaction
	Lease, TTL int64
	Alarm      AlarmChange
	Auth       AuthChange
	Conf       ConfChange

	Started        uint64 // the member that announces itself after a start
	ClusterVersion string // the version that the cluster moves to
	Detail         string // the name of a request that has no other content of interest
}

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

// Decode never fails: what it cannot read is a request of kind wal.Unknown.
func Decode(kind wal.Kind, payload []byte) Request {
	var r Request
	r.Load(kind, payload)
	return r
}

// Load is Decode into r, whose lists it reuses.
func (r *Request) Load(kind wal.Kind, payload []byte) {
	compares, success, failure := r.Op.Compares[:0], r.Op.Success[:0], r.Op.Failure[:0]
	*r = Request{}
	r.Kind, r.Op.Compares, r.Op.Success, r.Op.Failure = kind, compares, success, failure
	switch kind {
	case wal.Unknown, wal.Empty:
	case wal.V2:
		r.decodeV2(payload)
	case wal.ConfChange:
		r.decodeConfChange(payload)
	default:
		if !r.decodeV3(payload) {
			*r = Request{Kind: wal.Unknown, ID: r.ID}
		}
	}
}

// Proposer is the low 16 bits of the ID of the member that received the request.
func (r *Request) Proposer() uint16 { return uint16(r.ID >> 48) }

// ProposerStart estimates when the proposing process started, by its own clock. Request IDs hold
// that time, not the time of the request.
func (r *Request) ProposerStart() time.Time {
	const wrap = 1 << 40
	return time.UnixMilli(int64(r.ID>>8%wrap + wrap)).UTC()
}

// IsForced reports whether --force-new-cluster made this entry.
func (r *Request) IsForced() bool {
	return r.Kind == wal.ConfChange && r.ID == 0 && r.Conf.Type == raftpb.ConfChangeRemoveNode
}

func (r *Request) decodeV3(payload []byte) bool {
	s := wire.Scan(payload)
	for s.Next() {
		switch s.Field {
		case 1:
			r.ID = max(r.ID, s.Number())
		case 100:
			r.decodeHeader(s.Data())
		default:
			s.Require(r.decodeOperation(s.Field, s.Data()))
		}
	}
	return s.OK()
}

func (r *Request) decodeHeader(header []byte) {
	for s := wire.Scan(header); s.Next(); {
		switch s.Field {
		case 1:
			r.ID = max(r.ID, s.Int)
		case 2:
			r.User = string(s.Bytes)
		case 3:
			r.AuthRevision = s.Int
		}
	}
}

var plainNames = map[int]string{
	3: "range", 11: "lease checkpoint", 1012: "login", 1013: "auth status", 1102: "user get",
	1106: "user list", 1107: "role list", 1202: "role get", 1302: "downgrade", 9900: "downgrade test",
}

func (r *Request) decodeOperation(field int, body []byte) bool {
	switch r.Kind {
	case wal.Put:
		return r.Op.decodePut(body)
	case wal.Delete:
		return r.Op.decodeDelete(body)
	case wal.Txn:
		return r.Op.decodeTxn(body, 0)
	case wal.Compaction:
		r.Revision = int64(wire.FindInt(body, 1))
	case wal.LeaseGrant:
		r.TTL, r.Lease = int64(wire.FindInt(body, 1)), int64(wire.FindInt(body, 2))
	case wal.LeaseRevoke:
		r.Lease = int64(wire.FindInt(body, 1))
	case wal.Alarm:
		r.Alarm = AlarmChange{AlarmAction(wire.FindInt(body, 1)), bolt.Alarm{Member: wire.FindInt(body, 2), Type: int(wire.FindInt(body, 3))}}
	case wal.AuthChange:
		r.Auth = decodeAuthChange(AuthAction(field), body)
	default:
		r.Detail = plainNames[field]
		switch field {
		case 1300:
			r.ClusterVersion = string(wire.Find(body, 1))
		case 1301:
			r.Started = wire.FindInt(body, 1)
		}
	}
	return true
}

// decodeV2 reads {1 ID, 2 method, 3 path, 4 value}, which etcd 3.7 no longer has a type for.
func (r *Request) decodeV2(payload []byte) {
	if inner := wire.Find(payload, 2); len(inner) > 0 && inner[0] == 0x08 {
		payload = inner
	}
	r.ID = wire.FindInt(payload, 1)
	method, path := string(wire.Find(payload, 2)), string(wire.Find(payload, 3))
	member, isMember := strings.CutPrefix(path, "/0/members/")
	switch {
	case method == "PUT" && path == "/0/version":
		r.ClusterVersion = string(wire.Find(payload, 4))
	case method == "PUT" && isMember:
		r.Started, _ = strconv.ParseUint(strings.TrimSuffix(member, "/attributes"), 16, 64)
	case method == "PUT" || method == "POST" || method == "DELETE" || method == "QGET" || method == "SYNC":
		r.Detail = "v2 " + method
	default:
		r.Kind = wal.Unknown
	}
}

func (r *Request) decodeConfChange(payload []byte) {
	var context struct {
		bolt.Member
		IsPromote bool `json:"isPromote"`
	}
	// A removal carries no context, and the ID is known without it.
	_ = json.Unmarshal(wire.Find(payload, 4), &context)
	context.ID = wire.FindInt(payload, 3)
	r.ID = wire.FindInt(payload, 1)
	r.Conf = ConfChange{Type: raftpb.ConfChangeType(wire.FindInt(payload, 2)), Member: context.Member, IsPromote: context.IsPromote}
}
