package model_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

type (
	op    = request.Op
	entry = request.Request
)

func span(key, end string) request.Span { return request.Span{Key: []byte(key), End: []byte(end)} }

func put(key string) op { return op{Type: request.Put, Span: span(key, ""), Value: []byte("v")} }

func leasedPut(key string, lease int64) op {
	return op{Type: request.Put, Span: span(key, ""), Lease: lease}
}

func del(key, end string) op { return op{Type: request.Delete, Span: span(key, end)} }

func read(key string, revision int64) op {
	return op{Type: request.Range, Span: span(key, ""), Revision: revision}
}

func txn(ops ...op) op { return op{Type: request.Txn, Success: ops} }

// guarded puts x if the compare holds.
func guarded(compare request.Compare) op {
	return op{Type: request.Txn, Compares: []request.Compare{compare}, Success: []op{put("x")}}
}

func number(key, end string, target request.Target, relation request.Relation, operand int64) request.Compare {
	return request.Compare{Span: span(key, end), Target: target, Relation: relation, HasOperand: true, Number: operand}
}

func value(key string, relation request.Relation, operand string) request.Compare {
	compare := number(key, "", request.Value, relation, 0)
	compare.Value = []byte(operand)
	return compare
}

func do(o op) entry {
	kinds := map[request.OpType]wal.Kind{request.Put: wal.Put, request.Delete: wal.Delete, request.Txn: wal.Txn}
	return entry{Kind: kinds[o.Type], Op: o}
}

func grant(lease, ttl int64) entry { return entry{Kind: wal.LeaseGrant, Lease: lease, TTL: ttl} }
func revoke(lease int64) entry     { return entry{Kind: wal.LeaseRevoke, Lease: lease} }
func compact(revision int64) entry { return entry{Kind: wal.Compaction, Revision: revision} }

func alarm(action request.AlarmAction, alarmType int) entry {
	return entry{Kind: wal.Alarm, Alarm: request.AlarmChange{Action: action, Alarm: bolt.Alarm{Type: alarmType}}}
}

var noSpace, corrupt = alarm(request.RaiseAlarm, 1), alarm(request.RaiseAlarm, 2)

// by sends a request as a user, under an auth revision.
func by(user string, revision uint64, e entry) entry {
	e.User, e.AuthRevision = user, revision
	return e
}

func bob(o op) entry { return by("bob", 10, do(o)) }

// proposed sends a request through the member that is modelled.
func proposed(e entry) entry {
	e.ID = self << 48
	return e
}

// store replays entries with the newest behaviour.
type store struct {
	model   *model.Model
	keys    *keyspace.Overlay
	control *model.ControlState
	source  uint16
}

// newStore is at revision 5. Key a was put at revisions 2 and 3. Keys c and b, put at 4 and 5, have
// lease 7; lease 8 has no keys. Auth is off at revision 10; bob may use a and x, and write w.
func newStore(version string) *store {
	table := keyspace.NewKeyTable()
	s := &store{
		model: model.NewModel(table, self), control: model.Genesis(),
		keys:   keyspace.NewOverlay(keyspace.AtRevision{History: keyspace.Empty(table), Revision: 1}),
		source: table.Values.AddSource(func(*keyspace.Record) ([]byte, error) { return []byte("v"), nil }),
	}
	s.control.Auth = model.NewAuth(bolt.Auth{
		Revision: 10, Users: map[string][]string{"bob": {"r"}, "root": {"root"}},
		Roles: map[string][]bolt.Permission{
			"r": {{Type: 2, Key: []byte("a")}, {Type: 1, Key: []byte("w")}, {Type: 2, Key: []byte("x")}},
		},
	})
	s.run(entry{Kind: wal.Cluster, ClusterVersion: cmp.Or(version, "3.7")}, grant(7, 60), grant(8, 60),
		do(put("a")), do(put("a")), do(leasedPut("c", 7)), do(leasedPut("b", 7)))
	return s
}

var enableAuth = entry{Kind: wal.AuthChange, Auth: request.AuthChange{Action: request.EnableAuth}}

