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
	// DB may be nil.
	DB *member.Backend
	// Runs are the committed entries, in order, with gaps between them.
	Runs []*raftlog.Contiguous
	// HasEnd is set if no revision of DB is newer than the newest on any of its pages.
	HasEnd bool
	// HasEarlierState is set if the leases and the applied index of DB may be older than its newest pages.
	HasEarlierState bool
	// Others are histories that seem to be the same, such as older backups. They prove nothing.
	Others []*keyspace.History
}

// Rescued is the state after the last committed entry, as well as it can be told.
type Rescued struct {
	// Keys holds each key's last value, and no past.
	Keys     *keyspace.History
	Doubtful []keyspace.KeyID
	Index    uint64
	Control  *model.ControlState
	// Bridged are the first entries after those of the DB that no run holds, if one holds later ones.
	Bridged raftlog.Run
	// Newest is the highest revision that a record or a guard shows.
	Newest int64
}

// key is what is taken to be the state of one key.
type key struct {
	record keyspace.Record
	isLive bool
	// isInTree is set if the record is one that the db's tree leads to, and isGuessed if the log gave it.
	isInTree, isGuessed bool
	// isBorrowed is set if it is from one of the Others.
	isBorrowed bool
	// reflects is the last entry whose effect the record from a page already has.
	reflects uint64
	// isLogged is set if some entry asks for the record's value.
	isLogged bool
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
	// sorted is all keys in byte order, once a range delete needs them.
	sorted []keyspace.KeyID
	// revoked holds the leases whose last entry so far is a revoke.
	revoked map[int64]bool
	// followed is the last entry so far, and runStart the first since the last gap.
	followed, runStart uint64
	// tree is the records of DB that are sure, and its holes.
	tree *keyspace.History
	// hasHead is set if the newest revision of the tree is that of the applied index.
	hasHead bool
	// earliest is the last entry whose effect even a key without a record has.
	earliest uint64
	// head is the highest revision that anything shows.
	head int64
	// loggedFrom is a revision after which every other stems from the last of the runs.
	loggedFrom int64
	// entryBefore returns the last entry that is known to lie before a revision.
	entryBefore func(revision int64) uint64
	control     *model.ControlState
	err         error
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
		revoked: map[int64]bool{},
		head:    remains.DB.History.Head, loggedFrom: math.MaxInt64, control: model.ControlStateOf(remains.DB.State),
	}
	index, bridged := r.DB.State.ConsistentIndex, raftlog.Run{}
	for _, run := range r.Runs {
		if run.First > index+1 && index != 0 && bridged.First == 0 {
			bridged = raftlog.Run{First: index + 1, Last: run.First - 1}
		}
		index = max(index, run.Last)
	}
	r.tree = withWholeRevisions(r.DB.History, r.DB.Salvaged, r.HasEnd)
	isLater := func(other *keyspace.History) bool { return other.Head > r.tree.Head }
	r.hasHead = !r.tree.LostIn(r.tree.Head+1, bolt.Unbounded)
	isOutrun := r.hasHead && slices.ContainsFunc(r.Others, isLater)
	if !r.DB.CanRead("lease") {
		r.control.OtherLeases = model.Maybe
	}
	if isOutrun || r.hasHead && bridged.First != 0 {
		behind := *r.tree
		behind.Lost = append(slices.Clone(behind.Lost), keyspace.Range{First: behind.Head + 1, Last: bolt.Unbounded})
		r.tree = &behind
	}
	r.pool(r.tree, true)
	if r.DB.Salvaged != nil {
		r.pool(r.DB.Salvaged, false)
	}
	for _, other := range r.Others {
		r.borrow(other)
	}
	r.placeInLog()
	r.mendValues()
	r.eachStep(r.follow)
	if isOutrun || r.HasEarlierState {
		r.control.OtherLeases = model.Maybe
	}
	rescued := r.collect()
	rescued.Index, rescued.Control, rescued.Bridged = index, r.control, bridged
	return rescued, cmp.Or(ctx.Err(), r.cursor.Err, r.err)
}

// pool keeps the newest record of each key.
func (r *rescuer) pool(records *keyspace.History, isInTree bool) {
	for record := range records.Between(0, math.MaxInt64) {
		r.offer(key{record: *record, isInTree: isInTree})
	}
}

func (r *rescuer) offer(k key) {
	if known := r.keys[k.record.Key]; known != nil && keyspace.Order(&known.record, &k.record) >= 0 {
		return
	}
	if k.isLive, k.stale = !k.record.Tombstone, k.record.Revision; k.isLive {
		k.stale--
	}
	r.keys[k.record.Key], r.head = &k, max(r.head, k.record.Revision)
}

// borrow takes from another history what it has for the holes, and drops the stale records that it refutes.
func (r *rescuer) borrow(other *keyspace.History) {
	isWhole := len(other.Lost) == 0
	for id, k := range r.keys {
		// The record's key was deleted, and compaction has erased both.
		if !k.isInTree && isWhole && other.Compacted >= k.record.Revision && other.Last(id, other.Head) == nil {
			k.isLive = false
		}
	}
	// A key that the tree lacks was deleted, or else rewritten in a hole. Few keys are in small holes.
	since := keyspace.Range{First: other.Head + 1, Last: max(r.head, other.Head+1)}
	lost := int64(0)
	for _, hole := range keyspace.Within(r.tree.Lost, since) {
		lost += hole.Last - hole.First + 1
	}
	isMostlyLost := 2*lost > since.Last-since.First
	for record := range other.Between(0, math.MaxInt64) {
		isLast := other.Last(record.Key, other.Head) == record
		if isLast && (isMostlyLost || record.Tombstone || r.tree.LostIn(record.Revision, record.Revision)) {
			r.offer(key{record: *record, isBorrowed: true})
		}
	}
}

func (r *rescuer) eachStep(visit func(*raftlog.Step)) {
	for _, run := range r.Runs {
		for index := run.First; index <= run.Last && r.ctx.Err() == nil; index++ {
			visit(r.cursor.StepAt(run, index))
		}
	}
}

// isWrittenOver reports whether a revision that neither the tree nor the log shows may have changed a key.
// Compaction leaves one record of each, so one in the tree has no other up to there.
func (r *rescuer) isWrittenOver(k *key, last int64) bool {
	if !k.isInTree {
		return k.isBorrowed || k.record.Revision < last
	}
	return r.tree.LostIn(max(k.record.Revision, r.DB.State.FinishedCompaction+1), last)
}

func (r *rescuer) collect() *Rescued {
	var live []*key
	for _, k := range r.keys {
		// A revoke deletes its keys, so one whose lease is gone comes from a stale page.
		isExpired := !k.isInTree && k.record.Lease != 0 && r.control.Lease(k.record.Lease) == model.No
		// A guard can suggest that a key is live, although no record and no later put gives it a value.
		if k.isLive && !isExpired && k.record.Source != 0 {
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
	rescued, builder, head := &Rescued{Newest: r.head}, keyspace.NewBuilder(r.Table), max(r.head, 1)
	for _, k := range live {
		if k.isGuessed {
			head++
			k.record.Revision, k.record.Create = head, cmp.Or(k.record.Create, head)
		}
		builder.AddInterned(&k.record)
		if k.isTouched || r.isWrittenOver(k, r.loggedFrom) || r.hasBlankSector(&k.record) {
			rescued.Doubtful = append(rescued.Doubtful, k.record.Key)
		}
	}
	rescued.Keys = builder.Finish(keyspace.Bounds{Compacted: head, Head: head})
	return rescued
}
