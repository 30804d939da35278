package report

import (
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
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

// GetOptions say how StreamKeys shows what was found.
type GetOptions struct {
	Options
	Raw       bool // leave Kubernetes objects undecoded
	CountOnly bool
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
			Key: v.key(v.Table.Key(record.Key)), CreateRevision: record.Create,
			ModRevision: record.Revision, Version: record.Version,
			Lease: leaseID(record.Lease), Salvaged: found.IsSalvaged, Value: v.storedValue(record, !options.Raw),
		})
		if err != nil {
			return nil, err
		}
	}
	caveats := caveatsOf(lookup)
	return &GetSummary{
		Member: lookup.Member.Name, Revision: prose.Known(lookup.Revision), Total: len(lookup.Found),
		Certain: len(caveats) == 0, Notes: caveats,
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
