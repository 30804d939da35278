package incident_test

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/fixtures/synthetic"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// withoutKeys drops the histories that a check holds, which differ in where their values lie.
func withoutKeys(check *logcheck.Result) *logcheck.Result {
	if check == nil {
		return nil
	}
	var bare logcheck.Result
	for field, value := range reflect.ValueOf(*check).Fields() {
		if field.IsExported() {
			reflect.ValueOf(&bare).Elem().FieldByIndex(field.Index).Set(value)
		}
	}
	if bare.Retained = withoutKeys(bare.Retained); bare.Proposal != nil {
		bare.Proposal = &logcheck.Proposal{Course: bare.Proposal.Course}
	}
	for _, point := range []**logcheck.Checkpoint{&bare.FirstKnown, &bare.LastGood} {
		if *point != nil {
			copied := **point
			copied.Keys.History = nil
			*point = &copied
		}
	}
	return &bare
}

// conclusions is all that is concluded about one member, in a form that compares between analyses.
type conclusions struct {
	Own, WithPeers *logcheck.Result
	Blame          *crosscheck.Blame
	Missed, Extra  []incident.Write
	First          *proof.Location
	Splits         map[string]*proof.Location
	Relations      map[string]crosscheck.Relation
}

func conclude(t *testing.T, set *evidence.Set, noShortcuts bool) map[string]conclusions {
	t.Helper()
	options := incident.Options{Policy: &redact.Policy{}, Departures: true, NoShortcuts: noShortcuts}
	in, err := incident.Analyze(t.Context(), set, options)
	incidenttest.Must(t, err)
	byName := map[string]conclusions{}
	for _, m := range in.Members {
		c := conclusions{
			Own: withoutKeys(m.Own), WithPeers: withoutKeys(m.WithPeers), Blame: m.Blame, First: in.First,
			Missed: in.Departures[m].Missed.Writes, Extra: in.Departures[m].Extra.Writes,
			Splits: map[string]*proof.Location{}, Relations: map[string]crosscheck.Relation{},
		}
		for peer, pair := range in.PairsOf(m) {
			c.Splits[peer.Name], c.Relations[peer.Name] = pair.Split, pair.Relation
		}
		byName[m.Name] = c
	}
	return byName
}

func requireSame(t *testing.T, how string, got, want map[string]conclusions) {
	t.Helper()
	for name := range want {
		for field, value := range reflect.ValueOf(got[name]).Fields() {
			wanted := reflect.ValueOf(want[name]).FieldByIndex(field.Index)
			if !reflect.DeepEqual(value.Interface(), wanted.Interface()) {
				t.Errorf("%s, %s of %s is %.600s, want %.600s", how, field.Name, name,
					fmt.Sprintf("%+v", value), fmt.Sprintf("%+v", wanted))
			}
		}
	}
}

// requireOneAnswer analyses members in both orders, with shortcuts and without.
func requireOneAnswer(t *testing.T, arguments ...string) map[string]conclusions {
	t.Helper()
	set := incidenttest.Open(t, arguments...)
	want := conclude(t, set, true)
	requireSame(t, "with shortcuts", conclude(t, set, false), want)
	if len(set.Members) > 1 {
		slices.Reverse(set.Members)
		reversed := conclude(t, set, true)
		requireSame(t, "in reverse with shortcuts", conclude(t, set, false), reversed)
		requireSame(t, "in reverse", reversed, want)
	}
	return want
}

func TestShortcutsAndOrderChangeNoIncident(t *testing.T) {
	var names []string
	for _, c := range fixtures.All(t) {
		names = append(names, c.Name)
	}
	traps, err := filepath.Glob(fixtures.Path("traps/*.tar.zst"))
	if err != nil || len(traps) == 0 {
		t.Fatalf("no traps: %v", err)
	}
	for _, path := range traps {
		names = append(names, "traps/"+strings.TrimSuffix(filepath.Base(path), ".tar.zst"))
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			requireOneAnswer(t, incidenttest.Args(t, name)...)
		})
	}
}

func TestShortcutsAndOrderChangeNoLongHistory(t *testing.T) {
	for name, cluster := range map[string]synthetic.Cluster{
		"leases":    {Deletes: true, Purged: 3000, Victim: 2},
		"compacted": {HotKeys: 5000, Compacted: 12_000, Guarded: true, Victim: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster.Puts, cluster.ValueSize, cluster.Skips = 21_000, 8, func(put int) bool { return put == 19_000 }
			folder := t.TempDir()
			divergence, err := cluster.Write(folder)
			incidenttest.Must(t, err)
			victim := requireOneAnswer(t, folder)[fmt.Sprint("m", cluster.Victim)]
			if victim.Blame == nil || victim.Blame.At.Revision != divergence {
				t.Errorf("got %+v, want a fault at revision %d", victim.Blame, divergence)
			}
		})
	}
}

// The first member's check finds that the edited put matches its record. The last member has the same
// record, and must not take that over: it logged another entry, or the put had to be refused.
func TestAKnownMatchHidesNoFault(t *testing.T) {
	const edited, revoked = 3*402 + 1, 401
	for want, edit := range map[logcheck.FaultKind]func(id int, logged *pb.PutRequest, stored *mvccpb.KeyValue){
		logcheck.Altered: func(id int, logged *pb.PutRequest, _ *mvccpb.KeyValue) {
			if id == 3 {
				logged.Value = []byte("only in this log")
			}
		},
		logcheck.NotRefused: func(_ int, logged *pb.PutRequest, stored *mvccpb.KeyValue) {
			logged.Lease, stored.Lease = revoked, revoked
		},
	} {
		cluster, folder := synthetic.Cluster{Puts: 3000, Deletes: true, ValueSize: 8, Purged: 100}, t.TempDir()
		cluster.Edit = func(id, put int, logged *pb.PutRequest, stored *mvccpb.KeyValue) {
			if put == edited {
				edit(id, logged, stored)
			}
		}
		_, err := cluster.Write(folder)
		incidenttest.Must(t, err)
		if fault := requireOneAnswer(t, folder)["m3"].Own.First(); fault == nil || fault.Kind != want {
			t.Errorf("want a fault of kind %s, got %+v", want, fault)
		}
	}
}
