package recovery_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
)

var damages = flag.Int("damages", 12, "how many random damages to try on each member")

const pageSize = 4096

// volume is a member's files by their path in its data dir.
type volume map[string][]byte

const dbPath = "member/snap/db"

func readVolume(t *testing.T, folder string) volume {
	paths, err := filepath.Glob(folder + "/member/*/*")
	incidenttest.Must(t, err)
	v := volume{}
	for _, path := range paths {
		name := strings.TrimPrefix(filepath.ToSlash(path), filepath.ToSlash(folder)+"/")
		if v[name] = fixtures.Used(t, path); strings.HasSuffix(name, ".snap") {
			v[name], err = os.ReadFile(path)
			incidenttest.Must(t, err)
		}
	}
	return v
}

func (v volume) save(t *testing.T, folder string) string {
	incidenttest.Must(t, os.RemoveAll(folder))
	for name, content := range v {
		incidenttest.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o700))
		incidenttest.Must(t, os.WriteFile(filepath.Join(folder, name), content, 0o600))
	}
	return folder
}

// damaged returns a copy with what a failing disk or a half-finished copy does to the db, and maybe to the WAL.
func (v volume) damaged(random *rand.Rand) (volume, string) {
	db, out := slices.Clone(v[dbPath]), maps.Clone(v)
	pages := len(db) / pageSize
	page := func(id int) []byte { return db[id*pageSize:][:pageSize] }
	// Nothing checks the bytes inside a large value, so the pages that continue one are left alone.
	hasHeader := func(id int) bool { return binary.LittleEndian.Uint64(page(id)) == uint64(id) }
	zeroWhere := func(matches func(id int) bool) {
		for id := 2; id < pages; id++ {
			if hasHeader(id) && matches(id) {
				clear(page(id))
			}
		}
	}
	kinds := []struct {
		name  string
		apply func()
	}{
		{"a tenth zeroed", func() { zeroWhere(func(int) bool { return random.IntN(10) == 0 }) }},
		{"a stretch zeroed", func() {
			first := random.IntN(pages)
			zeroWhere(func(id int) bool { return id >= first && id < first+pages/8 })
		}},
		{"branches zeroed", func() { zeroWhere(func(id int) bool { return page(id)[8] == 1 && random.IntN(2) == 0 }) }},
		{"pages overwritten", func() {
			for range pages / 10 {
				if id := 2 + random.IntN(pages-2); hasHeader(id) {
					copy(page(id), page(random.IntN(pages)))
				}
			}
		}},
		{"one meta page zeroed", func() { clear(page(random.IntN(2))) }},
		{"both meta pages zeroed", func() { clear(db[:2*pageSize]) }},
		{"cut short", func() { db = db[:(pages/2+random.IntN(pages/2))*pageSize] }},
		{"emptied", func() { db = nil }},
	}
	kind, log := kinds[random.IntN(len(kinds))], []string{"whole", "whole", "holed", "gone"}[random.IntN(4)]
	if kind.apply(); db == nil && log == "gone" {
		log = "whole"
	}
	isOther := func(name string) bool { return !strings.HasSuffix(name, ".wal") }
	segments := slices.DeleteFunc(slices.Sorted(maps.Keys(v)), isOther)
	switch log {
	case "gone":
		for _, name := range segments {
			delete(out, name)
		}
	case "holed":
		name := segments[random.IntN(len(segments))]
		out[name] = slices.Clone(v[name])
		at := random.IntN(len(v[name])) &^ (pageSize - 1)
		clear(out[name][at:min(at+pageSize, len(v[name]))])
	}
	out[dbPath] = db
	return out, fmt.Sprintf("db %s, log %s", kind.name, log)
}

func values(h *keyspace.History) map[string]keyspace.Fingerprint {
	all := map[string]keyspace.Fingerprint{}
	for record := range h.Live(h.Head) {
		all[string(h.Table.Key(record.Key))] = record.Value
	}
	return all
}

func rebuild(t *testing.T, target recovery.Target, members ...string) (*recovery.State, error) {
	in := incidenttest.Analyze(t, members...)
	plan := planOf(t, in, nil)
	if plan.Base == nil {
		return nil, errors.New("a choice is needed")
	}
	return recovery.Rebuild(t.Context(), in, plan, target)
}

// grade returns how many keys are as in truth, and fails the test for a claim that is false.
func grade(t *testing.T, what string, state *recovery.State, truth map[string]keyspace.Fingerprint) (right int) {
	t.Helper()
	got, isDoubtful := values(state.Keys), map[string]bool{}
	for _, key := range state.Doubtful {
		isDoubtful[string(state.Keys.Table.Key(key))] = true
	}
	for key, value := range got {
		if known, isLive := truth[key]; isLive && known == value {
			right++
		} else if !isDoubtful[key] {
			t.Errorf("%s: %s is wrong and not listed (source %d, %+v)", what, key, state.Source.Kind, state.Shortfalls)
			return right
		}
	}
	if len(state.Shortfalls) == 0 && (right != len(truth) || len(state.Doubtful) > 0) {
		t.Errorf("%s: called exact with %d of %d keys and %d doubts", what, right, len(truth), len(state.Doubtful))
	}
	return right
}

