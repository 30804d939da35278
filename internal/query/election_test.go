package query_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
)

// write is a put, or a deletion if it has no value.
type write struct {
	key, value string
	lease      int64
}

// memberOf returns a db in which the writes are the revisions from 2 on.
func memberOf(name string, table *keyspace.KeyTable, writes ...write) *member.Member {
	source := table.Values.AddSource(func(r *keyspace.Record) ([]byte, error) {
		return []byte(writes[r.Revision-2].value), nil
	})
	builder, last := keyspace.NewBuilder(table), map[string]keyspace.Record{}
	for i, w := range writes {
		r := keyspace.Record{Key: table.Intern([]byte(w.key)), Revision: int64(i + 2), Tombstone: w.value == ""}
		if !r.Tombstone {
			r.Create, r.Version, r.Lease = cmp.Or(last[w.key].Create, r.Revision), last[w.key].Version+1, w.lease
			r.Value, r.Size, r.Source = keyspace.FingerprintOf([]byte(w.value)), uint32(len(w.value)), source
		}
		last[w.key] = r
		builder.AddInterned(&r)
	}
	history := builder.Finish(keyspace.Bounds{Head: int64(len(writes) + 1)})
	db := &member.Backend{State: &bolt.State{}, History: history, Store: &bolt.DB{}, Source: source}
	return &member.Member{Name: name, Files: &evidence.Files{}, DB: db}
}

func successions(t *testing.T, in *incident.Incident, prefix string) []*query.Succession {
	t.Helper()
	election, err := query.ElectionUnder(t.Context(), in, []byte(prefix))
	incidenttest.Must(t, err)
	return election.Successions
}

func TestLeadersAreThoseThatEtcdNamed(t *testing.T) {
	want := fixtures.Load(t, "election-history").Election
	in := incidenttest.Fixture(t, "election-history")
	views := successions(t, in, want.Prefix)
	var got []fixtures.Leader
	for _, tenure := range views[0].Tenures {
		got = append(got, fixtures.Leader{Key: string(in.Table.Key(tenure.Record.Key)), FromRevision: tenure.From})
	}
	if len(views) != 1 || len(views[0].Members) != 3 || !slices.Equal(got, want.Leaders) {
		t.Errorf("got %d views, the first with %v, want %v", len(views), got, want.Leaders)
	}
}

const leases = "/registry/leases/shop/"

func held(lease, holder string) write {
	const object = `{"apiVersion":"coordination.k8s.io/v1","kind":"Lease","spec":{"holderIdentity":%q}}`
	return write{key: leases + lease, value: fmt.Sprintf(object, holder)}
}

func TestTenures(t *testing.T) {
	encrypted, deleted := write{key: leases + "x", value: "k8s:enc:aescbc:v1:key1:0123"}, write{key: leases + "x"}
	queued := func(name string) write { return write{leases + name, "candidate", 7} }
	for name, c := range map[string]struct {
		writes []write
		want   string
		sealed int
	}{
		"renewed":     {[]write{held("x", "a"), held("x", "a")}, "x:a 2-0", 0},
		"taken over":  {[]write{held("x", "a"), held("x", "b"), held("x", "a")}, "x:a 2-3, x:b 3-4, x:a 4-0", 0},
		"released":    {[]write{held("x", "a"), held("x", ""), held("x", "a")}, "x:a 2-3, x:a 4-0", 0},
		"deleted":     {[]write{held("x", "a"), deleted, held("x", "b")}, "x:a 2-3, x:b 4-0", 0},
		"two at once": {[]write{held("y", "b"), held("x", "a")}, "x:a 3-0, y:b 2-0", 0},
		"encrypted":   {[]write{encrypted, encrypted, deleted}, "", 1},
		"encrypted for a while": {
			[]write{held("x", "a"), encrypted, held("x", "a")}, "x:a 2-3, x:a 4-0", 1,
		},
		"an etcd lock, of which a candidate leaves before its turn": {
			[]write{queued("x"), queued("z"), queued("y"), queued("x"), {key: leases + "z"}, deleted},
			"x: 2-7, y: 7-0", 0,
		},
	} {
		in := incidenttest.Of(t, memberOf("m", keyspace.NewKeyTable(), c.writes...))
		view := successions(t, in, leases)[0]
		var got []string
		for _, tenure := range view.Tenures {
			seat := in.Table.Key(tenure.Record.Key)[len(leases):]
			got = append(got, fmt.Sprintf("%s:%s %d-%d", seat, tenure.Holder, tenure.From, tenure.To))
		}
		if strings.Join(got, ", ") != c.want || view.Sealed != c.sealed {
			t.Errorf("%s: got %q and %d sealed, want %q and %d", name, got, view.Sealed, c.want, c.sealed)
		}
	}
}

func TestAnotherHolderIsAnotherViewAndLagIsNot(t *testing.T) {
	table := keyspace.NewKeyTable()
	views := successions(t, incidenttest.Of(t,
		memberOf("ahead", table, held("x", "a"), held("x", "b"), held("x", "c")),
		memberOf("behind", table, held("x", "a"), held("x", "b")),
		memberOf("apart", table, held("x", "a"), held("x", "d")),
	), leases)
	var got []string
	for _, view := range views {
		got = append(got, fmt.Sprint(crosscheck.Names(view.Members), view.DepartsAt))
	}
	if want := []string{"[ahead behind] 0", "[apart] 3"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
