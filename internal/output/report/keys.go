package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// Keys is how the members' live keys differ.
type Keys struct {
	// Total counts the keys that are missing somewhere or have other value bytes.
	Total int `json:"total"`
	Counts
	// Undecided counts keys that lie in an unreadable range, or cannot be brought to the index.
	Undecided       int           `json:"undecided"`
	RaftIndex       *uint64       `json:"raft_index"`
	HeadAgainstHead *int          `json:"head_against_head"`
	ComparedAt      []ComparedAt  `json:"compared_at"`
	ByPrefix        []PrefixCount `json:"by_prefix"`
	// Impact splits Total, as far as the keys are Kubernetes'.
	Impact      []Impact     `json:"impact"`
	Differences []Difference `json:"differences"`
}

// Counts splits differing keys by how they differ. Missing and extra are seen from the reference:
// the first member that is not proved wrong.
type Counts struct {
	Missing      int `json:"missing"`
	Extra        int `json:"extra"`
	Different    int `json:"different"`
	RevisionOnly int `json:"revision_only"`
}

// ComparedAt is the revision at which a member took part.
type ComparedAt struct {
	Member   string `json:"member"`
	Revision *int64 `json:"revision"`
}

// PrefixCount is Counts for one prefix or Kubernetes resource.
type PrefixCount struct {
	Prefix string `json:"prefix"`
	Counts
}

// Difference is one key.
type Difference struct {
	Key
	Kind         string    `json:"kind"` // missing, extra, different or revision-only
	MissingOn    []string  `json:"missing_on"`
	UnknownOn    []string  `json:"unknown_on"`
	ValuesDiffer bool      `json:"values_differ"`
	Object       *string   `json:"object"`
	Fields       []Field   `json:"fields"`
	Versions     []Version `json:"versions"`
}

// Version is what some members hold for a key.
type Version struct {
	Members        []string `json:"members"`
	ModRevision    int64    `json:"mod_revision"`
	CreateRevision int64    `json:"create_revision"`
	Version        int64    `json:"version"`
	Lease          *string  `json:"lease"`
	Value          *Value   `json:"value,omitempty"`
}

// Field is a field of a Kubernetes object that differs between the first two values.
type Field struct {
	Path   string     `json:"path"`
	First  *kube.Node `json:"first,omitempty"`
	Second *kube.Node `json:"second,omitempty"`
}

// Diff is the document of diff.
type Diff struct {
	SchemaVersion int      `json:"schema_version"`
	Result        string   `json:"result"` // same, different or inconclusive
	Summary       string   `json:"summary"`
	Keys          Keys     `json:"keys"`
	Notes         []string `json:"notes"`
}

// NewDiff reports the keys that differ at a point. listRevisionOnly lists those too that differ only in
// revision, version or lease.
func NewDiff(in *incident.Incident, diff *query.KeyDiff, listRevisionOnly bool, options Options) *Diff {
	at := "head against head"
	if diff.Revision != 0 {
		at = fmt.Sprintf("at revision %d", diff.Revision)
	} else if diff.Index != 0 {
		at = fmt.Sprintf("at raft index %d", diff.Index)
	}
	v := newView(in, options)
	keys := v.keys(diff, listRevisionOnly)
	d := &Diff{SchemaVersion: SchemaVersion, Result: "inconclusive", Keys: keys, Notes: v.allNotes()}
	readable := in.Where((*incident.Member).HasKeys)
	isDamaged := func(m *incident.Member) bool { return !m.HasKeys() || len(m.DB.History.Lost) > 0 }
	switch {
	case keys.Total+keys.RevisionOnly > 0:
		d.Result = "different"
		d.Summary = fmt.Sprintf("%s %s %s.",
			prose.Count(keys.Total, "key"), prose.Pick(keys.Total, "differs", "differ"), at)
		if keys.RevisionOnly > 0 {
			d.Summary += fmt.Sprintf(" %d more only in revision, version or lease.", keys.RevisionOnly)
		}
	case len(readable) < 2:
		d.Summary = "it takes two readable dbs to compare keys."
	case diff.IsUncompared:
		d.Summary = "the members cannot be brought to one raft index. Try --heads."
	case slices.ContainsFunc(in.Members, isDamaged) || len(in.Problems) > 0:
		d.Summary = "no readable key differs " + at + ", but some cannot be read."
	case keys.Undecided > 0:
		d.Summary = fmt.Sprintf("no key is known to differ %s, but the evidence does not show %s as of then.",
			at, prose.Count(keys.Undecided, "key"))
	default:
		d.Result, d.Summary = "same", "no key differs "+at+"."
	}
	return d
}

