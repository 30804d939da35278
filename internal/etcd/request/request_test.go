package request_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/authpb"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

type raw = pb.InternalRaftRequest

func encode(message proto.Message) []byte {
	payload, err := proto.Marshal(message)
	if err != nil {
		panic(err)
	}
	return payload
}

// field encodes a length-delimited field.
func field(number protowire.Number, body ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(body...))
}

func number(field protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), value)
}

func TestDecode(t *testing.T) {
	a, b := []byte("a"), []byte("b")
	v2 := func(method, path, value string) []byte {
		return slices.Concat(number(1, 7), field(2, []byte(method)), field(3, []byte(path)), field(4, []byte(value)))
	}
	for name, c := range map[string]struct {
		payload []byte
		want    request.Request
	}{
		"put": {
			encode(&raw{
				Header: &pb.RequestHeader{ID: 7, Username: "bob", AuthRevision: 3},
				Put:    &pb.PutRequest{Key: a, Value: b, Lease: -5, PrevKv: true, IgnoreLease: true},
			}),
			request.Request{Kind: wal.Put, ID: 7, User: "bob", AuthRevision: 3, Op: request.Op{
				Type: request.Put, Span: request.Span{Key: a}, Value: b, Lease: -5, PrevKV: true, IgnoreLease: true,
			}},
		},
		"delete": {
			encode(&raw{DeleteRange: &pb.DeleteRangeRequest{Key: a, RangeEnd: b}}),
			request.Request{Kind: wal.Delete, Op: request.Op{Type: request.Delete, Span: request.Span{Key: a, End: b}}},
		},
		"txn": {
			encode(&raw{Txn: &pb.TxnRequest{
				Compare: []*pb.Compare{
					{Key: a, Target: pb.Compare_MOD, TargetUnion: &pb.Compare_ModRevision{ModRevision: 4}},
					{Key: b, Target: pb.Compare_MOD, TargetUnion: &pb.Compare_Version{Version: 4}},
				},
				Failure: []*pb.RequestOp{
					{Request: &pb.RequestOp_RequestRange{RequestRange: &pb.RangeRequest{Key: a, Revision: -2}}},
				},
			}}),
			request.Request{Kind: wal.Txn, Op: request.Op{
				Type: request.Txn,
				Compares: []request.Compare{
					{Span: request.Span{Key: a}, Target: request.Mod, HasOperand: true, Number: 4},
					{Span: request.Span{Key: b}, Target: request.Mod},
				},
				Failure: []request.Op{{Type: request.Range, Span: request.Span{Key: a}, Revision: -2}},
			}},
		},
		"compaction": {
			encode(&raw{Compaction: &pb.CompactionRequest{Revision: 9}}),
			request.Request{Kind: wal.Compaction, Revision: 9},
		},
		"lease grant": {
			encode(&raw{LeaseGrant: &pb.LeaseGrantRequest{ID: 2, TTL: 60}}),
			request.Request{Kind: wal.LeaseGrant, Lease: 2, TTL: 60},
		},
		"alarm": {
			encode(&raw{Alarm: &pb.AlarmRequest{Action: 1, MemberID: 8, Alarm: pb.AlarmType_CORRUPT}}),
			request.Request{Kind: wal.Alarm, Alarm: request.AlarmChange{
				Action: request.RaiseAlarm, Alarm: bolt.Alarm{Member: 8, Type: 2},
			}},
		},
		"permission": {
			encode(&raw{AuthRoleGrantPermission: &pb.AuthRoleGrantPermissionRequest{
				Name: "r", Perm: &authpb.Permission{PermType: 1, Key: a, RangeEnd: b},
			}}),
			request.Request{Kind: wal.AuthChange, Auth: request.AuthChange{
				Action: request.GrantPermission, Role: "r", Permission: bolt.Permission{Type: 1, Key: a, RangeEnd: b},
			}},
		},
		"v2 version": {v2("PUT", "/0/version", "3.5.0"), request.Request{Kind: wal.V2, ID: 7, ClusterVersion: "3.5.0"}},
		"wrapped v2 start": {
			field(2, v2("PUT", "/0/members/ab/attributes", "{}")), request.Request{Kind: wal.V2, ID: 7, Started: 0xab},
		},
		"v2 sync": {v2("SYNC", "", ""), request.Request{Kind: wal.V2, ID: 7, Detail: "v2 SYNC"}},
		"forced removal": {
			slices.Concat(number(2, 1), number(3, 8)),
			request.Request{Kind: wal.ConfChange, Conf: request.ConfChange{
				Type: raftpb.ConfChangeRemoveNode, Member: bolt.Member{ID: 8},
			}},
		},
	} {
		if got := request.Decode(c.want.Kind, c.payload); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, c.want)
		}
	}
}

