package clock

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/gardener"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/testimony"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// notedBefore is the anchor of a time that was noted before a write. If isFresh, it was noted for that write.
func notedBefore(place int64, host Host, at time.Time, isFresh bool) anchor {
	a := anchor{Bounds: Bounds{Earliest: at, likely: at}, place: place, host: host}
	if isFresh {
		a.Latest = at.Add(longestWrite + cutOff(at))
	}
	return a
}

// notedAfter is the anchor of a time that was noted after a write, which then took some time to apply.
func notedAfter(place int64, host Host, at time.Time, took time.Duration, isFresh bool) anchor {
	a := anchor{Bounds: Bounds{Latest: at.Add(cutOff(at))}, place: place, host: host}
	if isFresh {
		a.Earliest, a.likely = at.Add(-took-longestWrite), at.Add(-took)
	}
	return a
}

// cutOff is what a time may have lost if it was written in whole seconds.
func cutOff(at time.Time) time.Duration {
	if at.Nanosecond() == 0 {
		return time.Second
	}
	return 0
}

// appendStamps adds the anchors of one value. proposer is 0 if it is not known.
func appendStamps(anchors []anchor, place int64, key, value []byte, proposer uint16, isNew bool) []anchor {
	stamps := kube.StampsOf(value)
	isRenewal := !stamps.Renewed.IsZero() && kube.IsLeaseKey(key)
	// A change need not move any of these times, so only a creation and a renewal are sure to be fresh.
	if at := stamps.Latest(); !at.IsZero() {
		isFresh := isNew || isRenewal && !stamps.Managed.IsZero()
		anchors = append(anchors, notedBefore(place, Host{Kind: APIServer, Member: uint64(proposer)}, at, isFresh))
	}
	if isRenewal {
		// Components call themselves HOST_UUID, and a kubelet by its node.
		name, _, _ := strings.Cut(stamps.Holder, "_")
		host := Host{Kind: Holder, Name: name}
		if bytes.Contains(key, []byte("/leases/kube-node-lease/")) {
			host.Kind = Node
		}
		a := notedBefore(place, host, stamps.Renewed, true)
		a.renews = stamps.Holder + "\x00" + string(key)
		anchors = append(anchors, a)
	}
	return anchors
}

// entryAxis reads the objects that entries put. One that lost its comparison still shows when it was sent.
func (c *Clock) entryAxis(m *member.Member, given []anchor) *axis {
	log := m.OwnLog()
	if log == nil || !m.HasPayloads() {
		return givenAxis(given)
	}
	var cursor raftlog.Cursor
	first, x := log.First(), givenAxis(given)
	x.blocks = int((log.Last()-first)/blockSize) + 1
	x.blockOf = func(place int64) int { return min(int((max(uint64(place), first)-first)/blockSize), x.blocks-1) }
	x.read = func(block int) (anchors []anchor) {
		if !c.isKubernetes() {
			return nil
		}
		from := first + uint64(block)*blockSize
		for entry := range log.Between(from, from+blockSize-1, wal.Txn) {
			step := cursor.Step(&entry, log)
			if key, revision := step.Op.Guard(); key != nil {
				anchors = appendStamps(anchors, int64(entry.Index), key, step.Op.Success[0].Value, step.Proposer(), revision == 0)
			}
		}
		return anchors
	}
	return x
}

func (c *Clock) revisionAxis(m *member.Member, given []anchor) *axis {
	if !m.HasValues() || m.DB.History.Len() == 0 {
		return givenAxis(given)
	}
	keys, x := m.DB.History, givenAxis(given)
	x.blocks = (keys.Len()-1)/blockSize + 1
	x.blockOf = func(revision int64) int { return min(keys.Search(revision)/blockSize, x.blocks-1) }
	x.read = func(block int) (anchors []anchor) {
		for at := block * blockSize; at < min((block+1)*blockSize, keys.Len()); at++ {
			record := keys.At(at)
			if m.Chain != nil && record.Sub == 0 {
				anchors = appendArrival(anchors, m.Chain.Arrivals, record.Revision)
			}
			if !record.Tombstone && c.isKubernetes() {
				value, _ := keys.Table.Value(record)
				anchors = appendStamps(anchors, record.Revision, keys.Table.Key(record.Key), value, 0, record.Version == 1)
			}
		}
		return anchors
	}
	return x
}

