package model_test

import (
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/fixtures/lab"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

const self = 0x1234

func predict(kind wal.Kind, payload []byte, version string) *model.Effect {
	table := keyspace.NewKeyTable()
	control := model.ControlStateOf(&bolt.State{ClusterVersion: version, Auth: bolt.Auth{
		Enabled: true, Users: map[string][]string{"bob": {"r"}},
		Roles: map[string][]bolt.Permission{"r": {{Type: 2, Key: []byte("a")}}},
	}})
	step := &raftlog.Step{Request: request.Decode(kind, payload), Entry: wal.Entry{Index: 1}}
	view := keyspace.NewView(keyspace.AtRevision{History: keyspace.Empty(table), Revision: 1})
	return model.NewModel(table, self).Predict(step, view, control)
}

func encode(t testing.TB, proposer uint64, txn *pb.TxnRequest) []byte {
	header := &pb.RequestHeader{ID: proposer << 48, Username: "bob", AuthRevision: 1}
	payload, err := proto.Marshal(&pb.InternalRaftRequest{Header: header, Txn: txn})
	if err != nil {
		t.Fatal(err)
	}
	return payload
}

// Seen on etcd 3.5.37: the proposer denied the transaction, and its peers applied the put.
func TestAForbiddenReadIsCheckedByTheProposerAlone(t *testing.T) {
	txn := lab.GuardedPut([]byte("a"), nil, 0)
	txn.Failure[0].GetRequestRange().Key = []byte("forbidden")
	for _, c := range []struct {
		version        string
		proposer       uint64
		refused, maybe bool
	}{{"3.5.0", self, true, true}, {"3.5.0", 7, false, true}, {"3.7.0", 7, true, false}} {
		effect := predict(wal.Txn, encode(t, c.proposer, txn), c.version)
		if effect.RefusedWith(0) != c.refused || (effect.Variants == model.TxnRange) != c.maybe {
			t.Errorf("%+v: got %+v", c, effect)
		}
	}
}

// FuzzPayload feeds the decoders of entries and of Kubernetes values, and the model behind them.
func FuzzPayload(f *testing.F) {
	f.Add(uint8(wal.Txn), encode(f, self, lab.GuardedPut([]byte("a"), []byte("b"), 0)))
	f.Add(uint8(wal.V2), []byte("\x08\x01\x12\x03PUT\x1a\x0a/0/version"))
	f.Add(uint8(0), []byte("k8s\x00\x0a\x09\x0a\x02v1\x12\x03Pod\x12\x05\x0a\x03\x0a\x01a"))
	f.Add(uint8(0), []byte(`{"kind":"Secret","apiVersion":"v1","data":{"a":[1]}}`))
	f.Fuzz(func(t *testing.T, kind uint8, payload []byte) {
		for sub, write := range predict(wal.Kind(kind)%(wal.Cluster+1), payload, "3.5.0").Writes {
			if write.Revision != 2 || int(write.Sub) != sub {
				t.Errorf("write %d is %+v", sub, write)
			}
		}
		if object := kube.Decode([]byte("/registry/a"), payload); object != nil && object.Tree != nil {
			if len(kube.Changes(object.Tree, object.Tree)) > 0 {
				t.Error("an object differs from itself")
			}
		}
	})
}
