package request

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Fields of etcd's InternalRaftRequest.
const (
	headerField           = 100
	clusterVersionField   = 1300
	memberAttributesField = 1301
)

// Decode reads the payload of an entry of the given kind. It never fails: what it cannot read is a
// request of kind wal.Unknown, and Unchecked says why.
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
	case wal.Empty:
	case wal.Unknown:
		r.Unchecked = UnknownField
	case wal.V2:
		r.decodeV2(payload)
	case wal.ConfChange:
		r.decodeConfChange(payload)
	default:
		if !r.decodeV3(payload) {
			r.giveUp(payload)
		}
	}
}

// giveUp discards a partly decoded v3 request, and keeps only who sent it.
func (r *Request) giveUp(payload []byte) {
	*r = Request{Kind: wal.Unknown, Unchecked: r.Op.whyUndecoded(), ID: r.ID}
	r.decodeHeader(wire.Find(payload, headerField))
}

// decodeV3 reads an InternalRaftRequest: a header and one operation.
func (r *Request) decodeV3(payload []byte) bool {
	s := wire.Scan(payload)
	for s.Next() {
		switch s.Field {
		case 1:
			r.ID = max(r.ID, s.Number())
		case headerField:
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

// plainNames names, by field, the operations whose content is of no interest.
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
		r.Alarm.Action = AlarmAction(wire.FindInt(body, 1))
		r.Alarm.Member, r.Alarm.Type = wire.FindInt(body, 2), int(wire.FindInt(body, 3))
	case wal.AuthChange:
		r.Auth = decodeAuthChange(AuthAction(field), body)
	default:
		r.Detail = plainNames[field]
		switch field {
		case clusterVersionField:
			r.ClusterVersion = string(wire.Find(body, 1))
		case memberAttributesField:
			r.Started = wire.FindInt(body, 1)
		}
	}
	return true
}

var v2Methods = []string{"PUT", "POST", "DELETE", "QGET", "SYNC"}

// decodeV2 reads {1 ID, 2 method, 3 path, 4 value}, which etcd 3.7 no longer has a type for.
func (r *Request) decodeV2(payload []byte) {
	// Field 2 is either the method, or a whole v2 request that starts with the tag of its ID.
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
	case slices.Contains(v2Methods, method):
		r.Detail = "v2 " + method
	default:
		r.Kind, r.Unchecked = wal.Unknown, UnknownField
	}
}

// decodeConfChange reads {1 ID, 2 type, 3 member ID, 4 the member as JSON}.
func (r *Request) decodeConfChange(payload []byte) {
	var context struct {
		bolt.Member
		IsPromote bool `json:"isPromote"`
	}
	// A removal carries no context, and the ID is known without it.
	_ = json.Unmarshal(wire.Find(payload, 4), &context)
	context.ID = wire.FindInt(payload, 3)
	r.ID = wire.FindInt(payload, 1)
	r.Conf.Type = raftpb.ConfChangeType(wire.FindInt(payload, 2))
	r.Conf.Member, r.Conf.IsPromote = context.Member, context.IsPromote
}