// appendArrival adds when Gardener's sidecar got a revision, if a delta has it.
func appendArrival(anchors []anchor, arrivals []member.Arrival, revision int64) []anchor {
	at, isKnown := slices.BinarySearchFunc(arrivals, revision, func(a member.Arrival, r int64) int { return cmp.Compare(a.Revision, r) })
	if !isKnown {
		return anchors
	}
	arrival := arrivals[at]
	a := notedAfter(revision, Host{Kind: Sidecar}, arrival.At, 0, arrival.IsFresh)
	if !arrival.IsFresh && !arrival.NotBefore.IsZero() && !arrival.NotBefore.After(arrival.At) {
		a.Earliest, a.likely = arrival.NotBefore.Add(-longestWrite), arrival.At
	}
	return append(anchors, a)
}

// givenAxis has only anchors that need no reading.
func givenAxis(given []anchor) *axis {
	slices.SortStableFunc(given, byPlace)
	return &axis{given: given, blockOf: func(int64) int { return 0 }}
}

// startAnchors date each start by the request with which the member announced itself. That can wait for a leader.
func startAnchors(m *member.Member) (anchors []anchor) {
	for _, event := range m.Events {
		if year := event.Time.Year(); event.Kind == member.Started && m.OwnLog() != nil && year >= 2014 && year <= 2200 {
			anchors = append(anchors, notedBefore(int64(event.Index), Host{Kind: EtcdServer, Member: event.Member.ID}, event.Time, false))
		}
	}
	return anchors
}

// markAnchors places the marks of a member's own runs.
func markAnchors(m *member.Member, marks []testimony.Mark) (atEntries, atRevisions []anchor) {
	marks = slices.DeleteFunc(slices.Clone(marks), func(mark testimony.Mark) bool { return !slices.Contains(m.Runs, mark.Run) })
	indexOf := placesIn(m, marks)
	for _, mark := range marks {
		host := Host{Kind: EtcdServer, Member: m.ID()}
		switch index := indexOf[markPlace{mark.Place, mark.Number}]; {
		case mark.Number > 1<<62 && mark.Place != testimony.AtRequest:
		case mark.Place == testimony.AtRevision:
			atRevisions = append(atRevisions, notedAfter(int64(mark.Number), host, mark.Time, mark.Took, mark.IsFresh))
		case mark.Place == testimony.AtIndex:
			atEntries = append(atEntries, notedAfter(int64(mark.Number), host, mark.Time, mark.Took, mark.IsFresh))
		case index == 0:
		case mark.Place == testimony.AtTerm:
			atEntries = append(atEntries, notedBefore(int64(index), host, mark.Time, true))
		default:
			atEntries = append(atEntries, notedAfter(int64(index), host, mark.Time, mark.Took, mark.IsFresh))
		}
	}
	return atEntries, atRevisions
}

type markPlace struct {
	place  testimony.Place
	number uint64
}

// placesIn finds the first entry of the log that each term, compaction and marked request stands for.
func placesIn(m *member.Member, marks []testimony.Mark) map[markPlace]uint64 {
	indexOf, isMarked := map[markPlace]uint64{}, map[uint64]bool{}
	log := m.OwnLog()
	if log == nil || len(marks) == 0 {
		return nil
	}
	note := func(place testimony.Place, number, index uint64) {
		indexOf[markPlace{place, number}] = cmp.Or(indexOf[markPlace{place, number}], index)
	}
	for all := log.Stretches; len(all) > 1; all = all[1:] {
		if all[1].Term != all[0].Term && all[1].First == all[0].Last+1 {
			note(testimony.AtTerm, all[1].Term, all[1].First)
		}
	}
	for _, event := range m.Events {
		if event.Kind == member.Compacted {
			note(testimony.AtCompaction, uint64(event.Revision), event.Index)
		}
	}
	for _, mark := range marks {
		if mark.Place == testimony.AtRequest && m.HasPayloads() {
			isMarked[mark.Number] = true
		}
	}
	if len(isMarked) == 0 {
		return indexOf
	}
	var cursor raftlog.Cursor
	for entry := range log.Between(0, log.Last()) {
		if id := cursor.Step(&entry, log).ID; isMarked[id] {
			note(testimony.AtRequest, id, entry.Index)
		}
	}
	return indexOf
}

