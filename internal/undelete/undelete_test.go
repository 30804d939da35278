package undelete_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcd-forensics/etcd-forensics/fixtures/lab"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
	"github.com/etcd-forensics/etcd-forensics/internal/undelete"
)

var seeds = flag.Int("seeds", 3, "how many random histories to write")

// fate is the naive twin: what became of a key, as the client saw it.
type fate struct {
	value                      string
	modified, lease, deletedAt int64
}

type history struct {
	*testing.T
	ctx    context.Context
	random *rand.Rand
	kv     pb.KVClient
	leases pb.LeaseClient
	keys   map[string]*fate
	head   int64
}

func (h *history) drop(revision int64, matches func(key string, f *fate) bool) {
	for key, f := range h.keys {
		if f.deletedAt == 0 && matches(key, f) {
			f.deletedAt = revision
		}
	}
}

func (h *history) step(isGuarded bool) {
	// The names drift, so that most deleted keys stay deleted.
	key, value := fmt.Sprintf("/app/%02d/%d", int(h.head)/40+h.random.IntN(3), h.random.IntN(6)), fmt.Sprint("value ", h.random.Int())
	old, guard := h.keys[key], int64(0)
	if old != nil && old.deletedAt == 0 {
		guard = old.modified
	}
	if h.random.IntN(8) == 0 {
		guard = max(guard-1, 0) // a stale client
	}
	put := &pb.PutRequest{Key: []byte(key), Value: []byte(value)}
	op, span := &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: put}}, &pb.DeleteRangeRequest{Key: []byte(key)}
	switch roll := h.random.IntN(40); {
	case roll == 0 && old != nil && old.lease != 0:
		if response, err := h.leases.LeaseRevoke(h.ctx, &pb.LeaseRevokeRequest{ID: old.lease}); err == nil {
			h.drop(response.Header.Revision, func(_ string, f *fate) bool { return f.lease == old.lease })
		}
		return
	case roll < 5:
		granted, err := h.leases.LeaseGrant(h.ctx, &pb.LeaseGrantRequest{TTL: 3600})
		incidenttest.Must(h.T, err)
		put.Lease = granted.ID
	case roll < 7 && !isGuarded:
		span.Key, span.RangeEnd = span.Key[:len(key)-1], []byte(key[:len(key)-2]+"0")
		fallthrough
	case roll < 16:
		op, put = &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: span}}, nil
	}
	txn := &pb.TxnRequest{Success: []*pb.RequestOp{op}}
	if isGuarded {
		txn.Compare = []*pb.Compare{{Key: []byte(key), Target: pb.Compare_MOD, TargetUnion: &pb.Compare_ModRevision{ModRevision: guard}}}
	}
	response, err := h.kv.Txn(h.ctx, txn)
	incidenttest.Must(h.T, err)
	switch h.head = response.Header.Revision; {
	case !response.Succeeded:
	case put != nil:
		h.keys[key] = &fate{value: value, modified: h.head, lease: put.Lease}
	default:
		h.drop(h.head, func(other string, _ *fate) bool { return strings.HasPrefix(other, string(span.Key)) })
	}
}

func TestAgainstWhatTheClientSaw(t *testing.T) {
	defer lab.ShrinkEmbeddedSegments()()
	for seed := range uint64(*seeds) {
		folder := t.TempDir()
		cluster, err := lab.New(lab.Config{Dir: folder, Members: 1, SnapshotCount: 20, ByHand: true})
		incidenttest.Must(t, err)
		incidenttest.Must(t, cluster.Start(t.Context()))
		m := cluster.Members[0]
		h := &history{t, t.Context(), rand.New(rand.NewPCG(seed, 0)), pb.NewKVClient(m.Conn), pb.NewLeaseClient(m.Conn), map[string]*fate{}, 0}
		backupAt := 100 + h.random.IntN(400)
		for i := range 700 {
			if h.step(seed%2 == 0); i == backupAt {
				incidenttest.Must(t, lab.SaveBackup(t.Context(), m.Conn, folder+"/backup.db"))
			} else if i%160 == 159 {
				_, err := h.kv.Compact(t.Context(), &pb.CompactionRequest{Revision: h.head - 10, Physical: true})
				incidenttest.Must(t, err)
			}
		}
		cluster.Stop()
		if found := h.check(seed, m.Dir); found.last != found.truth || found.listed != found.truth {
			t.Errorf("seed %d: with the whole log, %+v", seed, found)
		}
		h.check(seed, m.WAL())
		incidenttest.Must(t, m.Purge(uint64(250+h.random.IntN(200))))
		alone, pooled := h.check(seed, m.Dir), h.check(seed, m.Dir, folder+"/backup.db")
		if alone.last == 0 || pooled.listed < alone.listed || pooled.right < alone.right || pooled.last < alone.last {
			t.Errorf("seed %d: alone %+v, and with a backup %+v", seed, alone, pooled)
		}
		t.Log(seed, alone, pooled, h.check(seed, m.WAL()), h.check(seed, m.WAL(), folder+"/backup.db"), h.check(seed, m.Dir+"/member/snap/db"))
	}
}

type tally struct{ truth, listed, right, last int }

// check fails on any statement that is wrong, and counts the others.
func (h *history) check(seed uint64, paths ...string) (count tally) {
	h.Helper()
	in, err := incident.Analyze(h.ctx, incidenttest.Open(h.T, paths...), incident.Options{Policy: &redact.Policy{}})
	incidenttest.Must(h.T, err)
	result, err := undelete.Find(h.ctx, in, undelete.Query{})
	incidenttest.Must(h.T, err)
	listed := map[string]bool{}
	for _, d := range result.Deletions {
		truth, value := h.keys[string(d.Key)], []byte(nil)
		if d.Value != nil {
			value, err = in.Table.Value(&d.Value.Record)
			incidenttest.Must(h.T, err)
		}
		isDeleted := truth != nil && truth.deletedAt != 0
		isRight, isLast := isDeleted && string(value) == truth.value, d.Value != nil && d.Value.IsLast
		isMisdated := d.Revision > result.SeenFrom && isDeleted && (d.Revision < truth.deletedAt || d.Revision > truth.deletedAt && !d.MayBeEarlier)
		if d.IsProved && (!isDeleted || isMisdated) || isLast && !isRight {
			h.Errorf("seed %d, %v: %s is %+v, and we found revision %d and %q: %+v", seed, paths, d.Key, truth, d.Revision, value, d.Value)
		}
		listed[string(d.Key)], count.listed = true, count.listed+1
		if isRight {
			count.right++
		}
		if isLast {
			count.last++
		}
	}
	for key, f := range h.keys {
		if f.deletedAt != 0 {
			count.truth++
		}
		if result.SeenFrom != 0 && f.deletedAt > result.SeenFrom && !listed[key] && len(result.Sweeps) == 0 && f.lease == 0 {
			h.Errorf("seed %d, %v: %s is not listed: %+v", seed, paths, key, f)
		}
	}
	return count
}
