package startup_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcd-forensics/etcd-forensics/fixtures/lab"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
)

var (
	binaries = flag.String("etcd", "", "etcd binaries named etcd-X.Y.Z, oldest first and separated by commas")
	starts   = flag.Int("starts", 100, "starts on the files of each binary")
	seed     = flag.Uint64("seed", 1, "of the traffic and the damage")
	keep     = flag.String("keep", "", "folder in which to keep the bases, what etcd did, and the files of wrong answers")
)

// shape is a kind of cluster to damage.
type shape struct {
	name             string
	members          int
	isAged, isKilled bool
	// v2 is the method of the last v2 request.
	v2        string
	isRemoved bool
}

var shapes = []shape{
	{name: "young", members: 1},
	{name: "aged", members: 1, isAged: true},
	{name: "killed", members: 1, isAged: true, isKilled: true},
	{name: "three", members: 3, isAged: true},
}

// These are started undamaged, by their own release and by the next.
var specialShapes = []shape{
	{name: "v2-keys", members: 1, isAged: true, v2: http.MethodPut},
	{name: "v2-entries", members: 1, v2: http.MethodDelete},
	{name: "removed", members: 3, isRemoved: true},
}

type program struct {
	path    string
	version release.Version
}

// base is a stopped cluster, whose last member is the one to damage.
type base struct {
	shape
	writer  program
	cluster *lab.Cluster
	dir     string
}

// TestRealStarts starts real etcd on damaged copies, and holds what it does against the prediction.
func TestRealStarts(t *testing.T) {
	if *binaries == "" {
		t.Skip("needs -etcd; run make starts")
	}
	var all []program
	for path := range strings.SplitSeq(*binaries, ",") {
		version, ok := release.ParseVersion(strings.TrimPrefix(filepath.Base(path), "etcd-"))
		if !ok {
			t.Fatalf("%s is not named etcd-X.Y.Z", path)
		}
		all = append(all, program{path, version})
	}
	var count tally
	t.Cleanup(func() { count.report(t) })
	for _, writer := range all {
		t.Run(writer.version.String(), func(t *testing.T) {
			t.Parallel()
			runStarts(t, writer, all, &count)
		})
	}
}

func runStarts(t *testing.T, writer program, all []program, count *tally) {
	var neighbours []program
	for _, other := range all {
		if step := other.version.Line - writer.version.Line; step == 1 || step == -1 {
			neighbours = append(neighbours, other)
		}
	}
	for _, s := range specialShapes {
		if s.v2 == "" || writer.version.Has(release.ServesV2) {
			b := stage(t, s, writer)
			b.try(t, writer, "none", 0, count)
			if n := len(neighbours); n > 0 && s.members == 1 {
				b.try(t, neighbours[n-1], "none", 0, count)
			}
		}
	}
	var bases []*base
	for _, s := range shapes {
		bases = append(bases, stage(t, s, writer))
	}
	random := rand.New(rand.NewPCG(*seed, uint64(writer.version.Line)<<8+uint64(writer.version.Patch)))
	for i := range *starts {
		b, starter, names := bases[random.IntN(len(bases))], writer, harms[i%len(harms)].name
		switch isLone := b.members == 1; random.IntN(10) {
		case 0, 1:
			if isLone && len(neighbours) > 0 {
				starter = neighbours[random.IntN(len(neighbours))]
				names = []string{"none", names}[random.IntN(2)]
			}
		case 2:
			// The second harm is to another part, so that the first has not removed its file.
			if second := harms[random.IntN(len(harms))].name; partOf(second) != partOf(names) {
				names += "+" + second
			}
		}
		b.try(t, starter, names, random.Uint64N(1e6), count)
	}
}

func partOf(harm string) string {
	switch part, _, _ := strings.Cut(harm, "-"); part {
	case "wal", "segment":
		return "wal"
	case "snap", "snaps":
		return "snap"
	}
	return "db"
}

func stage(t *testing.T, s shape, writer program) *base {
	b := &base{shape: s, writer: writer, dir: filepath.Join(t.TempDir(), s.name+"-"+writer.version.String())}
	incidenttest.Must(t, os.Mkdir(b.dir, 0o700))
	config := lab.Config{Dir: b.dir, Members: s.members, Binary: writer.path, ByHand: true}
	if s.isAged {
		config.SnapshotCount, config.Binary = 70, filepath.Join(t.TempDir(), "etcd")
		incidenttest.Must(t, lab.CopyWithSmallSegments(writer.path, config.Binary))
	}
	if s.v2 != "" {
		config.Flags = []string{"--enable-v2"}
	}
	var err error
	b.cluster, err = lab.New(config)
	incidenttest.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	defer b.cluster.Stop()
	b.fill(ctx, t)
	b.cluster.Stop()
	b.cluster.Flags, b.cluster.SnapshotCount = nil, 10_000
	if last := b.cluster.Members[s.members-1]; s.isAged {
		incidenttest.Must(t, last.Purge(60))
	}
	for _, m := range b.cluster.Members {
		keepDir(t, m.Dir, filepath.Base(b.dir), m.Name)
	}
	keepDir(t, filepath.Join(b.dir, "earlier"), filepath.Base(b.dir), "earlier")
	return b
}

