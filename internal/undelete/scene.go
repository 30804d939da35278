package undelete

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/clock"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/kube/encryption"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
)

// Query chooses deletions. Its zero value chooses all.
type Query struct {
	Keys      *request.Span
	Namespace string
	Span      clock.Span
	// Keyring shows which of an encrypted object's values came before its deletion began. It may be nil.
	Keyring *encryption.Keyring
}

func (q *Query) wants(key []byte) bool {
	if q.Keys != nil && !q.Keys.Contains(key) {
		return false
	} else if q.Namespace == "" {
		return true
	} else if !bytes.Contains(key, []byte(q.Namespace)) {
		return false
	}
	ref, _ := kube.ParseKey(key)
	return ref.Scope() == q.Namespace
}

// Result is what was found.
type Result struct {
	// Member is the one by which a key is live or not. Untied are those of which a part is only assumed to be of its history, and
	// Ignored those that were not used at all.
	Member          *incident.Member
	Untied, Ignored []*incident.Member
	// Deletions are in the order in which they happened.
	Deletions []*Deletion
	Groups    []*Group
	// Recreated counts the keys that were deleted and are live again.
	Recreated int
	// SeenFrom is the revision after which every deletion shows; 0 if no db shows which keys are live.
	SeenFrom int64
	// Sweeps are the entries that may have deleted keys whose names no file holds.
	Sweeps []uint64

	scene *scene
}

// scene is the evidence, as one history.
type scene struct {
	Query
	ctx    context.Context
	in     *incident.Incident
	member *incident.Member
	// past is nil if the member has no keys.
	past *query.History
	// earlier is the same by the member's own files, if a check from a backup begins later than they do; or nil.
	earlier *query.History
	// entries come from the log of logger, which is nil if there is none.
	entries *raftlog.Contiguous
	logger  *incident.Member
	// present is the keys after the entry at index, which may lie beyond the db. later says what those entries did.
	present *keyspace.History
	index   uint64
	later   *logcheck.Alignment

	layers []layer
	trails map[keyspace.KeyID]*trail
	cursor raftlog.Cursor
}

// Find looks through members that were analysed together.
func Find(ctx context.Context, in *incident.Incident, q Query) (*Result, error) {
	if slices.ContainsFunc(in.Members, func(m *incident.Member) bool { return m.Files.Digest != nil }) {
		return nil, errors.New("a digest holds no values; give the members' files")
	}
	s := &scene{Query: q, ctx: ctx, in: in, member: in.Furthest(), trails: map[keyspace.KeyID]*trail{}}
	result := &Result{Member: s.member, scene: s}
	s.findLog()
	if s.logger == nil && !s.member.HasKeys() {
		return nil, errors.New("there is no readable db and no log; recover can rescue what is left of a db")
	}
	if err := s.findPresent(); err != nil {
		return nil, err
	}
	result.Untied, result.Ignored = s.findLayers()
	sweeps := s.readLog()
	if err := s.readFreePages(); err != nil {
		return nil, err
	}
	result.Recreated = s.readLayers()
	result.Sweeps = s.applySweeps(sweeps)
	result.SeenFrom = s.seenFrom()
	result.Deletions = s.inSpan(s.deletions())
	result.Groups = s.groups(result.Deletions)
	return result, cmp.Or(ctx.Err(), s.cursor.Err)
}

// seenFrom is 0 if no db shows the keys at the start of the log's last entries.
func (s *scene) seenFrom() int64 {
	switch {
	case s.index == 0 && !s.member.HasDeltas() || s.entries.First > s.index+1:
		return 0
	case s.past == nil:
		return 1
	}
	return cmp.Or(s.earlier, s.past).ReachesBackTo()
}

// findLog takes the member's entries, or else those of a lone WAL that begins after it.
func (s *scene) findLog() {
	const logEnd = 1 << 62
	s.entries = raftlog.Covering(logEnd, s.in.DurableLogs(s.member)...)
	for other, pair := range s.in.PairsOf(s.member) {
		isLoneWAL := other.HasPayloads() && !other.HasKeys() && other.OwnLog() != nil && other.RestoredAt() == 0
		if s.entries.Last == 0 && isLoneWAL && pair.Relation == crosscheck.Unknown && other.Log.First() > s.member.Applied() {
			s.entries = raftlog.Covering(logEnd, s.in.DurableLogs(other)...)
		}
	}
	if _, log := s.entries.Entry(s.entries.Last); log != nil {
		s.logger = s.in.Where(func(m *incident.Member) bool { return m.Log != nil && m.Log.Log == log.Log })[0]
	}
}

// findPresent replays the entries that the db has yet to apply.
func (s *scene) findPresent() (err error) {
	m := s.member
	s.present, s.later = keyspace.Empty(s.in.Table), &logcheck.Alignment{}
	var start *logcheck.Checkpoint
	switch {
	case s.entries.FromGenesis() && (!m.HasHead() || len(m.DB.History.Lost) > 0):
		start = logcheck.Genesis(s.in.Table)
	case m.HasKeys():
		s.present, s.index = m.DB.History, m.Applied()
		if s.past, err = query.HistoryOf(s.ctx, s.in, m, 0); err != nil {
			return err
		}
		if s.reachesFurtherAlone() {
			if s.earlier, err = query.HistoryOf(s.ctx, s.in, &incident.Member{Checked: m.Checked}, 0); err != nil {
				return err
			}
		}
		if m.HasHead() && s.entries.Last > s.index && s.entries.Covers(s.index, s.entries.Last) {
			start = logcheck.CheckpointAtHead(m.Member, s.entries)
		}
	}
	if start == nil {
		return nil
	}
	goal := logcheck.Goal{Index: s.entries.Last, OlderBehaviour: m.Best().OlderBehaviour, Member: m.ID()}
	replayed, err := logcheck.Replay(s.ctx, s.entries, start, goal)
	if err == nil {
		s.present, s.index, s.later = replayed.History, replayed.Alignment.End(), &replayed.Alignment
	}
	return err
}

