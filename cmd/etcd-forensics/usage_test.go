package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/fixtures/lab"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/space"
)

func usageOf(t *testing.T, arguments ...string) *report.Space {
	t.Helper()
	doc, code := decode[report.Space](t, "usage", append([]string{"usage"}, arguments...)...)
	if code != exitOK {
		t.Fatalf("exit %d: %v", code, doc.Notes)
	}
	return doc
}

func TestUsageAddsUp(t *testing.T) {
	for _, name := range []string{"kubernetes-full", "kubernetes-healthy", "healthy-3.1", "healthy-nospace-3.4", "healthy-empty"} {
		folder := fixtures.Unpack(t, name)
		facts, _ := decode[report.Inspection](t, "inspect", "inspect", folder)
		for i, m := range usageOf(t, folder).Members {
			keys, live, drawn := 0, int64(0), int64(0)
			for _, g := range m.Groups {
				keys, live = keys+g.LiveKeys, live+g.LiveBytes
			}
			for _, point := range m.Growth[max(len(m.Growth)-1, 0):] {
				for _, bytes := range point.Bytes {
					drawn += bytes
				}
			}
			if m.LiveBytes+m.HistoryBytes+m.FreeBytes != m.FileBytes || keys != *facts.Members[i].LiveKeys || drawn != live {
				t.Errorf("%s: %d keys, %d live bytes, %d drawn: %+v", name, keys, live, drawn, m)
			}
		}
	}
}

// valueSizes are those at which bbolt packs rows in other ways.
var valueSizes = map[string]func(*rand.Rand) int{
	"tiny":             func(*rand.Rand) int { return 8 },
	"small":            func(r *rand.Rand) int { return 100 + r.IntN(400) },
	"over half a page": func(*rand.Rand) int { return 2100 },
	"large":            func(r *rand.Rand) int { return 20_000 + r.IntN(100_000) },
	"mixed":            func(r *rand.Rand) int { return int(math.Exp(r.Float64() * 11)) },
}

// putUntil writes some bytes to keys under a prefix, of which about a third are rewrites.
func putUntil(ctx context.Context, m *lab.Member, prefix string, bytes int, size func(*rand.Rand) int) error {
	random := rand.New(rand.NewPCG(1, 1))
	for round := 0; bytes > 0; round++ {
		txn := &pb.TxnRequest{}
		for inTxn := 0; len(txn.Success) < 100 && inTxn < 200_000; {
			put := &pb.PutRequest{Key: fmt.Appendf(nil, "%s%d-%d", prefix, round*2/3, len(txn.Success)), Value: make([]byte, size(random))}
			txn.Success = append(txn.Success, &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: put}})
			inTxn, bytes = inTxn+len(put.Value), bytes-len(put.Value)-64
		}
		if _, err := pb.NewKVClient(m.Conn).Txn(ctx, txn); err != nil {
			return err
		}
	}
	return nil
}

func dbSize(t *testing.T, m *lab.Member) int64 {
	status, err := pb.NewMaintenanceClient(m.Conn).Status(t.Context(), &pb.StatusRequest{})
	check(t, err)
	return status.DbSize
}

func expectSize(t *testing.T, what string, predicted, real int64) {
	t.Helper()
	off := float64(predicted)/float64(real) - 1
	if t.Logf("%s: predicted %d, real %d: %+.1f%%", what, predicted, real, 100*off); math.Abs(off) > 0.1 {
		t.Error("that is more than a tenth off")
	}
}

// Without -plan-releases, it runs on the embedded etcd with less data.
func TestPlansPredictTheSize(t *testing.T) {
	for _, version := range strings.Split(*planReleases, ",") {
		for name, size := range valueSizes {
			t.Run(version+"/"+name, func(t *testing.T) {
				t.Parallel()
				s, bytes := newSite(t, version, 1), 40<<20
				if version == "" {
					s.Binary, bytes = "", 2<<20
				}
				ctx, m := t.Context(), s.Members[0]
				check(t, s.Start(ctx))
				check(t, putUntil(ctx, m, "/big/", bytes, size))
				check(t, putUntil(ctx, m, "/small/", bytes/8, size))
				s.Stop()
				remedies := usageOf(t, m.Dir).Members[0].Remedies
				if len(remedies) != 3 {
					t.Fatalf("the remedies are %+v", remedies)
				}
				check(t, s.Start(ctx))
				defer s.Stop()
				kv := pb.NewKVClient(m.Conn)
				for _, remedy := range remedies {
					gone := &pb.DeleteRangeRequest{Key: []byte("/none")}
					if remedy.Action == space.Delete {
						gone = &pb.DeleteRangeRequest{Key: []byte("/big/"), RangeEnd: []byte("/big0")}
					}
					reply, err := kv.DeleteRange(ctx, gone)
					if check(t, err); remedy.Action == space.Delete {
						// A compaction keeps the deletions of its own revision.
						later, err := kv.Put(ctx, &pb.PutRequest{Key: []byte("/later")})
						check(t, err)
						reply.Header = later.Header
					}
					if remedy.Action != space.Defragment {
						_, err = kv.Compact(ctx, &pb.CompactionRequest{Revision: reply.Header.Revision, Physical: true})
						check(t, err)
					}
					_, err = pb.NewMaintenanceClient(m.Conn).Defragment(ctx, &pb.DefragmentRequest{})
					check(t, err)
					expectSize(t, remedy.Text, remedy.SizeAfter, dbSize(t, m))
				}
			})
		}
	}
}

