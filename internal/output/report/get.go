package report

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
)

// KeyValue is one key that get found.
type KeyValue struct {
	Key
	// CreateRevision and Version are null if they depend on what was before a purged log.
	CreateRevision *int64  `json:"create_revision"`
	ModRevision    int64   `json:"mod_revision"`
	Version        *int64  `json:"version"`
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
	// Certain is false if damage, or what a purged log lacks, could change the answer. Notes then says which.
	Certain bool     `json:"certain"`
	Notes   []string `json:"notes"`
}

// GetOptions say how StreamKeys shows what was found.
type GetOptions struct {
	Options
	Raw       bool // leave Kubernetes objects undecoded
	CountOnly bool
	// Doubts are further reasons why the answer is not certain.
	Doubts []string
}

// StreamKeys emits the keys that a lookup found.
func StreamKeys(
	in *incident.Incident, lookup *query.Lookup, options GetOptions, emit func(*KeyValue) error,
) (*GetSummary, error) {
	v := newView(in, options.Options)
	for i, found := range lookup.Found {
		if options.CountOnly || v.isOverLimit(i+1) {
			break
		}
		record := found.Record
		err := emit(&KeyValue{
			Key: v.key(v.Table.Key(record.Key)), CreateRevision: prose.Known(record.Create),
			ModRevision: record.Revision, Version: prose.Known(record.Version),
			Lease: leaseID(record.Lease), Salvaged: found.IsSalvaged, Value: v.storedValue(record, !options.Raw),
		})
		if err != nil {
			return nil, err
		}
	}
	caveats := slices.Concat(caveatsOf(lookup), v.unknownKeys(lookup), options.Doubts)
	return &GetSummary{
		Member: lookup.Member.Name, Revision: prose.Known(lookup.Revision), Total: len(lookup.Found),
		Certain: len(caveats)+len(v.sealed) == 0, Notes: v.allNotes(caveats...),
	}, nil
}

// caveatsOf words each damage that could change an answer.
func caveatsOf(lookup *query.Lookup) []string {
	const incomplete, wrong = "The answer may be incomplete or out of date. ", "The answer may be wrong. "
	db, caveats := lookup.Member.DB, []string{}
	if lookup.HasUnreadable {
		caveats = append(caveats, incomplete+"Unreadable: "+diagnose.LostRevisions(db.History)+".")
	}
	if lookup.Break != 0 {
		caveats = append(caveats, wrong+fmt.Sprintf(
			"The db is corrupt: revision %d is absent or does not follow from the ones before it.", lookup.Break))
	}
	if db.BadChecksum {
		caveats = append(caveats, wrong+"The saved snapshot fails its checksum, so some of its bytes changed.")
	}
	if lookup.LostMeta != nil {
		caveats = append(caveats, incomplete+"In the db, "+lookup.LostMeta.Reason+".")
	}
	return caveats
}

// unknownKeys words what a purged log cannot show of a compacted revision.
func (v *view) unknownKeys(lookup *query.Lookup) (notes []string) {
	const mostNamed, remedy = 3, " A backup from that time would show it."
	var named []string
	for _, key := range lookup.Unknown[:min(len(lookup.Unknown), mostNamed)] {
		named = append(named, v.key(v.Table.Key(key)).Text())
	}
	if more := len(lookup.Unknown) - len(named); more > 0 {
		named = append(named, prose.Count(more, "other key"))
	}
	if len(named) > 0 {
		notes = append(notes, "Cannot tell what "+prose.And(named)+" held at that revision: it is compacted, "+
			"and the log does not show the write."+remedy)
	}
	if lookup.Sweep != 0 {
		notes = append(notes, fmt.Sprintf(
			"There may have been further keys: entry %d may have deleted some that were written before the log starts.",
			lookup.Sweep)+remedy)
	}
	return notes
}
