package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/fixtures/lab"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

var (
	etcdBinary = flag.String("etcd", "",
		"the etcd binary that stages and serves recoveries; default: the embedded one")
	restoreBinary = flag.String("etcdutl",
		"", "the etcdutl, or up to 3.4 etcdctl, that restores them; default: the library")
)

// serve restores a snapshot with etcd's own code and starts etcd on it.
func serve(t *testing.T, file string) *lab.Member {
	cluster, err := lab.New(lab.Config{Dir: t.TempDir(), Members: 1, Binary: *etcdBinary})
	check(t, err)
	m := cluster.Members[0]
	if *restoreBinary == "" {
		err = snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
			SnapshotPath: file, Name: m.Name, OutputDataDir: m.Dir,
			PeerURLs: []string{m.PeerURL}, InitialCluster: cluster.InitialCluster(),
		})
	} else {
		err = exec.Command(*restoreBinary, "snapshot", "restore", file, "--name", m.Name, "--data-dir", m.Dir,
			"--initial-cluster", cluster.InitialCluster(), "--initial-advertise-peer-urls", m.PeerURL).Run()
	}
	check(t, err)
	t.Cleanup(cluster.Stop)
	check(t, cluster.Start(t.Context()))
	return m
}

// contents is what a client sees of a server, after logging in.
func contents(t *testing.T, traffic *lab.Traffic, m *lab.Member) (text string, revision int64) {
	traffic.LogOut()
	check(t, traffic.Call(t.Context(), m, "root", func(ctx context.Context, conn *grpc.ClientConn) error {
		keys, err := pb.NewKVClient(conn).Range(ctx, &pb.RangeRequest{Key: []byte{0}, RangeEnd: []byte{0}})
		if err != nil {
			return err
		}
		leases, err := pb.NewLeaseClient(conn).LeaseLeases(ctx, &pb.LeaseLeasesRequest{})
		var lines []string
		for _, kv := range keys.Kvs {
			lines = append(lines, fmt.Sprintf("%q=%q %d %d %d %d",
				kv.Key, kv.Value, kv.CreateRevision, kv.ModRevision, kv.Version, kv.Lease))
		}
		for _, lease := range leases.GetLeases() {
			lines = append(lines, fmt.Sprint("lease ", lease.ID))
		}
		slices.Sort(lines)
		text, revision = fmt.Sprint(keys.Header.Revision, lines), keys.Header.Revision
		return err
	}))
	_, err := pb.NewAuthClient(m.Conn).Authenticate(t.Context(), &pb.AuthenticateRequest{
		Name: "alice", Password: lab.Password,
	})
	check(t, err)
	return text, revision
}

