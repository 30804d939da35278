package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/order"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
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
	Differences     []Difference  `json:"differences"`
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
	SchemaVersion int    `json:"schema_version"`
	Result        string `json:"result"` // same, different or inconclusive
	Summary       string `json:"summary"`
	Keys          Keys   `json:"keys"`
}

// DiffOptions say what Diff compares. With neither set, members are brought to one raft index.
type DiffOptions struct {
	Filter
	Revision     int64
	Heads        bool
	RevisionOnly bool // list those keys too
}

// Diff reports a compared case key by key.
func (b *Builder) Diff(options DiffOptions) (*Diff, error) {
	comparison, at := b.AtOneIndex(), "head against head"
	if options.Revision != 0 {
		var err error
		if comparison, err = b.AtRevision(options.Revision); err != nil {
			return nil, err
		}
		at = fmt.Sprintf("at revision %d", options.Revision)
	} else if options.Heads || comparison.Index == 0 {
		comparison = b.AtHeads()
	} else {
		at = fmt.Sprintf("at raft index %d", comparison.Index)
	}
	keys, err := b.keys(comparison, options.Filter, options.RevisionOnly)
	if err != nil {
		return nil, err
	}
	d := &Diff{SchemaVersion: SchemaVersion, Result: "different", Keys: keys}
	readable := b.Where((*member.Member).HasKeys)
	unlinked := len(comparison.Members) == 0 && slices.ContainsFunc(b.Pairs, func(p *crosscheck.Pair) bool { return !p.IsLinked() && !p.Disagrees() })
	damaged := slices.ContainsFunc(b.Members, func(m *member.Member) bool { return !m.HasKeys() || len(m.DB.History.Lost) > 0 })
	switch {
	case keys.Total+keys.RevisionOnly > 0:
		d.Summary = fmt.Sprintf("%s %s %s.", prose.Count(keys.Total, "key"), prose.Pick(keys.Total, "differs", "differ"), at)
		if keys.RevisionOnly > 0 {
			d.Summary += fmt.Sprintf(" %d more only in revision, version or lease.", keys.RevisionOnly)
		}
	case len(readable) < 2:
		d.Result, d.Summary = "inconclusive", "it takes two readable dbs to compare keys."
	case unlinked:
		d.Result, d.Summary = "inconclusive", "the members cannot be brought to one raft index. Try --heads."
	case keys.Undecided > 0 || damaged || len(b.Problems) > 0:
		d.Result, d.Summary = "inconclusive", "no readable key differs "+at+", but some cannot be read."
	default:
		d.Result, d.Summary = "same", "no key differs "+at+"."
	}
	return d, nil
}

func (b *Builder) keys(comparison *crosscheck.KeyComparison, filter Filter, listRevisionOnly bool) (Keys, error) {
	if _, err := b.CompareKeys(b.Ctx, comparison, filter.wantsKey); err != nil {
		return Keys{}, err
	}
	keys := Keys{Total: len(comparison.InContent), Undecided: comparison.Undecided, RaftIndex: prose.Known(comparison.Index), ComparedAt: []ComparedAt{}}
	// The reference goes first.
	slices.SortStableFunc(comparison.Members, func(x, y crosscheck.KeysAt) int { return order.FalseFirst(b.IsWrong(x.Member), b.IsWrong(y.Member)) })
	for _, stance := range comparison.Members {
		at := ComparedAt{Member: stance.Member.Name}
		if stance.Earliest == stance.Latest {
			at.Revision = &stance.Latest
		}
		keys.ComparedAt = append(keys.ComparedAt, at)
	}
	byPrefix := map[string]*Counts{}
	for _, key := range slices.Concat(comparison.InContent, comparison.InRevisionOnly) {
		prefix, kind := kube.Prefix(b.Table.Key(key)), kindOf(comparison, key)
		if byPrefix[string(prefix)] == nil {
			byPrefix[string(prefix)] = &Counts{}
		}
		byPrefix[string(prefix)].add(kind)
		keys.add(kind)
	}
	prefixes := slices.SortedFunc(maps.Keys(byPrefix), func(x, y string) int {
		return cmp.Or(byPrefix[y].inContent()-byPrefix[x].inContent(), cmp.Compare(x, y))
	})
	keys.ByPrefix, keys.Differences = []PrefixCount{}, []Difference{}
	for _, prefix := range limited(prefixes, b.Limit) {
		keys.ByPrefix = append(keys.ByPrefix, PrefixCount{Prefix: b.Policy.KeyText([]byte(prefix)), Counts: *byPrefix[prefix]})
	}
	listed := b.Table.Lowest(comparison.InContent, b.Limit)
	if listRevisionOnly {
		listed = limited(append(listed, b.Table.Lowest(comparison.InRevisionOnly, b.Limit)...), b.Limit)
	}
	for _, key := range listed {
		if err := b.Ctx.Err(); err != nil {
			return Keys{}, err
		}
		keys.Differences = append(keys.Differences, b.difference(comparison, key))
	}
	return keys, nil
}