func (v *view) keys(diff *query.KeyDiff, listRevisionOnly bool) Keys {
	keys := Keys{
		Total: len(diff.InContent), Undecided: diff.Undecided, RaftIndex: prose.Known(diff.Index),
		ComparedAt: []ComparedAt{}, ByPrefix: []PrefixCount{}, Differences: []Difference{},
	}
	for _, held := range diff.Members {
		at := ComparedAt{Member: held.Member.Name}
		if held.Earliest == held.Latest {
			at.Revision = &held.Latest
		}
		keys.ComparedAt = append(keys.ComparedAt, at)
	}
	byPrefix := map[string]*Counts{}
	for _, key := range slices.Concat(diff.InContent, diff.InRevisionOnly) {
		prefix, difference := kube.Prefix(v.Table.Key(key)), diff.Judge(key)
		if byPrefix[string(prefix)] == nil {
			byPrefix[string(prefix)] = &Counts{}
		}
		byPrefix[string(prefix)].add(difference)
		keys.add(difference)
	}
	prefixes := slices.SortedFunc(maps.Keys(byPrefix), func(x, y string) int {
		return cmp.Or(byPrefix[y].inContent()-byPrefix[x].inContent(), cmp.Compare(x, y))
	})
	for _, prefix := range limited(prefixes, v.limit) {
		keys.ByPrefix = append(keys.ByPrefix, PrefixCount{
			Prefix: v.policy.KeyText([]byte(prefix)), Counts: *byPrefix[prefix],
		})
	}
	counts := impacts{}
	var objects, churn []keyspace.KeyID
	for _, key := range diff.InContent {
		if counts.add(v.Table.Key(key)); kube.IsChurn(v.Table.Key(key)) {
			churn = append(churn, key)
		} else {
			objects = append(objects, key)
		}
	}
	keys.Impact = v.impact(counts)
	listed := limited(append(v.Table.Lowest(objects, v.limit), v.Table.Lowest(churn, v.limit)...), v.limit)
	if listRevisionOnly {
		listed = limited(append(listed, v.Table.Lowest(slices.Clone(diff.InRevisionOnly), v.limit)...), v.limit)
	}
	for _, key := range listed {
		keys.Differences = append(keys.Differences, v.difference(diff, key))
	}
	return keys
}

func (c *Counts) inContent() int { return c.Missing + c.Extra + c.Different }

func (c *Counts) add(difference query.Difference) {
	switch difference {
	case query.Missing:
		c.Missing++
	case query.Extra:
		c.Extra++
	case query.Different:
		c.Different++
	default:
		c.RevisionOnly++
	}
}

func (v *view) difference(diff *query.KeyDiff, key keyspace.KeyID) Difference {
	d := Difference{
		Key: v.key(v.Table.Key(key)), Kind: string(diff.Judge(key)),
		MissingOn: []string{}, UnknownOn: []string{}, Fields: []Field{},
	}
	var distinct []*keyspace.Record
	for _, held := range diff.Members {
		record, isKnown := held.Get(key)
		switch name := held.Member.Name; {
		case !isKnown:
			d.UnknownOn = append(d.UnknownOn, name)
		case record == nil:
			d.MissingOn = append(d.MissingOn, name)
		case slices.ContainsFunc(distinct, record.Same):
			version := &d.Versions[slices.IndexFunc(distinct, record.Same)]
			version.Members = append(version.Members, name)
		default:
			distinct = append(distinct, record)
			d.Versions = append(d.Versions, Version{
				Members: []string{name}, ModRevision: record.Revision, CreateRevision: record.Create,
				Version: record.Version, Lease: leaseID(record.Lease),
			})
		}
	}
	first := v.object(distinct[0])
	other := slices.IndexFunc(distinct, func(r *keyspace.Record) bool { return r.Value != distinct[0].Value })
	d.ValuesDiffer = other >= 0
	if first != nil {
		d.Object = new(diagnose.ObjectText(first, v.policy))
	}
	if first != nil && d.ValuesDiffer {
		d.Fields = v.fields(v.Table.Key(key), first, v.object(distinct[other]))
	}
	for i, record := range distinct {
		if len(d.Fields) == 0 {
			d.Versions[i].Value = v.storedValue(record, true)
		}
	}
	return d
}

func (v *view) fields(key []byte, first, second *kube.Object) []Field {
	fields := []Field{}
	changes, ok := kube.ShowChanges(key, first, second, v.policy.Secrets())
	if !ok {
		return fields
	}
	for _, change := range changes {
		field := Field{Path: v.fieldPath(change.Path)}
		if v.policy.ShowValues {
			field.First, field.Second = change.Before, change.After
		}
		fields = append(fields, field)
	}
	// What a user changes in an object is listed before Kubernetes' own bookkeeping.
	isBookkeeping := func(f Field) int { return strings.Count(strings.SplitN(f.Path, ".", 2)[0], "metadata") }
	slices.SortStableFunc(fields, func(x, y Field) int { return isBookkeeping(x) - isBookkeeping(y) })
	if len(fields) == 0 {
		fields = append(fields, Field{Path: "(only in how the object is encoded)"})
	}
	return fields
}

func (v *view) fieldPath(path []string) string {
	var text strings.Builder
	for i, name := range path {
		isIndex := strings.HasPrefix(name, "[") && strings.Trim(name, "[]0123456789") == ""
		if i > 0 && !isIndex {
			text.WriteByte('.')
		}
		if !isIndex && (!v.policy.Anonymize || !kube.IsFieldName(name)) {
			name = v.policy.Name(redact.Field, name)
		}
		text.WriteString(name)
	}
	return text.String()
}