func (s *store) predict(e entry) *model.Effect {
	return s.model.Predict(&raftlog.Step{Request: e, Source: s.source}, s.keys.View(), s.control)
}

func (s *store) run(entries ...entry) *store {
	for _, e := range entries {
		step, effect := &raftlog.Step{Request: e}, s.predict(e)
		refused := model.Refusal(step, effect)
		if len(effect.Writes) > 0 && !effect.RefusedWith(0) {
			refused = model.No
			s.keys.Append(effect.Writes)
		}
		s.control.Apply(step, refused)
	}
	return s
}

// describe lists the writes as "key create/version lease" or "-key", or says why there are none.
func (s *store) describe(effect *model.Effect) string {
	var writes []string
	for _, w := range effect.Writes {
		if key := s.model.Table.Key(w.Key); w.Tombstone {
			writes = append(writes, fmt.Sprintf("-%s", key))
		} else {
			writes = append(writes, fmt.Sprintf("%s %d/%d %d", key, w.Create, w.Version, w.Lease))
		}
	}
	return cmp.Or(strings.Join(writes, ", "), effect.Outcome(false).String())
}

func TestWhatAnEntryWrites(t *testing.T) {
	const wroteX, failed = "x 6/1 0", "compare failed"
	isAbsent := number("x", "", request.Create, request.Equal, 0)
	otherwise := guarded(number("a", "", request.Mod, request.Equal, 2))
	otherwise.Failure = []op{del("a", "")}
	for name, c := range map[string]struct {
		entry entry
		want  string
	}{
		"new key":               {do(put("x")), wroteX},
		"unchanged value":       {do(put("a")), "a 2/3 0"},
		"put detaches a lease":  {do(put("b")), "b 5/2 0"},
		"put keeps a lease":     {do(op{Type: request.Put, Span: span("b", ""), IgnoreLease: true}), "b 5/2 7"},
		"delete in byte order":  {do(del("a", "\x00")), "-a, -b, -c"},
		"delete excludes end":   {do(del("a", "c")), "-a, -b"},
		"delete of nothing":     {do(del("x", "")), "nothing to write"},
		"inverted delete":       {do(del("c", "a")), "nothing to write"},
		"revoke in byte order":  {revoke(7), "-b, -c"},
		"revoke without keys":   {revoke(8), "nothing to write"},
		"grant":                 {grant(9, 60), "no key change"},
		"compaction":            {compact(5), "no key change"},
		"undecoded request":     {entry{Kind: wal.Unknown, Unchecked: request.NestedTooDeep}, "not known"},
		"delete, then put":      {do(txn(del("a", "\x00"), put("a"))), "-a, -b, -c, a 6/1 0"},
		"put, then delete":      {do(txn(put("bb"), del("b", "\x00"))), "bb 6/1 0, -b, -bb, -c"},
		"two deletes of a key":  {do(txn(del("a", ""), del("a", "c"))), "-a, -b"},
		"failure branch":        {do(otherwise), "-a"},
		"nested sees old state": {do(txn(put("x"), guarded(isAbsent))), "x 6/1 0, x 6/2 0"},
		"mod revision":          {do(guarded(number("a", "", request.Mod, request.Equal, 3))), wroteX},
		"create revision":       {do(guarded(number("a", "", request.Create, request.Less, 2))), failed},
		"version":               {do(guarded(number("a", "", request.Version, request.Greater, 1))), wroteX},
		"lease of every key":    {do(guarded(number("b", "d", request.Lease, request.Equal, 7))), wroteX},
		"lease of some keys":    {do(guarded(number("a", "d", request.Lease, request.Equal, 7))), failed},
		"equal value":           {do(guarded(value("a", request.Equal, "v"))), wroteX},
		"lower value":           {do(guarded(value("a", request.Less, "w"))), wroteX},
		"value of absent key":   {do(guarded(value("x", request.NotEqual, "v"))), failed},
	} {
		s := newStore("")
		effect := s.predict(c.entry)
		if got := s.describe(effect); got != c.want || effect.MayRefuse() {
			t.Errorf("%s: got %q, want %q; MayRefuse is %t", name, got, c.want, effect.MayRefuse())
		}
	}
}

