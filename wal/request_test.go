package wal_test

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"os"
	"reflect"
	"slices"
	"testing"
	"testing/fstest"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	etcdwal "go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

func openFolder(t *testing.T, folder string) *wal.Log {
	t.Helper()
	log, err := wal.OpenFS(t.Context(), os.DirFS(folder), wal.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = log.Close() })
	return log
}

func TestOpenFSReadsOnlySegments(t *testing.T) {
	folder := fixtures.Unpack(t, "healthy-3.5") + "/m1/member/wal/"
	want := entriesOf(open(t, fixtures.Used(t, folder+name)))
	for _, litter := range []string{"0.tmp", "._" + name, name + ".broken"} {
		if err := os.WriteFile(folder+litter, []byte("litter"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	log := openFolder(t, folder)
	if len(log.Segments) != 1 || !slices.Equal(entriesOf(log), want) {
		t.Errorf("got %d segments and the damage %v", len(log.Segments), log.Damage)
	}
	if err := errors.Join(log.Close(), log.Close()); err != nil {
		t.Error(err)
	}
	if _, err := log.NewReader().Request(&want[0]); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("after Close, got %v", err)
	}
}

// streamsOnly is a file system whose segments lack ReadAt, like those in a zip archive.
type streamsOnly struct{ fstest.MapFS }

func (s streamsOnly) Open(name string) (fs.File, error) {
	file, err := s.MapFS.Open(name)
	return struct{ fs.File }{file}, err
}

func TestOpenFSRefusals(t *testing.T) {
	for want, folder := range map[error]fs.FS{
		fs.ErrNotExist:        fstest.MapFS{"0.tmp": {}},
		errors.ErrUnsupported: streamsOnly{fstest.MapFS{name: {}}},
	} {
		if _, err := wal.OpenFS(t.Context(), folder, wal.Options{}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

// viewOf builds a Request from etcd's own types, of which at most one is not nil.
func viewOf(read *pb.RangeRequest, put *pb.PutRequest, del *pb.DeleteRangeRequest, txn *pb.TxnRequest) wal.Request {
	switch {
	case read != nil:
		return wal.Request{Kind: wal.Read, Key: read.Key, RangeEnd: read.RangeEnd}
	case put != nil:
		return wal.Request{Kind: wal.Put, Key: put.Key, Lease: put.Lease}
	case del != nil:
		return wal.Request{Kind: wal.Delete, Key: del.Key, RangeEnd: del.RangeEnd}
	case txn == nil:
		return wal.Request{}
	}
	branch := func(ops []*pb.RequestOp) (views []wal.Request) {
		for _, op := range ops {
			view := viewOf(op.GetRequestRange(), op.GetRequestPut(), op.GetRequestDeleteRange(), op.GetRequestTxn())
			views = append(views, view)
		}
		return views
	}
	view := wal.Request{Kind: wal.Txn, Success: branch(txn.Success), Failure: branch(txn.Failure)}
	for _, c := range txn.Compare {
		view.Compares = append(view.Compares, wal.Request{Kind: wal.Read, Key: c.Key, RangeEnd: c.RangeEnd})
	}
	return view
}

func TestRequestAgreesWithEtcdsTypes(t *testing.T) {
	const withPasswords = "healthy-passwords-in-wal"
	password, passwords, seen := fixtures.Load(t, withPasswords).Canary, 0, map[wal.Kind]bool{}
	for _, incident := range []string{"healthy-3.2", "healthy-3.7", withPasswords} {
		log := openFolder(t, fixtures.Unpack(t, incident)+"/m1/member/wal")
		reader := log.NewReader()
		for entry := range log.Between(0, math.MaxUint64) {
			got, requestErr := reader.Request(&entry)
			payload, err := reader.Payload(&entry)
			if err := errors.Join(err, requestErr); err != nil {
				t.Fatal(err)
			}
			var stored pb.InternalRaftRequest
			if entry.Kind > wal.ConfChange && proto.Unmarshal(payload, &stored) != nil {
				t.Fatalf("%s: etcd cannot decode entry %d", incident, entry.Index)
			}
			want := viewOf(stored.Range, stored.Put, stored.DeleteRange, stored.Txn)
			want.Kind = entry.Kind
			want.Lease += stored.GetLeaseGrant().GetID() + stored.GetLeaseRevoke().GetID()
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%s, entry %d: got %+v, want %+v", incident, entry.Index, got, want)
			}
			seen[got.Kind] = true
			passwords += bytes.Count(payload, []byte(password))
		}
	}
	for _, kind := range []wal.Kind{wal.Put, wal.Delete, wal.Txn, wal.LeaseGrant, wal.LeaseRevoke, wal.AuthChange} {
		if !seen[kind] || passwords == 0 {
			t.Errorf("the logs lack a %v or a password", kind)
		}
	}
}

func TestMalformedRequestIsUnknown(t *testing.T) {
	nested := &pb.TxnRequest{}
	for range 1000 {
		nested = &pb.TxnRequest{Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestTxn{RequestTxn: nested}}}}
	}
	tooDeep, err := proto.Marshal(&pb.InternalRaftRequest{Txn: nested})
	if err != nil {
		t.Fatal(err)
	}
	const cutKey, numberAsKey, cutOp = "\x22\x03\x0a\x05k", "\x22\x02\x08\x01", "\x32\x04\x12\x02\x12\x05"
	var entries []*raftpb.Entry
	for i, payload := range []string{cutKey, numberAsKey, cutOp, string(tooDeep)} {
		entries = append(entries, &raftpb.Entry{Term: new(uint64(1)), Index: new(uint64(i + 1)), Data: []byte(payload)})
	}
	folder := t.TempDir() + "/wal"
	writer, err := etcdwal.Create(zap.NewNop(), folder, []byte("\x08\x01\x10\x01"))
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(writer.Save(&raftpb.HardState{}, entries), writer.Close()); err != nil {
		t.Fatal(err)
	}
	log := openFolder(t, folder)
	for _, entry := range entries {
		got, err := log.NewReader().Request(log.Find(entry.GetIndex()))
		if err != nil || !reflect.DeepEqual(got, wal.Request{Kind: wal.Unknown}) {
			t.Errorf("entry %d: got a %v: %v", entry.GetIndex(), got.Kind, err)
		}
	}
}
