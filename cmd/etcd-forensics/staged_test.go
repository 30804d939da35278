package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	etcdwal "go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/fixtures/lab"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

func startCluster(t *testing.T, members int) (*lab.Cluster, *lab.Traffic) {
	cluster, err := lab.New(lab.Config{Dir: t.TempDir(), Members: members})
	check(t, err)
	t.Cleanup(cluster.Stop)
	check(t, cluster.Start(t.Context()))
	return cluster, &lab.Traffic{Cluster: cluster, Random: rand.New(rand.NewPCG(3, 3))}
}

func saveSnapshot(ctx context.Context, t *testing.T, m *lab.Member) string {
	stream, err := pb.NewMaintenanceClient(m.Conn).Snapshot(ctx, &pb.SnapshotRequest{})
	check(t, err)
	var content []byte
	for {
		part, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return write(t, t.TempDir()+"/backup.db", content)
		}
		check(t, err)
		content = append(content, part.Blob...)
	}
}

func restore(t *testing.T, cluster *lab.Cluster, m *lab.Member, backup, token string) {
	check(t, os.RemoveAll(m.Dir))
	check(t, snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
		SnapshotPath: backup, Name: m.Name, OutputDataDir: m.Dir, PeerURLs: []string{m.PeerURL},
		InitialCluster: cluster.InitialCluster(), InitialClusterToken: token,
	}))
}

func TestOneMemberRestoredIntoTheOldClusterAppliesEntriesTwice(t *testing.T) {
	cluster, traffic := startCluster(t, 3)
	ctx := t.Context()
	traffic.Send(ctx, 80)
	check(t, cluster.Sync(ctx))
	backup := saveSnapshot(ctx, t, cluster.Members[1])
	cluster.Stop()
	restore(t, cluster, cluster.Members[1], backup, "etcd-cluster")
	check(t, cluster.Start(ctx))
	traffic.Send(ctx, 40)
	check(t, cluster.Sync(ctx))
	cluster.Stop()
	got, base := comparison(t, cluster.Dir), comparison(t, backup).Members[0]
	codes := codesOf(got)
	hasCodes := slices.Contains(codes, "entry-applied-twice") && slices.Contains(codes, "base-mismatch")
	if fmt.Sprint(got.Suspects) != "[m2]" || !hasCodes || got.FirstDivergence.Revision != *base.Revision+1 {
		t.Errorf("got %v %v at %+v; the backup is at %d", got.Suspects, codes, got.FirstDivergence, *base.Revision)
	}
}

func TestABackupAndTheOldVolumeFitTheRestoredCluster(t *testing.T) {
	cluster, traffic := startCluster(t, 1)
	ctx, m := t.Context(), cluster.Members[0]
	traffic.Send(ctx, 120)
	backup := saveSnapshot(ctx, t, m)
	cluster.Stop()
	old := t.TempDir() + "/old"
	check(t, os.Rename(m.Dir, old))
	restore(t, cluster, m, backup, "another token")
	check(t, cluster.Start(ctx))
	traffic.Send(ctx, 200)
	cluster.Stop()
	for _, earlier := range []string{backup, old} {
		if got := comparison(t, earlier, m.Dir); got.Verdict != "consistent" ||
			!slices.Contains(codesOf(got), "cluster-mismatch") {
			t.Errorf("%s: %s %v", earlier, got.Verdict, codesOf(got))
		}
	}
	status, err := snapshot.NewV3(zap.NewNop()).Status(backup)
	inspected, _ := decode[report.Inspection](t, "inspect", "inspect", backup)
	check(t, err)
	if *inspected.Members[0].SnapshotHash != status.Hash {
		t.Errorf("snapshot status prints %d, we print %d", status.Hash, *inspected.Members[0].SnapshotHash)
	}
}

func TestCompactionAtADeleteAndPutOfOneKey(t *testing.T) {
	cluster, _ := startCluster(t, 1)
	ctx, key := t.Context(), []byte("k")
	kv := pb.NewKVClient(cluster.Members[0].Conn)
	put := &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: key}}}
	wipe := &pb.RequestOp{
		Request: &pb.RequestOp_RequestDeleteRange{
			RequestDeleteRange: &pb.DeleteRangeRequest{Key: key, RangeEnd: []byte{0}},
		},
	}
	for _, ops := range [][]*pb.RequestOp{{put}, {wipe, put}} {
		_, err := kv.Txn(ctx, &pb.TxnRequest{Success: ops})
		check(t, err)
	}
	_, err := kv.Compact(ctx, &pb.CompactionRequest{Revision: 3, Physical: true})
	check(t, err)
	cluster.Stop()
	if got := comparison(t, cluster.Dir); fmt.Sprint(codesOf(got)) != "[compaction-erased-put]" ||
		*got.Members[0].LiveKeys != 0 {
		t.Errorf("got %v with %d keys", codesOf(got), *got.Members[0].LiveKeys)
	}
}

