package query

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/clock"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// Lookup is what one member held for some keys.
type Lookup struct {
	Member *incident.Member
	// Revision is 0 if the head was asked for and is unreadable.
	Revision int64
	Found    []Found // in byte order

	// Unknown lists the keys that may have had a value which a purged log does not show, and Sweep is an
	// entry that may have deleted further ones, or 0.
	Unknown []keyspace.KeyID
	Sweep   uint64

	// The rest is damage that could change the answer.
	HasUnreadable bool
	// Break is a revision that does not follow from the ones before it, or 0.
	Break int64
	// LostMeta is set if the newest commit may be gone with a meta page.
	LostMeta *bolt.Damage
}

// Found is a key's value. One that IsSalvaged lies in an unreachable page, and may be stale.
type Found struct {
	Record     *keyspace.Record
	IsSalvaged bool
}

// Get looks keys up on a member, at a revision or else at the head.
func Get(m *incident.Member, span request.Span, revision int64) (*Lookup, error) {
	at, err := revisionToRead(m, revision)
	if err != nil {
		return nil, err
	}
	keys, lookup := m.DB.History, &Lookup{Member: m}
	if at <= keys.Head {
		lookup.Revision = at
	}
	// Damage before this revision cannot change the answer, because the one key was written later.
	since := int64(1)
	for _, key := range keys.Table.InSpan(span) {
		if last := keys.Last(key, at); last != nil && len(span.End) == 0 {
			since = last.Revision
		}
		if found := newest(m.DB, key, at); found.Record != nil && !found.Record.Tombstone {
			lookup.Found = append(lookup.Found, found)
		}
	}
	lookup.HasUnreadable = keys.LostIn(since, at)
	// A break in any key counts, since a changed name moves a record from one key to another. So does
	// a break after at, since a changed record may show only when the next one fails to follow it.
	for _, broken := range []int64{m.DB.StreamBreaks.Last, m.DB.StreamBreaks.First} {
		if broken >= since {
			lookup.Break = broken
		}
	}
	for _, damage := range m.DB.Damage {
		if damage.Kind == bolt.OneMeta && revision == 0 {
			lookup.LostMeta = &damage
		}
	}
	return lookup, nil
}

// GetCompacted looks keys up at a compacted revision, by a replay of the member's log.
func GetCompacted(
	ctx context.Context, in *incident.Incident, m *incident.Member, span request.Span, revision int64,
) (*Lookup, error) {
	h, err := HistoryOf(ctx, in, m, revision)
	if err != nil {
		return nil, err
	}
	keys, past := h.keysAt(revision)
	if keys == nil {
		return nil, &CompactedError{m.Name, revision, m.DB.History.Compacted, h.ReplayedFrom, h.ReplayedTo}
	}
	lookup := &Lookup{Member: m, Revision: revision}
	isSettled := false // a single key that the log names has no unknown neighbours
	for _, key := range in.Table.InSpan(span) {
		if record := keys.Get(key, revision); record != nil {
			lookup.Found = append(lookup.Found, Found{Record: record})
		} else if past != nil && past.Unknown[key] {
			lookup.Unknown = append(lookup.Unknown, key)
		}
		isSettled = past == nil || len(span.End) == 0 && (past.IsKnown(key) || past.Unknown[key])
	}
	if past != nil && !isSettled {
		lookup.Sweep = past.SweepOf(span)
	}
	return lookup, nil
}

// GetAround looks keys up at the likely revision of a moment. isSteady is set if the answer is known to be the
// same at both of its ends.
func GetAround(
	ctx context.Context, in *incident.Incident, m *incident.Member, span request.Span, moment clock.Moment,
) (lookup *Lookup, isSteady bool, err error) {
	get := func(revision int64) (*Lookup, error) {
		if m.HasValues() && revision < m.DB.History.Compacted {
			return GetCompacted(ctx, in, m, span, revision)
		}
		return Get(m, span, revision)
	}
	if lookup, err = get(moment.Likely); err != nil {
		return nil, false, err
	}
	isSame := func(revision int64) bool {
		other, err := get(revision)
		return err == nil && slices.EqualFunc(other.Found, lookup.Found, func(a, b Found) bool { return a.Record.Same(b.Record) })
	}
	return lookup, moment.IsSure && isSame(moment.Earliest) && isSame(moment.Latest), nil
}

// CompactedError means that a revision was asked for that the db no longer holds.
type CompactedError struct {
	Member              string
	Revision, Compacted int64
	// ReplayedFrom and ReplayedTo are the revisions that its log gives, or 0.
	ReplayedFrom, ReplayedTo int64
}

func (e *CompactedError) Error() string {
	text := fmt.Sprintf("revision %d is compacted on %s, which holds %d and later", e.Revision, e.Member, e.Compacted)
	switch {
	case e.ReplayedTo == 0:
		return text
	case e.ReplayedFrom < e.Revision && e.Revision < e.ReplayedTo:
		return text + "; its log does not prove which entry made that revision"
	}
	return fmt.Sprintf("%s; its log gives %d to %d", text, e.ReplayedFrom, e.ReplayedTo)
}

func revisionToRead(m *incident.Member, asked int64) (int64, error) {
	switch {
	case m.Files.Digest != nil:
		return 0, errors.New(m.Name + " is a digest, which holds no values")
	case m.DB == nil:
		return 0, errors.New(m.Name +
			" has no db; its log can be read with the wal command, or turned into a db with recover")
	case asked == 0 && !m.HasHead():
		return 1 << 62, nil // past whatever can be read
	case asked == 0:
		return m.DB.History.Head, nil
	case asked < m.DB.History.Compacted:
		return 0, &CompactedError{Member: m.Name, Revision: asked, Compacted: m.DB.History.Compacted}
	case asked > m.DB.History.Head && m.HasHead():
		return 0, fmt.Errorf("revision %d is in the future of %s, which is at %d", asked, m.Name, m.DB.History.Head)
	}
	return asked, nil
}

func newest(db *member.Backend, key keyspace.KeyID, at int64) Found {
	record := db.History.Last(key, at)
	if db.Salvaged != nil {
		if other := db.Salvaged.Last(key, at); other != nil && (record == nil || other.Revision > record.Revision) {
			return Found{other, true}
		}
	}
	return Found{Record: record}
}