func (c *Counts) inContent() int { return c.Missing + c.Extra + c.Different }

func (c *Counts) add(kind string) {
	switch kind {
	case "missing":
		c.Missing++
	case "extra":
		c.Extra++
	case "different":
		c.Different++
	default:
		c.RevisionOnly++
	}
}

func kindOf(comparison *crosscheck.KeyComparison, key keyspace.KeyID) string {
	kind := "revision-only"
	var reference *keyspace.Record
	for _, stance := range comparison.Members {
		switch record, known := stance.Get(key); {
		case !known:
		case record == nil && reference == nil:
			return "extra"
		case record == nil:
			return "missing"
		case reference == nil:
			reference = record
		case record.Value != reference.Value:
			kind = "different"
		}
	}
	return kind
}

func (b *Builder) difference(comparison *crosscheck.KeyComparison, key keyspace.KeyID) Difference {
	d := Difference{Key: b.key(b.Table.Key(key)), Kind: kindOf(comparison, key), MissingOn: []string{}, UnknownOn: []string{}, Fields: []Field{}}
	var distinct []*keyspace.Record
	for _, stance := range comparison.Members {
		record, known := stance.Get(key)
		if name := stance.Member.Name; !known {
			d.UnknownOn = append(d.UnknownOn, name)
		} else if record == nil {
			d.MissingOn = append(d.MissingOn, name)
		} else if at := slices.IndexFunc(distinct, record.Same); at >= 0 {
			d.Versions[at].Members = append(d.Versions[at].Members, name)
		} else {
			distinct = append(distinct, record)
			d.Versions = append(d.Versions, Version{
				Members: []string{name}, ModRevision: record.Revision, CreateRevision: record.Create, Version: record.Version, Lease: leaseID(record.Lease),
			})
		}
	}
	first := b.object(distinct[0])
	if first != nil {
		d.Object = new(b.describeObject(first))
	}
	other := slices.IndexFunc(distinct, func(r *keyspace.Record) bool { return r.Value != distinct[0].Value })
	if d.ValuesDiffer = other >= 0; d.ValuesDiffer && first != nil {
		d.Fields = b.fields(b.Table.Key(key), first, b.object(distinct[other]))
	}
	for i, record := range distinct {
		if len(d.Fields) == 0 {
			d.Versions[i].Value = b.storedValue(record, true)
		}
	}
	return d
}

func (b *Builder) fields(key []byte, first, second *kube.Object) []Field {
	fields := []Field{}
	changes, ok := kube.ShowChanges(key, first, second, b.Policy.Secrets())
	if !ok {
		return fields
	}
	for _, change := range changes {
		field := Field{Path: b.fieldPath(change.Path)}
		if b.Policy.ShowValues {
			field.First, field.Second = change.Before, change.After
		}
		fields = append(fields, field)
	}
	// What the user meant to change is of more interest than the bookkeeping around it.
	isBookkeeping := func(f Field) int { return strings.Count(strings.SplitN(f.Path, ".", 2)[0], "metadata") }
	slices.SortStableFunc(fields, func(x, y Field) int { return isBookkeeping(x) - isBookkeeping(y) })
	if len(fields) == 0 {
		fields = append(fields, Field{Path: "(only in how the object is encoded)"})
	}
	return fields
}

func (b *Builder) fieldPath(path []string) string {
	var text strings.Builder
	for i, name := range path {
		isIndex := strings.HasPrefix(name, "[") && strings.Trim(name, "[]0123456789") == ""
		if i > 0 && !isIndex {
			text.WriteByte('.')
		}
		if !isIndex && (!b.Policy.Anonymize || !kube.IsFieldName(name)) {
			name = b.Policy.Name(redact.Field, name)
		}
		text.WriteString(name)
	}
	return text.String()
}