var (
	// k3s and rke2 end a backup's name with Unix seconds. OpenShift writes the host's local time.
	unixName  = regexp.MustCompile(`^(?:etcd-snapshot|on-demand)-.*-(1\d{9})(?:\.\w+)*$`)
	localName = regexp.MustCompile(`^snapshot_(\d{4}-\d\d-\d\d_\d{6})`)
)

// InName returns when a backup was taken by its file's name, or zero. zone is that of its host, or nil.
func InName(file string, zone *time.Location) (at time.Time) {
	if name, ok := gardener.ParseName(file); ok {
		return name.Created
	} else if parts := unixName.FindStringSubmatch(file); parts != nil {
		seconds, _ := strconv.ParseInt(parts[1], 10, 64)
		at = time.Unix(seconds, 0)
	} else if parts := localName.FindStringSubmatch(file); parts != nil && zone != nil {
		at, _ = time.ParseInLocation("2006-01-02_150405", parts[1], zone)
	}
	return at.UTC()
}

// nameAnchors date a backup's head by its name. Gardener chooses that after it takes the snapshot, and the
// others just before.
func nameAnchors(m *member.Member, zone *time.Location) []anchor {
	if m.Log != nil || !m.HasValues() || !m.HasHead() {
		return nil
	}
	at, head, host := InName(m.DB.File, zone), m.WithoutDeltas().DB.History.Head, Host{Kind: EtcdServer}
	// OpenShift's script packs other files first.
	const preparation = time.Minute
	switch {
	case at.IsZero():
		return nil
	case m.Chain != nil:
		return []anchor{notedAfter(head, Host{Kind: Sidecar}, at, 0, false)}
	}
	return []anchor{notedAfter(head, host, at.Add(preparation), 0, false), notedBefore(head+1, host, at, false)}
}

// fileAnchors date entries by when files were last changed. It returns none unless those times are shown not to
// be of a copy: they ascend with the entries, and lie further apart than copying would leave them.
func fileAnchors(m *member.Member) []anchor {
	var snaps, segments []anchor
	add := func(to *[]anchor, files []*evidence.File, name string, index uint64, isFresh bool) {
		at := slices.IndexFunc(files, func(f *evidence.File) bool { return f.Name == name })
		if at >= 0 && index != 0 && files[at].Modified.Year() >= 2014 && files[at].Modified.Year() <= 2200 {
			// Archives keep whole seconds, and must give the same answer.
			modified := files[at].Modified.Truncate(time.Second).UTC()
			*to = append(*to, notedAfter(int64(index), Host{Kind: EtcdServer, Member: m.ID()}, modified, 0, isFresh))
		}
	}
	for _, file := range m.Snaps {
		if file.Snapshot != nil {
			add(&snaps, m.Files.Snaps, file.File, file.Snapshot.Index, !isNearStart(m, file.Snapshot.Index))
		}
	}
	for i, segment := range m.Segments {
		add(&segments, m.Files.WAL, segment.Name, segment.Last, i+1 < len(m.Segments) && !isNearStart(m, segment.Last))
	}
	all := slices.Concat(snaps, segments)
	slices.SortStableFunc(all, byPlace)
	spread := func(a []anchor) time.Duration {
		if len(a) == 0 {
			return 0
		}
		return a[len(a)-1].Latest.Sub(a[0].Latest)
	}
	isInOrder := slices.IsSortedFunc(all, func(a, b anchor) int { return a.Latest.Add(time.Second).Compare(b.Latest) })
	if m.OwnLog() == nil || !isInOrder || spread(snaps) < 5*time.Second && spread(segments) < time.Hour {
		return nil
	}
	return all
}

// isNearStart reports whether a member may have got an entry only when it caught up after a start.
func isNearStart(m *member.Member, index uint64) bool {
	const longestCatchUp = 10_000 // with more to go, it is sent a snapshot
	isReceived := func(s wal.Snapshot) bool { return s.Received && s.Index == index }
	next := m.FirstEvent(index-1, func(e *member.Event) bool { return e.Kind == member.Started && e.Member.ID == m.ID() })
	return next != nil && next.Index-index < longestCatchUp || m.Log != nil && slices.ContainsFunc(m.Log.Snapshots, isReceived)
}