func TestPasswordsAreNotDecoded(t *testing.T) {
	for kind, message := range map[wal.Kind]*raw{
		wal.AuthChange: {AuthUserAdd: &pb.AuthUserAddRequest{Name: "bob", Password: "secret"}},
		wal.Read:       {Authenticate: &pb.InternalAuthenticateRequest{Password: "secret", SimpleToken: "secret"}},
	} {
		if text := fmt.Sprintf("%+v", request.Decode(kind, encode(message))); strings.Contains(text, "secret") {
			t.Error(text)
		}
	}
}

// nested encodes a put inside levels transactions. It builds the bytes backwards, in linear time.
func nested(levels int) []byte {
	const put, success, nestedTxn, txn = 2, 2, 4, 6
	reversed := field(success, field(put, field(1, []byte("a"))))
	slices.Reverse(reversed)
	wrap := func(number protowire.Number) {
		head := protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.BytesType), uint64(len(reversed)))
		slices.Reverse(head)
		reversed = append(reversed, head...)
	}
	for range levels - 1 {
		wrap(nestedTxn)
		wrap(success)
	}
	wrap(txn)
	slices.Reverse(reversed)
	return reversed
}

func TestARequestThatCannotBeCheckedSaysWhy(t *testing.T) {
	header := field(100, number(1, 7), field(2, []byte("bob")))
	for name, c := range map[string]struct {
		kind    wal.Kind
		payload []byte
		want    request.Unchecked
	}{
		"at the limit":       {wal.Txn, nested(request.DeepestTxn), request.Checked},
		"past the limit":     {wal.Txn, nested(request.DeepestTxn + 1), request.NestedTooDeep},
		"far past the limit": {wal.Txn, nested(300_000), request.NestedTooDeep},
		"new field of a put": {wal.Put, field(4, number(7, 1)), request.UnknownField},
		"new nested field":   {wal.Txn, field(6, field(2, field(2, number(7, 1)))), request.UnknownField},
		"new compare target": {wal.Txn, field(6, field(1, number(2, 5))), request.UnknownField},
		"truncated key":      {wal.Put, field(4, []byte{0x0a, 9}), request.UnknownField},
	} {
		got := request.Decode(c.kind, slices.Concat(c.payload, header))
		if got.Unchecked != c.want || (got.Kind == wal.Unknown) != (c.want != request.Checked) {
			t.Errorf("%s: kind %s, reason %d, want reason %d", name, got.Kind, got.Unchecked, c.want)
		}
		if got.ID != 7 || got.User != "bob" {
			t.Errorf("%s: request %d of %q, want 7 of bob", name, got.ID, got.User)
		}
	}
	if got := request.Decode(wal.Unknown, nil).Unchecked; got != request.UnknownField {
		t.Errorf("an unknown kind has reason %d", got)
	}
}

func TestLoadLeavesNothingOfTheLastRequest(t *testing.T) {
	r := request.Decode(wal.Txn, nested(3))
	r.Load(wal.Txn, field(6))
	if writes := r.Op.Writes(); len(writes) != 0 {
		t.Errorf("an empty transaction writes %+v", writes)
	}
}

func TestTheIDHoldsTheProposerAndItsStart(t *testing.T) {
	start := time.Date(2024, 5, 6, 7, 8, 9, 0, time.UTC)
	r := request.Request{ID: 0xbeef<<48 | uint64(start.UnixMilli())%(1<<40)<<8 | 3}
	if r.Proposer() != 0xbeef || !r.ProposerStart().Equal(start) {
		t.Errorf("proposer %x started at %s", r.Proposer(), r.ProposerStart())
	}
}

func TestSpans(t *testing.T) {
	span := func(key, end string) request.Span { return request.Span{Key: []byte(key), End: []byte(end)} }
	for _, c := range []struct {
		span request.Span
		want string
	}{
		{span("b", ""), "b"},
		{span("b", "c"), "b ba"},
		{span("ba", "\x00"), "ba c \xff"},
		{span("b", "b"), ""},
		{span("c", "a"), ""},
		{request.Prefix([]byte("b")), "b ba"},
		{request.Prefix([]byte("\xff")), "\xff"},
		{request.Prefix(nil), "a b ba c \xff"},
	} {
		held := slices.DeleteFunc([]string{"a", "b", "ba", "c", "\xff"}, func(key string) bool {
			return !c.span.Contains([]byte(key))
		})
		if got := strings.Join(held, " "); got != c.want || c.span.IsEmpty() != (c.want == "") {
			t.Errorf("%q holds %q, want %q; IsEmpty is %t", c.span, got, c.want, c.span.IsEmpty())
		}
	}
}