// Each member is given alone, and then with a second witness: an old backup, or a peer that is damaged too.
func TestRandomDamageNeverHidesAWrongKey(t *testing.T) {
	for number, c := range []struct{ fixture, member, witness string }{
		{"healthy-purged", "m1", "m2"},
		{"healthy-backup", "m1", "backup.db"},
		{"kubernetes-aged", "m1", "m3"},
		{"traps/purged-fork", "went-on", "before.db"},
		{"traps/kubernetes-backups", "m1", "backups/etcd-170635.db"},
	} {
		t.Run(c.fixture, func(t *testing.T) {
			t.Parallel()
			folder, scratch := fixtures.Unpack(t, c.fixture), t.TempDir()
			random := rand.New(rand.NewPCG(uint64(number), 15))
			sound, err := rebuild(t, recovery.Target{}, folder+"/"+c.member)
			incidenttest.Must(t, err)
			truth, files, inexact := values(sound.Keys), readVolume(t, folder+"/"+c.member), 0
			peerFiles := readVolume(t, folder+"/"+c.witness)
			for round := range *damages {
				broken, what := files.damaged(random)
				what = fmt.Sprintf("round %d, %s", round, what)
				member, witness, alone := broken.save(t, scratch+"/a"), folder+"/"+c.witness, 0
				if len(peerFiles) > 0 {
					peer, how := peerFiles.damaged(random)
					witness, what = peer.save(t, scratch+"/b"), what+"; peer: "+how
				}
				if state, err := rebuild(t, recovery.Target{}, member); err == nil {
					alone, inexact = grade(t, what, state, truth), inexact+min(len(state.Shortfalls), 1)
				} else if len(broken[dbPath]) > 0 || !strings.Contains(err.Error(), "no key can be read") {
					t.Errorf("%s: %v", what, err)
				}
				state, err := rebuild(t, recovery.Target{}, witness, member)
				if err != nil {
					t.Errorf("%s, with a witness: %v", what, err)
				} else if both := grade(t, what+", with a witness", state, truth); both < alone {
					t.Errorf("%s: %d right keys with a witness, and %d without", what, both, alone)
				}
			}
			if inexact == 0 {
				t.Error("no damage was beyond repair")
			}
		})
	}
}

// The member's own snap file shows that the log went on.
func TestACutLogIsAKnownLoss(t *testing.T) {
	member := fixtures.Unpack(t, "healthy-3.4") + "/m3"
	segments, err := filepath.Glob(member + "/member/wal/*.wal")
	incidenttest.Must(t, cmp.Or(err, os.Remove(member+"/"+dbPath), os.Truncate(segments[0], 40000)))
	state, err := rebuild(t, recovery.Target{}, member)
	incidenttest.Must(t, err)
	if len(state.Shortfalls) != 1 || state.Shortfalls[0].Kind != recovery.EntriesMissing {
		t.Errorf("got %+v", state.Shortfalls)
	}
}

// A page in the middle of a large value has no header, and reads as well when it is zeroed.
func TestAValueWithABlankPageIsDoubtful(t *testing.T) {
	member := fixtures.Unpack(t, "healthy-purged") + "/m1"
	keys := incidenttest.Analyze(t, member+"/"+dbPath).Members[0].DB.History
	live := slices.Collect(keys.Live(keys.Head))
	largest := slices.MaxFunc(live, func(a, b *keyspace.Record) int { return cmp.Compare(a.Size, b.Size) })
	db := readVolume(t, member)[dbPath]
	clear(db[(largest.Offset/pageSize+1)*pageSize:][:pageSize])
	clear(db[live[0].Offset&^(pageSize-1):][:pageSize])
	state, err := rebuild(t, recovery.Target{}, volume{dbPath: db}.save(t, t.TempDir()))
	incidenttest.Must(t, err)
	grade(t, "a blank page", state, values(keys))
	if len(state.Doubtful) > len(live)/2 {
		t.Errorf("%d of %d keys are doubtful", len(state.Doubtful), len(live))
	}
}

// With auth on and no root, nobody could use or mend the restored cluster.
func TestAuthIsTurnedOffOnlyIfRootIsLost(t *testing.T) {
	files := readVolume(t, fixtures.Unpack(t, "rescue/control-branches")+"/users")
	for _, isRootLost := range []bool{false, true} {
		if isRootLost {
			for page := range slices.Chunk(files[dbPath], pageSize) {
				if bytes.Contains(page, []byte("root\n\x04root\x12")) {
					clear(page)
				}
			}
		}
		state, err := rebuild(t, recovery.Target{}, files.save(t, t.TempDir()+"/m1"))
		incidenttest.Must(t, err)
		saysSo := slices.ContainsFunc(state.Shortfalls, func(s recovery.Shortfall) bool { return s.Kind == recovery.AuthTurnedOff })
		if _, hasRoot := state.Auth.Users["root"]; state.Auth.Enabled == isRootLost || hasRoot == isRootLost || saysSo != isRootLost {
			t.Errorf("root is lost: %v; auth is on: %v, with %d users and %+v", isRootLost, state.Auth.Enabled, len(state.Auth.Users), state.Shortfalls)
		}
	}
}