func TestALongTransactionSeesItsOwnWrites(t *testing.T) {
	var ops []op
	for i := range 50 {
		ops = append(ops, put(fmt.Sprintf("k%02d", i)))
	}
	writes := newStore("").predict(do(txn(append(ops, del("k", "l"), del("k", "\x00"))...))).Writes
	if len(writes) != 100 {
		t.Errorf("%d writes, want 50 puts and 50 tombstones", len(writes))
	}
}

func TestAMissingOperand(t *testing.T) {
	for version, want := range map[string]model.Outcome{"3.2": model.Wrote, "3.3": model.CompareFailed} {
		effect := newStore(version).predict(do(guarded(request.Compare{Span: span("a", ""), Target: request.Mod})))
		if got := effect.Outcome(false); got != want || !effect.DependsOnControlState {
			t.Errorf("%s: got %s, want %s", version, got, want)
		}
	}
}

type after = []entry

func TestWhatEveryMemberRefuses(t *testing.T) {
	const accepted = model.NotKnown
	auth, addRole := after{enableAuth}, entry{Kind: wal.AuthChange, Auth: request.AuthChange{Action: request.AddRole}}
	keepValue := op{Type: request.Put, Span: span("x", ""), IgnoreValue: true}
	deleteAndRead := op{Type: request.Delete, Span: span("w", ""), PrevKV: true}
	untaken := op{Type: request.Txn, Failure: []op{put("b")}}
	for name, c := range map[string]struct {
		after after
		entry entry
		want  model.Outcome
	}{
		"put with absent lease":    {nil, do(txn(put("a"), leasedPut("x", 9))), model.NoLease},
		"put with revoked lease":   {after{revoke(8)}, do(leasedPut("x", 8)), model.NoLease},
		"absent value to keep":     {nil, do(keepValue), model.NoKey},
		"revoke of absent lease":   {nil, revoke(9), model.NoLease},
		"second grant":             {nil, grant(7, 60), model.BadLease},
		"grant of ID 0":            {nil, grant(0, 60), model.BadLease},
		"longest TTL":              {nil, grant(9, 9_000_000_000), accepted},
		"longer TTL":               {nil, grant(9, 9_000_000_001), model.BadLease},
		"compaction of the future": {nil, compact(6), model.BadRevision},
		"second compaction":        {after{compact(3)}, compact(3), model.BadRevision},

		"read of the future":     {nil, do(txn(read("a", 6))), model.BadRevision},
		"read at the compaction": {after{compact(3)}, do(txn(read("a", 3))), accepted},
		"read below it":          {after{compact(3)}, do(txn(read("a", 2))), model.BadRevision},
		"read at -1":             {nil, do(txn(read("a", -1))), accepted},
		"read at -2":             {nil, do(txn(read("a", -2))), model.BadRevision},
		"read at -1, compacted":  {after{compact(0)}, do(txn(read("a", -1))), model.BadRevision},
		"read in other branch":   {nil, do(op{Type: request.Txn, Failure: []op{read("a", 6)}}), accepted},

		"NOSPACE put":          {after{noSpace}, do(put("a")), model.NoSpace},
		"NOSPACE other branch": {after{noSpace}, do(untaken), model.NoSpace},
		"NOSPACE grant":        {after{noSpace}, grant(9, 60), model.NoSpace},
		"NOSPACE delete":       {after{noSpace}, do(del("a", "")), accepted},
		"NOSPACE cleared":      {after{noSpace, alarm(request.ClearAlarm, 1)}, do(put("a")), accepted},
		"CORRUPT delete":       {after{corrupt}, do(del("a", "")), model.CorruptAlarm},
		"CORRUPT revoke":       {after{corrupt}, revoke(7), model.CorruptAlarm},
		"CORRUPT compaction":   {after{corrupt}, compact(3), model.CorruptAlarm},

		"permitted put":          {auth, bob(put("a")), accepted},
		"forbidden put":          {auth, bob(put("b")), model.Denied},
		"forbidden other branch": {auth, bob(untaken), model.Denied},
		"forbidden compare":      {auth, bob(guarded(value("w", request.Equal, ""))), model.Denied},
		"forbidden prev_kv":      {auth, bob(deleteAndRead), model.Denied},
		"forbidden lease":        {auth, bob(leasedPut("a", 7)), model.Denied},
		"forbidden revoke":       {auth, by("bob", 10, revoke(7)), model.Denied},
		"inverted range":         {auth, bob(del("x", "a")), model.Denied},
		"no user":                {auth, do(put("a")), model.Denied},
		"old token of root":      {auth, by("root", 9, do(put("a"))), model.StaleAuth},
		"old token in a revoke":  {auth, by("root", 9, revoke(7)), accepted},
		"auth change by a user":  {auth, by("bob", 10, addRole), model.Denied},
		"auth change by root":    {auth, by("root", 9, addRole), accepted},
	} {
		effect := newStore("3.7").run(c.after...).predict(c.entry)
		if effect.Refusal != c.want || effect.Variants != 0 {
			t.Errorf("%s: refusal %q and variants %q, want %q", name, effect.Refusal, effect.Variants, c.want)
		}
	}
}