func TestPlansFreeAFullDB(t *testing.T) {
	const quota = 16 << 20
	for _, version := range releasesFor(t, *planReleases) {
		for action, prefix := range map[space.Action]string{space.Compact: "/same/", space.Delete: "-it's $(a) b/"} {
			t.Run(version+"/"+string(action), func(t *testing.T) {
				t.Parallel()
				s := newSite(t, version, 3)
				s.Flags = append(s.Flags, fmt.Sprint("--quota-backend-bytes=", quota))
				check(t, s.start(s.Members...))
				ctx, m := t.Context(), s.Members[0]
				check(t, putUntil(ctx, m, "/kept/", 1<<20, valueSizes["small"]))
				for i := 0; i < 1000; i++ {
					put := &pb.PutRequest{Key: fmt.Append(nil, prefix, i), Value: make([]byte, 100_000)}
					if action == space.Compact {
						put.Key = fmt.Append(nil, prefix, i%3)
					}
					if _, err := pb.NewKVClient(m.Conn).Put(ctx, put); err != nil && strings.Contains(err.Error(), "space exceeded") {
						break
					}
				}
				kept := s.must(m, "get --prefix /kept/ --keys-only")
				s.Stop()
				arguments := []string{m.Dir, "--logs", m.Dir + ".log"}
				doc, page := usageOf(t, arguments...).Members[0], invoke(t, append([]string{"usage"}, arguments...)...).out
				advised := doc.Remedies[slices.IndexFunc(doc.Remedies, func(r report.Remedy) bool { return r.Action == action })]
				if !advised.IsAdvised || *doc.QuotaBytes != quota || !doc.NoSpaceAlarm {
					t.Fatal(page)
				}
				check(t, s.start(s.Members...))
				script := "set -e; export ETCDCTL_ENDPOINTS=" + m.ClientURL
				for _, step := range stepsIn(page) {
					script += "\n" + strings.Join(step.lines, "\n")
				}
				_, err := s.run(script)
				check(t, err)
				expectSize(t, advised.Text, advised.SizeAfter, dbSize(t, m))
				if s.must(m, "put /again x"); s.must(m, "alarm list") != "" || s.must(m, "get --prefix /kept/ --keys-only") != kept {
					t.Error("an alarm stands, or other keys are gone")
				}
			})
		}
	}
}

func TestOnlyTheWritersOwnObjectsAreDeleted(t *testing.T) {
	installed(t, "jq")
	folder := fixtures.Unpack(t, "kubernetes-full")
	write(t, folder+"/objects.json", []byte(`{"items": [
		{"metadata": {"name": "own", "managedFields": [{"manager": "image-scanner"}, {"manager": "x", "subresource": "status"}]}},
		{"metadata": {"name": "shared", "managedFields": [{"manager": "image-scanner"}, {"manager": "argocd"}]}},
		{"metadata": {"name": "other", "managedFields": [{"manager": "nightly-audit"}]}},
		{"metadata": {"name": "nobodys"}}]}`))
	check(t, os.Chmod(write(t, folder+"/bin/kubectl", []byte(`#!/bin/sh
		case $* in *json*) cat objects.json ;; delete*) echo "$*" ;; esac`)), 0o755))
	script := "set -e; PATH=$PWD/bin:$PATH; etcdctl() { :; }"
	for _, step := range stepsIn(invoke(t, "usage", folder+"/m1").out) {
		script += "\n" + strings.Join(step.lines, "\n")
	}
	if got, err := shell(folder, script); got != "delete --wait=false --namespace reviews scanreports.scan.example.com own\n" {
		t.Errorf("%v: %s", err, got)
	}
}