func (b *base) fill(ctx context.Context, t *testing.T) {
	c, last := b.cluster, b.cluster.Members[b.members-1]
	traffic := &lab.Traffic{Cluster: c, Random: rand.New(rand.NewPCG(*seed, 1))}
	incidenttest.Must(t, c.Start(ctx))
	// The cluster version is set a moment after the first election.
	time.Sleep(time.Second)
	if b.v2 != "" {
		sendV2(ctx, t, last, http.MethodPut)
		sendV2(ctx, t, last, b.v2)
	}
	traffic.Send(ctx, 200)
	incidenttest.Must(t, c.Sync(ctx))
	status, err := pb.NewMaintenanceClient(last.Conn).Status(ctx, &pb.StatusRequest{})
	incidenttest.Must(t, err)
	last.Stop()
	copyDir(t, last.Dir, filepath.Join(b.dir, "earlier"))
	if b.isRemoved {
		incidenttest.Must(t, c.Sync(ctx))
		_, err := pb.NewClusterClient(c.Members[0].Conn).MemberRemove(ctx, &pb.MemberRemoveRequest{ID: status.Header.MemberId})
		incidenttest.Must(t, err)
		incidenttest.Must(t, c.Sync(ctx))
		return
	}
	incidenttest.Must(t, last.Start(ctx))
	traffic.Compact(ctx)
	traffic.Send(ctx, 250)
	incidenttest.Must(t, c.Sync(ctx))
	if b.isKilled {
		last.Kill()
	}
}

func sendV2(ctx context.Context, t *testing.T, m *lab.Member, method string) {
	request, err := http.NewRequestWithContext(ctx, method, m.ClientURL+"/v2/keys/old?value=1", nil)
	incidenttest.Must(t, err)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	incidenttest.Must(t, err)
	incidenttest.Must(t, response.Body.Close())
	if response.StatusCode >= 300 {
		t.Fatalf("v2 %s: %s", method, response.Status)
	}
}

func keepDir(t *testing.T, dir string, place ...string) {
	if *keep != "" {
		copyDir(t, dir, filepath.Join(*keep, filepath.Join(place...)))
	}
}

// try damages a copy, predicts, and only then starts etcd, which changes the files.
func (b *base) try(t *testing.T, starter program, names string, harmSeed uint64, count *tally) {
	work, err := os.MkdirTemp(filepath.Dir(b.dir), "")
	incidenttest.Must(t, err)
	defer func() { incidenttest.Must(t, os.RemoveAll(work)) }()
	var dirs []string
	for _, m := range b.cluster.Members {
		m.Dir = filepath.Join(work, m.Name)
		copyDir(t, filepath.Join(b.dir, m.Name), m.Dir)
		dirs = append(dirs, m.Dir)
	}
	last := b.cluster.Members[b.members-1]
	inflict(t, b.dir, last.Dir, names, harmSeed)
	seen := observation{base: filepath.Base(b.dir), harms: names, seed: harmSeed, starter: starter.version}
	byLine, byPatch := seen.predict(t, b.writer.version, dirs...)

	b.cluster.Binary = starter.path
	// A member that hangs uses up all of this, so it is long only where a slow start would mislead.
	patience := map[diagnose.StartupOutcome]time.Duration{
		diagnose.Starts: 30 * time.Second, diagnose.Fails: 10 * time.Second, diagnose.Unsure: 3 * time.Second,
	}[byPatch.Outcome]
	attempt, err := b.cluster.Try(t.Context(), last, patience)
	incidenttest.Must(t, err)
	seen.serves, seen.output = attempt.Serves, attempt.Output
	if !count.add(t, seen, byLine, byPatch) && *keep != "" {
		name := fmt.Sprintf("wrong-%s-%s-%d", seen.base, names, harmSeed)
		copyDir(t, filepath.Join(b.dir, last.Name), filepath.Join(*keep, name))
		inflict(t, b.dir, filepath.Join(*keep, name), names, harmSeed)
		incidenttest.Must(t, os.WriteFile(filepath.Join(*keep, name+".log"), []byte(attempt.Output), 0o600))
	}
}

// tally counts the starts.
type tally struct {
	sync.Mutex
	served, failed  int
	byLine, byPatch score
	unknownBy       map[string]int
	record          strings.Builder
}

type score struct{ wrong, unknown, quoted, misquoted int }

func (c *tally) add(t *testing.T, seen observation, byLine, byPatch diagnose.Startup) (isRight bool) {
	c.Lock()
	defer c.Unlock()
	if seen.serves {
		c.served++
	} else {
		c.failed++
	}
	if c.unknownBy == nil {
		c.unknownBy = map[string]int{}
	}
	if byLine.Outcome == diagnose.Unsure {
		c.unknownBy[seen.harms]++
		t.Logf("%v: serves %v; unknown: %s", seen, seen.serves, byLine.Reason)
	}
	c.record.WriteString(seen.line())
	isRight = c.byLine.add(t, seen, byLine)
	return c.byPatch.add(t, seen, byPatch) && isRight
}

func (c *tally) report(t *testing.T) {
	total := c.served + c.failed
	t.Logf("%d starts: etcd served in %d and failed in %d", total, c.served, c.failed)
	t.Logf("by minor release: %+v", c.byLine)
	t.Logf("by patch release: %+v", c.byPatch)
	t.Logf("unknown by harm: %v", c.unknownBy)
	if total >= 300 && 10*c.byLine.unknown >= total {
		t.Errorf("%d of %d answers are unknown, which is a tenth or more", c.byLine.unknown, total)
	}
	if *keep != "" {
		incidenttest.Must(t, os.WriteFile(filepath.Join(*keep, "starts.tsv"), []byte(c.record.String()), 0o600))
	}
}