func TestLeftoversAndAbsentSnapFiles(t *testing.T) {
	folder := fixtures.Unpack(t, "healthy-purged")
	snaps, _ := filepath.Glob(folder + "/m2/member/snap/*.snap")
	foreign, _ := filepath.Glob(fixtures.Unpack(t, "healthy-3.5") + "/m1/member/snap/*.snap")
	write(t, folder+"/m2/member/snap/00000000000000ff-00000000000fffff.snap", read(t, append(foreign, snaps...)[0]))
	// As etcd 3.5.37 left it when it was killed between creating the file and writing it.
	write(t, folder+"/m3/member/snap/00000000000000ff-00000000000fffff.snap", nil)
	write(t, folder+"/m2/member/wal/"+segment+".broken", []byte("an old crash"))
	if got := comparison(t, folder); got.Verdict != "consistent" {
		t.Errorf("with an orphaned snap file: %v", codesOf(got))
	}
	for _, path := range snaps {
		check(t, os.Remove(path))
	}
	check(t, os.Remove(folder+"/m2/member/snap/00000000000000ff-00000000000fffff.snap"))
	inspected, _ := decode[report.Inspection](t, "inspect", "inspect", folder+"/m2")
	needsSnap := *inspected.Members[0].ClusterVersion < "3.7"
	if got := comparison(t, folder); slices.Contains(codesOf(got), "snap-missing") != needsSnap {
		t.Errorf("without snap files: %v", codesOf(got))
	}
}

func TestWithoutDBOrSnapshotEtcdStartsFromItsLog(t *testing.T) {
	cluster, traffic := startCluster(t, 1)
	traffic.Send(t.Context(), 10)
	cluster.Stop()
	check(t, os.Remove(cluster.Members[0].DB()))
	got, _ := decode[report.Verification](t, "verify", "verify", cluster.Dir)
	check(t, cluster.Start(t.Context()))
	if got.Members[0].Startup.Outcome != "starts" {
		t.Errorf("etcd started, and we said %+v", got.Members[0].Startup)
	}
}

func TestAnUnknownRequestIsNeverAnAllClear(t *testing.T) {
	cluster, traffic := startCluster(t, 1)
	traffic.Send(t.Context(), 20)
	cluster.Stop()
	m := cluster.Members[0]
	log, err := etcdwal.Open(zap.NewNop(), m.WAL(), &walpb.Snapshot{Index: new(uint64(0)), Term: new(uint64(0))})
	check(t, err)
	_, state, entries, err := log.ReadAll()
	check(t, err)
	index := entries[len(entries)-1].GetIndex() + 1
	state.Commit = &index
	future := &raftpb.Entry{Index: &index, Term: state.Term, Data: []byte("\x9a\x01\x00")}
	check(t, errors.Join(log.Save(state, []*raftpb.Entry{future}), log.Close(), m.SetApplied(index, state.GetTerm())))
	got := comparison(t, m.Dir)
	if got.Verdict != "inconclusive" || got.Members[0].WALCheck.Result != report.Partial ||
		!slices.Contains(codesOf(got), "request-unknown") {
		t.Errorf("got %s, %s, %v", got.Verdict, got.Members[0].WALCheck.Result, codesOf(got))
	}
}

func TestALockWithTwoOwnersIsNamed(t *testing.T) {
	cluster, _ := startCluster(t, 1)
	ctx, m, sides := t.Context(), cluster.Members[0], t.TempDir()
	cluster.Stop()
	check(t, os.CopyFS(sides+"/start", os.DirFS(m.Dir)))
	for _, lease := range []int64{0xa, 0xb} {
		check(t, cluster.Start(ctx))
		_, grantErr := pb.NewLeaseClient(m.Conn).LeaseGrant(ctx, &pb.LeaseGrantRequest{ID: lease, TTL: 600})
		_, putErr := pb.NewKVClient(m.Conn).Put(ctx, &pb.PutRequest{
			Key: fmt.Appendf(nil, "/lock/%x", lease), Lease: lease,
		})
		cluster.Stop()
		check(t, errors.Join(grantErr, putErr, os.Rename(m.Dir, fmt.Sprintf("%s/%x",
			sides, lease)), os.CopyFS(m.Dir, os.DirFS(sides+"/start"))))
	}
	plan, _ := decode[report.Recovery](t, "recover", "recover", sides+"/a", sides+"/b")
	election, _ := decode[report.Election](t, "election", "timeline", "--election", "/lock/", sides+"/a", sides+"/b")
	if !plan.BothSidesWrote || fmt.Sprint(plan.Choices[0].Locks) != "[{/lock/ }]" || len(election.Disagreements) != 1 {
		t.Errorf("got %+v and %+v", plan.Choices, election)
	}
}

func TestKeysOnAnAbsentLeaseAreAWarningWithoutAPeer(t *testing.T) {
	got := comparison(t, fixtures.Unpack(t, "lease-bucket-mismatch")+"/m2/member/snap/db")
	if got.Verdict != "inconclusive" || fmt.Sprint(codesOf(got)) != "[lease-orphaned]" {
		t.Errorf("got %s %v", got.Verdict, codesOf(got))
	}
}
