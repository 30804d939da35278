package diagnose_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	etcdwal "go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

func withCode(result diagnose.Result, code diagnose.Code) []diagnose.Finding {
	return slices.DeleteFunc(slices.Clone(result.Findings), func(f diagnose.Finding) bool { return f.Code != code })
}

// relabel makes members claim a cluster version, in their dbs and all through their logs.
func relabel(in *incident.Incident, version string) {
	for _, m := range in.Members {
		m.DB.State.ClusterVersion = version
		for i := range m.Events {
			m.Events[i].Version = version
		}
	}
}

func TestABugIsCitedOnlyForReleasesThatCanHaveIt(t *testing.T) {
	for _, c := range []struct {
		fixture, issue string
		with, without  []string
	}{
		{"crash-skips-entry-3.5", "13766", []string{"3.5.0"}, []string{"3.4.0", "3.6.0", ""}},
		{"applied-twice-3.5", "14685", []string{"3.5.0"}, []string{"3.4.0", "3.6.0"}},
		{"auth-restart-3.4", "11651", []string{"3.3.0", "3.4.0"}, []string{"3.5.0"}},
		{"lease-revoke-auth", "11689", []string{"3.2.0", "3.3.0"}, []string{"3.4.0"}},
		{"revision-regressed", "17780", []string{"3.4.0", "3.5.0"}, []string{"3.6.0"}},
		{"txn-compacted-range-3.6", "18667", []string{"3.5.0", "3.6.0"}, []string{"3.7.0"}},
		{"learner-promotion-lost", "19557", []string{"3.5.0"}, []string{"3.4.0", "3.6.0"}},
		{"forced-cluster-cut-3.4", "20339", []string{"3.4.0", "3.6.0"}, []string{"3.7.0"}},
	} {
		in := incidenttest.Fixture(t, c.fixture)
		cites := func(f diagnose.Finding) bool {
			return f.KnownBug != nil && f.KnownBug.Issue == "etcd-io/etcd#"+c.issue
		}
		for _, version := range slices.Concat(c.with, c.without) {
			relabel(in, version)
			got := slices.ContainsFunc(diagnose.Diagnose(in, &redact.Policy{}).Findings, cites)
			if got != slices.Contains(c.with, version) {
				t.Errorf("%s under %q: cited is %v", c.fixture, version, got)
			}
		}
	}
}

func TestTooLittleEvidenceIsInconclusive(t *testing.T) {
	healthy, backups := fixtures.Unpack(t, "healthy-3.5"), fixtures.Unpack(t, "traps/kubernetes-backups")+"/backups/"
	for reason, arguments := range map[string][]string{
		"a has no log to check its db against": {"a=" + healthy + "/m1/member/snap/db"},
		"a has no db to check":                 {"a=" + healthy + "/m1/member/wal"},
		"there is no db to check":              {"a=" + healthy + "/m1/member/wal", "b=" + healthy + "/m2/member/wal"},
		"b cannot be compared with a":          {"a=" + backups + "etcd-170635.db", "b=" + backups + "etcd-170728.db"},
	} {
		got := diagnose.Diagnose(incidenttest.Analyze(t, arguments...), &redact.Policy{})
		if got.Verdict != diagnose.Inconclusive || len(got.Suspects) > 0 || !strings.Contains(got.Summary, reason) {
			t.Errorf("got %s: %s; want it inconclusive because %s", got.Verdict, got.Summary, reason)
		}
	}
}

// writeNested writes a member whose entry 2 puts a key from inside levels of transactions, between two plain puts.
func writeNested(t *testing.T, levels int) string {
	encode := func(message proto.Message) []byte {
		encoded, err := proto.Marshal(message)
		incidenttest.Must(t, err)
		return encoded
	}
	folder := t.TempDir()
	incidenttest.Must(t, os.MkdirAll(folder+"/member/snap", 0o755))
	db, dbErr := bbolt.Open(folder+"/member/snap/db", 0o600, &bbolt.Options{NoSync: true})
	metadata := &pb.Metadata{NodeID: new(uint64(1)), ClusterID: new(uint64(1))}
	log, logErr := etcdwal.Create(zap.NewNop(), folder+"/member/wal", encode(metadata))
	incidenttest.Must(t, errors.Join(dbErr, logErr))
	store := func(name string, key, value []byte) error {
		return db.Update(func(tx *bbolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists([]byte(name))
			incidenttest.Must(t, err)
			return bucket.Put(key, value)
		})
	}
	for index := uint64(1); index <= 3; index++ {
		put, revision := &pb.PutRequest{Key: fmt.Append(nil, "k", index), Value: []byte("v")}, int64(index+1)
		logged := &pb.InternalRaftRequest{Header: &pb.RequestHeader{ID: index}, Put: put}
		op := &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: put}}
		for level := 0; index == 2 && level < levels; level++ {
			logged.Put, logged.Txn = nil, &pb.TxnRequest{Success: []*pb.RequestOp{op}}
			op = &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: logged.Txn}}
		}
		entry := &raftpb.Entry{Index: new(index), Term: new(uint64(2)), Data: encode(logged)}
		record := &mvccpb.KeyValue{
			Key: put.Key, Value: put.Value, CreateRevision: revision, ModRevision: revision, Version: 1,
		}
		place := append(binary.BigEndian.AppendUint64(nil, uint64(revision)), "_\x00\x00\x00\x00\x00\x00\x00\x00"...)
		incidenttest.Must(t, errors.Join(
			log.Save(&raftpb.HardState{Term: entry.Term, Commit: entry.Index}, []*raftpb.Entry{entry}),
			store("key", place, encode(record)),
			store("meta", []byte("consistent_index"), binary.BigEndian.AppendUint64(nil, index)),
		))
	}
	incidenttest.Must(t, errors.Join(db.Close(), log.Close()))
	return folder
}

func TestATransactionThatIsNestedTooDeepIsUnchecked(t *testing.T) {
	atLimit := diagnose.Diagnose(incidenttest.Analyze(t, writeNested(t, request.DeepestTxn)), &redact.Policy{})
	if atLimit.Verdict != diagnose.Consistent || len(atLimit.Findings) > 0 {
		t.Errorf("at the limit, got %+v", atLimit)
	}
	got := diagnose.Diagnose(incidenttest.Analyze(t, writeNested(t, request.DeepestTxn+1)), &redact.Policy{})
	unchecked := withCode(got, diagnose.RequestUnknown)
	if got.Verdict != diagnose.Inconclusive || len(got.Findings) != 1 || len(unchecked) != 1 {
		t.Fatalf("past the limit, got %+v", got)
	}
	if !strings.Contains(unchecked[0].Message, "entry 2 is a transaction that is nested too deep") {
		t.Errorf("the finding says: %s", unchecked[0].Message)
	}
}
