package incident_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/fixtures/synthetic"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

func TestDeparturesCountTheSkippedWrites(t *testing.T) {
	// No put depends on another, so exactly the skipped ones are missed. Put n is entry n+1.
	skipped := []incident.Write{{Index: 101, Revision: 102}, {Index: 102, Revision: 103}, {Index: 301, Revision: 302}}
	cluster, folder := synthetic.Cluster{Puts: 500, ValueSize: 8, Victim: 2}, t.TempDir()
	cluster.Skips = func(put int) bool { return put == 100 || put == 101 || put == 300 }
	_, err := cluster.Write(folder)
	incidenttest.Must(t, err)
	// Alone, what the log dictates comes from a replay.
	for path, peers := range map[string][]string{folder: {"m1", "m3"}, folder + "/m2": {}} {
		in := incidenttest.Analyze(t, path)
		got := in.Departures[incidenttest.Named(t, in, "m2")]
		if !slices.Equal(got.Missed.Writes, skipped) || len(got.Missed.Current) != 3 || got.Missed.AtLeast {
			t.Errorf("with peers %v, m2 missed %+v, want %v", peers, got.Missed, skipped)
		}
		if len(in.Departures) != 1 || len(got.Extra.Writes) > 0 || !slices.Equal(crosscheck.Names(got.Peers), peers) {
			t.Errorf("with peers %v, the departures are %+v", peers, in.Departures)
		}
	}
}

// m1 is compacted far past m2's fault. Which backup starts its check decides how far back it is aligned.
func TestAPeerThatIsAlignedOnlyAfterTheFaultChangesNoCount(t *testing.T) {
	folder := fixtures.Unpack(t, "traps/kubernetes-backups")
	before, after := folder+"/backups/etcd-170728.db", folder+"/backups/etcd-170921.db"
	departureOfM2 := func(others ...string) incident.Departure {
		in := incidenttest.Analyze(t, append(others, folder+"/m2")...)
		return in.Departures[incidenttest.Named(t, in, "m2")]
	}
	want, got := departureOfM2(before), departureOfM2(after, folder+"/m1", before)
	if len(got.Missed.Writes) != 834 || !slices.Equal(got.Extra.Writes, want.Extra.Writes) {
		t.Errorf("m2 missed %d writes and has %d extra, want 834 and %d",
			len(got.Missed.Writes), len(got.Extra.Writes), len(want.Extra.Writes))
	}
}

func TestAnAlteredRecordIsNoWrite(t *testing.T) {
	in := incidenttest.Fixture(t, "value-bitflip")
	got := in.Departures[incidenttest.Named(t, in, "m1")]
	if !slices.Equal(got.Missed.Writes, []incident.Write{{Index: 176, Revision: 137}}) || len(got.Extra.Writes) > 0 {
		t.Errorf("missed %v, extra %v", got.Missed.Writes, got.Extra.Writes)
	}
}

func TestEachSideOfASplitLosesAllThatTheOtherWrote(t *testing.T) {
	const split = 224
	in := incidenttest.Fixture(t, "split-brain")
	for _, sides := range [][2]int{{0, 1}, {1, 0}} {
		kept, other := in.Members[sides[0]], in.Members[sides[1]]
		parting := incident.Parting{Split: *in.First, ForkedBy: in.Pair(kept, other).ForkedBy()}
		loss := parting.Lost(incident.LineageOf(kept), incident.LineageOf(other))
		want := *fixtures.Load(t, "split-brain").Members[other.Name].Revision - split + 1
		if len(loss.Writes) != int(want) {
			t.Errorf("keeping %s loses %d writes, want %d", kept.Name, len(loss.Writes), want)
		}
	}
}

func TestADigestBesideAFullMember(t *testing.T) {
	arguments := incidenttest.Args(t, "crash-skips-entry-3.5")
	_, policy := incidenttest.Key(t, "the key with which the digest is made")
	_, otherPolicy := incidenttest.Key(t, "a key with which no digest is made")
	stored := incidenttest.Digest(t, incidenttest.Analyze(t, arguments[0]).Members[0], policy)
	set := incidenttest.Open(t, stored, arguments[1])

	in, err := incident.Analyze(t.Context(), set, incident.Options{Policy: policy})
	incidenttest.Must(t, err)
	m1, m2 := in.Members[0], in.Members[1]
	isFull := m2.HasValues() && m2.HasPayloads()
	if m1.HasValues() || m1.HasPayloads() || !isFull {
		t.Fatal("m2, and only m2, should have values and payloads")
	}
	for record := range m2.DB.History.Live(m2.DB.History.Head) {
		if value, err := in.Table.Value(record); err != nil || keyspace.FingerprintOf(value) != record.Value {
			t.Fatalf("the value of revision %d is gone: %v", record.Revision, err)
		}
	}
	if *in.First != proof.At(154, 192) || !in.IsWrong(m1) || in.IsWrong(m2) {
		t.Errorf("the first divergence is %+v", in.First)
	}

	for wantPath, given := range map[string]*redact.Policy{"": {}, set.Members[0].Path: otherPolicy} {
		_, err := incident.Analyze(t.Context(), set, incident.Options{Policy: given})
		if needed, ok := errors.AsType[*incident.KeyNeededError](err); !ok || needed.Digest != wantPath {
			t.Errorf("got %v, want a KeyNeededError about %q", err, wantPath)
		}
	}
	// Digests compare with each other without their key.
	if both := incidenttest.Analyze(t, stored, incidenttest.Digest(t, m2, policy)); *both.First != *in.First {
		t.Errorf("between digests, the first divergence is %+v", both.First)
	}
}
