package report

import (
	"errors"
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// KeyValue is one key that get found.
type KeyValue struct {
	Key
	CreateRevision int64   `json:"create_revision"`
	ModRevision    int64   `json:"mod_revision"`
	Version        int64   `json:"version"`
	Lease          *string `json:"lease"`
	// Salvaged is set if it comes from an unreachable page, and may be stale or never committed.
	Salvaged bool   `json:"salvaged"`
	Value    *Value `json:"value,omitempty"`
}

// GetSummary closes the output of get.
type GetSummary struct {
	Member   string `json:"member"`
	Revision *int64 `json:"revision"`
	Total    int    `json:"total"`
	// Certain is false if damage could change the answer. Notes then says which.
	Certain bool     `json:"certain"`
	Notes   []string `json:"notes"`
}

// GetOptions say what Get looks up.
type GetOptions struct {
	Keys      request.Span
	Revision  int64 // 0 for the head
	Raw       bool  // leave Kubernetes objects undecoded
	CountOnly bool
}

// Get streams the keys of the case's only member, in byte order.
func (b *Builder) Get(options GetOptions, emit func(*KeyValue) error) (*GetSummary, error) {
	m := b.Members[0]
	at, err := revisionToRead(m, options.Revision)
	if err != nil {
		return nil, err
	}
	keys := m.DB.History
	summary := &GetSummary{Member: m.Name, Notes: []string{}}
	// Damage before this revision cannot change the answer, because the one key was written later.
	since := int64(1)
	if at <= keys.Head {
		summary.Revision = &at
	}
	for _, key := range b.Table.InSpan(options.Keys) {
		record, salvaged := newest(m.DB, key, at)
		if last := keys.Last(key, at); last != nil && len(options.Keys.End) == 0 {
			since = last.Revision
		}
		if record == nil || record.Tombstone {
			continue
		}
		summary.Total++
		if options.CountOnly || b.Limit > 0 && summary.Total > b.Limit {
			continue
		}
		row := &KeyValue{
			Key:            b.key(b.Table.Key(key)),
			CreateRevision: record.Create, ModRevision: record.Revision, Version: record.Version,
			Lease: leaseID(record.Lease), Salvaged: salvaged, Value: b.storedValue(record, !options.Raw),
		}
		if err := errors.Join(b.Ctx.Err(), emit(row)); err != nil {
			return nil, err
		}
	}
	summary.Notes = append(summary.Notes, doubtsOfGet(m.DB, since, at, options.Revision == 0)...)
	summary.Certain = len(summary.Notes) == 0
	return summary, nil
}

// doubtsOfGet words each damage that could change an answer which rests on the revisions since to at.
func doubtsOfGet(db *member.Backend, since, at int64, wantsHead bool) (doubts []string) {
	const incomplete, wrong = "The answer may be incomplete or out of date. ", "The answer may be wrong. "
	if db.History.LostIn(since, at) {
		doubts = append(doubts, incomplete+"Unreadable: "+diagnose.LostRevisions(db.History)+".")
	}
	// A break in any key counts, since a changed name moves a record from one key to another. So does
	// a break after at, since a changed record may show only when the next one fails to follow it.
	if breaks := db.StreamBreaks; breaks.Last >= since {
		revision := breaks.First
		if revision < since {
			revision = breaks.Last
		}
		doubts = append(doubts, wrong+fmt.Sprintf(
			"The db is corrupt: revision %d is absent or does not follow from the ones before it.", revision))
	}
	if db.BadChecksum {
		doubts = append(doubts, wrong+"The saved snapshot fails its checksum, so some of its bytes changed.")
	}
	for _, damage := range db.Damage {
		if damage.Kind == bolt.OneMeta && wantsHead {
			doubts = append(doubts, incomplete+"In the db, "+damage.Reason+".")
		}
	}
	return doubts
}

func revisionToRead(m *member.Member, asked int64) (int64, error) {
	switch {
	case m.FromDigest:
		return 0, errors.New(m.Name + " is a digest, which holds no values")
	case m.DB == nil:
		return 0, errors.New(m.Name +
			" has no db; its log can be read with the wal command, or turned into a db with recover")
	case asked == 0 && !m.HasHead():
		return 1 << 62, nil
	case asked == 0:
		return m.DB.History.Head, nil
	case asked < m.DB.History.Compacted:
		return 0, fmt.Errorf("revision %d is compacted on %s, which holds %d and later; "+
			"timeline --key also reads the log", asked, m.Name, m.DB.History.Compacted)
	case asked > m.DB.History.Head && m.HasHead():
		return 0, fmt.Errorf("revision %d is in the future of %s, which is at %d", asked, m.Name, m.DB.History.Head)
	}
	return asked, nil
}

func newest(db *member.Backend, key keyspace.KeyID, at int64) (record *keyspace.Record, salvaged bool) {
	record = db.History.Last(key, at)
	if db.Salvaged != nil {
		if other := db.Salvaged.Last(key, at); other != nil && (record == nil || other.Revision > record.Revision) {
			return other, true
		}
	}
	return record, false
}
