package rescue

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
)

// Remains is what is left of a member.
type Remains struct {
	Table *keyspace.KeyTable
	// DB and Log may each be nil.
	DB  *member.Backend
	Log *raftlog.Log
}

// Rescued is the state after the last committed entry, as well as it can be told.
type Rescued struct {
	// Keys holds each key's last value, and no past.
	Keys     *keyspace.History
	Doubtful []keyspace.KeyID
	Index    uint64
	Control  *model.ControlState
}

// key is what is taken to be the state of one key.
type key struct {
	record keyspace.Record
	isLive bool
	// isInTree is set if the record is one that the db's tree leads to, and isGuessed if the log gave it.
	isInTree, isGuessed bool
	// reflects is the last entry whose effect the record from a page already has.
	reflects uint64
	// isTouched is set if a later entry may have changed the key.
	isTouched bool
	// stale is the highest mod revision that the key is known to have left behind.
	stale int64
}

type rescuer struct {
	Remains
	ctx    context.Context
	cursor raftlog.Cursor
	keys   map[keyspace.KeyID]*key
	leased map[int64][]*key
	// runs are the log's committed entries.
	runs []raftlog.Run
	// head is the highest revision that anything shows.
	head int64
	// loggedFrom is a revision after which every other stems from the last of the runs.
	loggedFrom int64
	control    *model.ControlState
}

// Keys rescues what it can. An error means that the context ended or that a file changed.
func Keys(ctx context.Context, remains Remains) (*Rescued, error) {
	if remains.DB == nil {
		bounds := keyspace.Bounds{Lost: []keyspace.Range{{First: 1, Last: bolt.Unbounded}}}
		state := &bolt.State{Unreadable: []string{"lease"}}
		remains.DB = &member.Backend{State: state, History: keyspace.NewBuilder(remains.Table).Finish(bounds)}
	}
	r := &rescuer{
		Remains: remains, ctx: ctx, keys: map[keyspace.KeyID]*key{}, leased: map[int64][]*key{},
		head: remains.DB.History.Head, loggedFrom: math.MaxInt64, control: model.ControlStateOf(remains.DB.State),
	}
	if !r.DB.CanRead("lease") {
		r.control.OtherLeases = model.Maybe
	}
	index := r.DB.State.ConsistentIndex
	if r.Log != nil {
		r.runs, index = r.Log.Runs(r.Log.CommittedTo), max(index, min(r.Log.CommittedTo, r.Log.Last()))
	}
	r.pool(r.DB.History, true)
	if r.DB.Salvaged != nil {
		r.pool(r.DB.Salvaged, false)
	}
	r.placeInLog()
	r.eachStep(r.follow)
	rescued := r.collect()
	rescued.Index, rescued.Control = index, r.control
	return rescued, cmp.Or(ctx.Err(), r.cursor.Err)
}

// pool keeps the newest record of each key.
func (r *rescuer) pool(records *keyspace.History, isInTree bool) {
	for record := range records.Between(0, math.MaxInt64) {
		known := r.keys[record.Key]
		if known != nil && cmp.Or(cmp.Compare(known.record.Revision, record.Revision), int(known.record.Sub-record.Sub)) > 0 {
			continue
		}
		k := &key{record: *record, isLive: !record.Tombstone, isInTree: isInTree, stale: record.Revision}
		if k.isLive {
			k.stale--
		}
		r.keys[record.Key], r.head = k, max(r.head, record.Revision)
	}
}

func (r *rescuer) eachStep(visit func(*raftlog.Step)) {
	for _, run := range r.runs {
		for entry := range r.Log.Between(run.First, run.Last) {
			if r.ctx.Err() != nil {
				return
			}
			visit(r.cursor.Step(&entry, r.Log))
		}
	}
}

// isWrittenOver reports whether a revision that neither the tree nor the log shows may have changed a key.
// Compaction leaves one record of each, so one in the tree has no other up to there.
func (r *rescuer) isWrittenOver(k *key, last int64) bool {
	if !k.isInTree {
		return k.record.Revision < last
	}
	return r.DB.History.LostIn(max(k.record.Revision, r.DB.State.FinishedCompaction+1), last)
}

func (r *rescuer) collect() *Rescued {
	var live []*key
	for _, k := range r.keys {
		// A revoke deletes its keys, so one whose lease is gone comes from a stale page.
		isExpired := !k.isInTree && k.record.Lease != 0 && r.control.Lease(k.record.Lease) == model.No
		if k.isLive && !isExpired {
			live = append(live, k)
		}
	}
	// Guesses come last, in the order of their entries.
	order := func(k *key) int64 {
		if k.isGuessed {
			return r.head + 1 + k.record.Revision
		}
		return k.record.Revision
	}
	slices.SortFunc(live, func(a, b *key) int {
		return cmp.Or(cmp.Compare(order(a), order(b)), cmp.Compare(a.record.Sub, b.record.Sub))
	})
	rescued, builder, head := &Rescued{}, keyspace.NewBuilder(r.Table), max(r.head, 1)
	for _, k := range live {
		if k.isGuessed {
			head++
			k.record.Revision, k.record.Create = head, cmp.Or(k.record.Create, head)
		}
		if builder.AddInterned(&k.record); k.isTouched || r.isWrittenOver(k, r.loggedFrom) {
			rescued.Doubtful = append(rescued.Doubtful, k.record.Key)
		}
	}
	rescued.Keys = builder.Finish(keyspace.Bounds{Compacted: head, Head: head})
	return rescued
}