func (s *scene) reachesFurtherAlone() bool {
	m := s.member
	hasOwnPast := m.Own != nil && m.Own.Proposal != nil && !m.Own.HasKnownStart() && m.Own.IsClean()
	return hasOwnPast && m.Best() == m.WithPeers && m.Best().IsClean() && m.Own.Alignment.Start() < m.Alignment().Start()
}

// findLayers lists the histories, the most trusted first.
func (s *scene) findLayers() (untied, ignored []*incident.Member) {
	const all = math.MaxInt64
	addDB := func(m *incident.Member, last, tiedTo int64) {
		from := FromDB
		if m.Log == nil && !m.IsDataDir {
			from = FromBackup
		}
		s.layers = append(s.layers, layer{keys: m.DB.History, from: from, member: m, last: last, tiedTo: tiedTo})
	}
	addReplay := func(keys *keyspace.History, after, last int64) {
		s.layers = append(s.layers, layer{keys: keys, from: FromLog, member: s.logger, after: after, last: last, tiedTo: all})
	}
	if s.member.HasValues() {
		addDB(s.member, all, all)
	}
	for _, h := range []*query.History{s.past, s.earlier} {
		if h != nil && h.Replayed() != nil {
			addReplay(h.Replayed(), h.ReplayedFrom, h.ReplayedTo)
		}
	}
	if !s.later.IsEmpty() {
		addReplay(s.present, s.later.FirstRevision(), all)
	}
	for peer, pair := range s.in.PairsOf(s.member) {
		if !peer.HasValues() {
			continue
		} else if pair.Relation == crosscheck.Unrelated || peer.DB.BadChecksum || len(s.in.GarbledAgainst(peer)) > 0 {
			ignored = append(ignored, peer)
			continue
		}
		last, tiedTo := s.sharedWith(peer, pair)
		if addDB(peer, last, tiedTo); tiedTo < min(last, peer.DB.History.Head) {
			untied = append(untied, peer)
		}
	}
	slices.SortStableFunc(s.layers, func(a, b layer) int { return cmp.Compare(a.from, b.from) })
	return untied, ignored
}

// sharedWith returns the last revision of a peer that may be of the member's history, and the last that is.
func (s *scene) sharedWith(peer *incident.Member, pair *crosscheck.Pair) (last, tiedTo int64) {
	last, tiedTo = pair.SharedTo(), pair.SharedTo()
	if last == 0 && !pair.Disagrees() {
		last = peer.DB.History.Head
	}
	if !pair.MaySpanRestore() || pair.Keys == nil {
		return last, tiedTo
	}
	// What the old cluster wrote after the backup that was restored is no part of this history.
	if restored := s.member.RevisionAt(s.member.RestoredAt()); s.member.RestoredAt() != 0 && restored != 0 {
		if last = min(last, restored); restored <= peer.DB.History.Head {
			return last, min(tiedTo, last)
		}
	}
	return last, min(tiedTo, pair.Keys.SharedTo)
}

func (s *scene) isLive(key keyspace.KeyID) bool { return s.present.Get(key, s.present.Head) != nil }

// alignmentOf returns the one that speaks for an entry.
func (s *scene) alignmentOf(index uint64) *logcheck.Alignment {
	if !s.later.IsEmpty() && index > s.later.Start() {
		return s.later
	} else if s.earlier != nil && index <= s.member.Alignment().Start() {
		return s.earlier.Alignment()
	}
	return s.member.Alignment()
}

// outcomeOf says what an entry did. revision is the one that it made, or 0.
func (s *scene) outcomeOf(index uint64) (outcome model.Outcome, revision int64) {
	a := s.alignmentOf(index)
	if outcome = a.Outcome(index); outcome == model.Wrote {
		revision = a.Revision(index-1) + 1
	}
	return outcome, revision
}

// indexOf returns the entry that made a revision, or 0.
func (s *scene) indexOf(revision int64) uint64 {
	index := cmp.Or(s.later.Index(revision), s.member.Alignment().Index(revision))
	if index == 0 && s.earlier != nil {
		return s.earlier.Alignment().Index(revision)
	}
	return index
}

// isWhole reports whether the layers hold all records of a revision.
func (s *scene) isWhole(revision int64) bool {
	if !s.later.IsEmpty() && revision > s.later.FirstRevision() {
		return true
	}
	isWhole := s.past != nil && s.past.IsWhole(revision) || s.earlier != nil && s.earlier.IsWhole(revision)
	return isWhole && !s.present.LostIn(revision, revision)
}

// when dates a write by its revision or its entry, either of which may be 0.
func (s *scene) when(revision int64, index uint64) clock.Bounds {
	switch {
	case revision != 0 && s.past != nil && revision <= s.member.DB.History.Head:
		return s.in.Clock.Revision(s.member, revision)
	case index != 0 && s.logger != nil:
		return s.in.Clock.Entry(s.logger, index)
	}
	return clock.Bounds{}
}