var invalidGrant = by("root", 10, entry{Kind: wal.AuthChange, Auth: request.AuthChange{
	Action: request.GrantPermission, Role: "r", Permission: bolt.Permission{Key: []byte("z"), RangeEnd: []byte("a")},
}})

func TestVariants(t *testing.T) {
	auth, compacted, granted := after{enableAuth}, after{compact(3)}, after{enableAuth, invalidGrant}
	negativeRead, nestedPut := do(txn(read("a", -1), put("a"))), do(txn(txn(put("b"))))
	bothAlarms := after{corrupt, noSpace}
	nestedAuth, leaseInTxn := by("bob", 10, nestedPut), bob(txn(leasedPut("a", 7)))
	for name, c := range map[string]struct {
		version string
		after   after
		entry   entry
		variant model.Variant
		newest  model.Outcome
	}{
		"bad read on the proposer": {"3.6", compacted, proposed(negativeRead), model.TxnRange, model.BadRevision},
		"bad read on a peer":       {"3.6", compacted, negativeRead, model.TxnRange, model.Wrote},
		"bad nested read":          {"3.6", compacted, do(txn(negativeRead.Op)), 0, model.BadRevision},
		"forbidden read on a peer": {"3.6", auth, bob(txn(read("b", 0), put("a"))), model.TxnRange, model.Wrote},

		"nested quota on 3.4": {"3.4", after{noSpace}, nestedPut, model.NestedQuota, model.Wrote},
		"nested quota on 3.7": {"3.7", after{noSpace}, nestedPut, model.NestedQuota, model.NoSpace},
		"nested auth on 3.3":  {"3.3", auth, nestedAuth, model.NestedAuth, model.Wrote},
		"nested auth on 3.4":  {"3.4", auth, nestedAuth, model.NestedAuth, model.Denied},
		"nested auth on 3.7":  {"3.7", auth, nestedAuth, 0, model.Denied},
		"lease in txn on 3.6": {"3.6", auth, leaseInTxn, model.TxnPutAuth, model.Denied},
		"lease in txn on 3.7": {"3.7", auth, leaseInTxn, 0, model.Denied},

		"revoke on 3.2":         {"3.2", auth, by("bob", 10, revoke(7)), model.RevokeAuth, model.Wrote},
		"expiry on 3.2":         {"3.2", auth, revoke(7), 0, model.Wrote},
		"root's old token, 3.3": {"3.3", auth, by("root", 9, revoke(7)), model.RevokeAuth, model.StaleAuth},
		"root's old token, 3.5": {"3.5", auth, by("root", 9, revoke(7)), model.RevokeAuth, model.Wrote},
		"long TTL on 3.3":       {"3.3", nil, grant(9, 1<<40), model.UnknownState, model.BadLease},
		"retry on 3.4":          {"3.4", after{noSpace}, do(put("a")), model.Retry, model.NoSpace},
		"no retry on 3.5":       {"3.5", after{noSpace}, do(put("a")), 0, model.NoSpace},
		"auth under an alarm":   {"3.5", after{enableAuth, noSpace}, bob(del("b", "")), model.AlarmChain, model.Wrote},
		"two alarms on 3.5":     {"3.5", bothAlarms, do(del("a", "")), model.AlarmChain, model.CorruptAlarm},
		"two alarms on 3.6":     {"3.6", bothAlarms, do(del("a", "")), 0, model.CorruptAlarm},

		"invalid grant, forbidden key": {"3.5", granted, bob(put("b")), 0, model.Denied},
		"invalid grant, older token":   {"3.5", granted, by("bob", 9, do(put("a"))), 0, model.StaleAuth},
		"invalid grant, same token":    {"3.5", granted, bob(put("a")), model.UnknownState, model.Wrote},
		"invalid grant, newer token":   {"3.5", granted, by("bob", 11, do(put("a"))), 0, model.Wrote},
		"invalid grant, then a write":  {"3.5", append(granted, bob(put("a"))), bob(put("a")), 0, model.Wrote},
		"invalid grant on 3.6":         {"3.6", granted, bob(put("a")), 0, model.Wrote},
	} {
		effect := newStore(c.version).run(c.after...).predict(c.entry)
		newestRefuses := effect.RefusedWith(0)
		if got := effect.Outcome(newestRefuses); got != c.newest || effect.Variants != c.variant {
			t.Errorf("%s: %q with variants %q, want %q with %q", name, got, effect.Variants, c.newest, c.variant)
		}
		if c.variant != 0 && (effect.RefusedWith(c.variant) == newestRefuses || effect.MustWrite()) {
			t.Errorf("%s: the older behaviour is the same as the newest", name)
		}
	}
}