func TestRecoveredSnapshotsServeWhatTheClusterHeld(t *testing.T) {
	cluster, err := lab.New(lab.Config{Dir: t.TempDir(), Members: 1, Binary: *etcdBinary})
	check(t, err)
	defer cluster.Stop()
	ctx, m := t.Context(), cluster.Members[0]
	traffic := &lab.Traffic{Cluster: cluster, Random: rand.New(rand.NewPCG(8, 8))}
	check(t, cluster.Start(ctx))
	traffic.Send(ctx, 150)
	check(t, traffic.EnableAuth(ctx))
	traffic.Compact(ctx)
	traffic.Send(ctx, 50)
	m.Stop()
	backup := read(t, m.DB())
	check(t, m.Start(ctx))
	traffic.Send(ctx, 100)
	check(t, traffic.Call(ctx, m, "root", func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := pb.NewKVClient(conn).Put(ctx, &pb.PutRequest{Key: []byte("/last-good"), Value: []byte("x")})
		return err
	}))
	earlier, earlierRevision := contents(t, traffic, m)
	traffic.Send(ctx, 300)
	latest, _ := contents(t, traffic, m)
	m.Stop()

	db, log := read(t, m.DB()), fixtures.Used(t, m.WAL()+"/"+segment)
	holed := slices.Clone(db)
	live := liveBytes(t, db)
	clear(holed[live[len(live)/2]&^4095:][:4096])
	check(t, m.CutLog(0.2))
	dataDir := func(db []byte) string {
		f := files{"member/wal/" + segment: log}
		if db != nil {
			f["member/snap/db"] = db
		}
		return f.save(t)
	}
	for kind, c := range map[string]struct {
		arguments  []string
		from, want string
	}{
		"rolled forward": {[]string{dataDir(backup)}, "plus entries", latest},
		"damaged db":     {[]string{dataDir(holed)}, "an empty store", latest},
		"log alone":      {[]string{dataDir(nil)}, "an empty store", latest},
		"backup and a log": {
			[]string{files{"backup.db": backup}.save(t), m.WAL(), "--to-revision", fmt.Sprint(earlierRevision)},
			"the db of backup.db", earlier,
		},
	} {
		t.Run(kind, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "recovered.db")
			if *etcdBinary != "" {
				// Before 3.7 some of this traffic's outcomes depend on the patch, so the tool has to guess.
				c.arguments = append(c.arguments, "--allow-loss")
			}
			plan, code := decode[report.Recovery](t, "recover",
				append([]string{"recover", "--output", file}, c.arguments...)...)
			info, err := os.Stat(file)
			check(t, err)
			if code != 0 || info.Mode().Perm() != 0o600 || !strings.Contains(plan.Snapshot.MadeFrom, c.from) {
				t.Errorf("exit %d, mode %v, made from %s", code, info.Mode(), plan.Snapshot.MadeFrom)
			}
			if got, _ := contents(t, traffic, serve(t, file)); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestRecoverWritesWhatTheLogDictates(t *testing.T) {
	for name, c := range map[string]struct{ given, reference string }{
		"crash-skips-entry-single-3.5": {"m1", ""}, "majority-wrong": {".", "m2"},
		"db-leaf-zeroed": {"m2", "m1"}, "db-deleted": {"m1", "m2"},
		"db-meta-both-destroyed": {"m2", "m1"}, "auth-restart-compacted-3.4": {"m1", "m2"},
		"skipped-purged-wal": {"m1", "m2"}, "db-stale": {"m3", "m1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			folder, file := fixtures.Unpack(t, name), filepath.Join(t.TempDir(), "out.db")
			plan, _ := decode[report.Recovery](t, "recover", "recover",
				filepath.Join(folder, c.given), "--output", file)
			if c.reference == "" {
				restored := comparison(t, "m="+file+","+folder+"/m1/member/wal")
				if restored.Members[0].WALCheck.Result != report.Match || plan.Choices[1].LostWrites == 0 {
					t.Errorf("%s: %+v", restored.Summary, plan.Choices)
				}
				return
			}
			got, _ := decode[report.Inspection](t, "inspect", "inspect", file, filepath.Join(folder, c.reference))
			a, b := got.Members[0], got.Members[1]
			keysDiffer := *a.HashKV != *b.HashKV || *a.Revision != *b.Revision
			if keysDiffer || *a.LeaseCount != *b.LeaseCount || !slices.Equal(a.Auth.Users, b.Auth.Users) {
				t.Errorf("the snapshot is at revision %d with hash %d, the healthy member at %d with %d",
					*a.Revision, *a.HashKV, *b.Revision, *b.HashKV)
			}
		})
	}
}

func TestRecoverFillsHolesFromPeersOrSaysWhatIsLost(t *testing.T) {
	folder, out := fixtures.Unpack(t, "db-leaf-zeroed"), t.TempDir()
	damaged, peer := "a="+folder+"/m2/member/snap/db", "b="+folder+"/m1/member/snap/db"
	refused := invoke(t, "recover", damaged, "--output", out+"/1.db")
	if refused.code != exitCannotRun || !strings.Contains(refused.err, "504 to 543") {
		t.Errorf("an inexact snapshot was not refused: %+v", refused)
	}
	if left, _ := os.ReadDir(out); len(left) > 0 {
		t.Errorf("a refusal left %v", left)
	}
	lossy, _ := decode[report.Recovery](t, "recover", "recover", damaged, "--output", out+"/2.db", "--allow-loss")
	serve(t, out+"/2.db")
	if len(lossy.Snapshot.Losses) != 1 {
		t.Errorf("losses: %v", lossy.Snapshot.Losses)
	}
	decode[report.Recovery](t, "recover", "recover", damaged, peer, "--keep", "a", "--output", out+"/3.db")
	if result := invoke(t, "diff", "--heads", out+"/3.db", peer); result.code != exitOK {
		t.Error(result.out)
	}
}