func TestForgottenStateLeavesOpenOnlyWhatDependsOnIt(t *testing.T) {
	for name, c := range map[string]struct {
		forgotten, entry entry
		isOpen           bool
	}{
		"lease without keys":   {grant(8, 60), do(leasedPut("x", 8)), true},
		"lease with keys":      {grant(7, 60), do(leasedPut("x", 7)), false},
		"NOSPACE and a put":    {noSpace, do(put("a")), true},
		"NOSPACE and a delete": {noSpace, do(del("a", "")), false},
		"auth":                 {enableAuth, do(put("a")), true},
		"read below":           {compact(3), do(txn(read("a", 2), put("a"))), true},
		"read above":           {compact(3), do(txn(read("a", 4), put("a"))), false},
	} {
		s := newStore("").run(c.forgotten)
		s.control.Forget(&c.forgotten)
		effect := s.predict(c.entry)
		if (effect.Variants == model.UnknownState) != c.isOpen || effect.MustWrite() == c.isOpen {
			t.Errorf("%s: refusal %q, variants %q", name, effect.Refusal, effect.Variants)
		}
	}
}

// A db without compaction marks looks like one that was compacted at revision 0.
func TestADBDoesNotShowWhetherAReadAtMinusOnePasses(t *testing.T) {
	s := newStore("")
	s.control = model.ControlStateOf(&bolt.State{ClusterVersion: "3.7.0"})
	if effect := s.predict(do(txn(read("a", -1)))); effect.Variants != model.UnknownState || effect.RefusedWith(0) {
		t.Errorf("got %+v", effect)
	}
}

func TestTheNumbersThatDigestsStore(t *testing.T) {
	got := fmt.Sprintf("%d %d", []model.Outcome{
		model.NotKnown, model.Wrote, model.NoKeys, model.CompareFailed, model.NothingMatched, model.Skipped,
		model.Denied, model.StaleAuth, model.NoSpace, model.CorruptAlarm, model.NoLease, model.NoKey,
		model.BadRevision, model.BadLease, model.Refused,
	}, []model.Variant{
		model.UnknownState, model.NestedQuota, model.NestedAuth, model.TxnPutAuth, model.RevokeAuth,
		model.AlarmChain, model.TxnRange, model.Retry,
	})
	if want := "[0 1 2 3 4 5 6 7 8 9 10 11 12 13 14] [1 2 4 8 16 32 64 128]"; got != want {
		t.Errorf("got %s", got)
	}
}
