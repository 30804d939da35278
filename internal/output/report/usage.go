package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/output/procedure"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
	"github.com/etcd-forensics/etcd-forensics/internal/space"
)

// Space is the document of usage.
type Space struct {
	SchemaVersion int `json:"schema_version"`
	// Summary and Steps are those of the Fullest member.
	Summary string           `json:"summary"`
	Fullest string           `json:"fullest"`
	Members []MemberUsage    `json:"members"`
	Steps   []procedure.Step `json:"steps"`
	Notes   []string         `json:"notes"`
}

// MemberUsage is the space of one db. Live, history and free bytes add up to the file.
type MemberUsage struct {
	Name         string `json:"name"`
	FileBytes    int64  `json:"file_bytes"`
	LiveBytes    int64  `json:"live_bytes"`
	HistoryBytes int64  `json:"history_bytes"`
	FreeBytes    int64  `json:"free_bytes"`
	// DBSize is what etcd reports and holds against its quota: the file, less the end that is not yet used.
	DBSize       int64              `json:"db_size"`
	QuotaBytes   *int64             `json:"quota_bytes"`
	QuotaSource  *space.QuotaSource `json:"quota_source"`
	NoSpaceAlarm bool               `json:"nospace_alarm"`
	// SizeAfterDefrag is DBSize after compacting to the head and defragmenting. It is null for a damaged db.
	SizeAfterDefrag *int64   `json:"size_after_defrag"`
	Remedies        []Remedy `json:"remedies"`
	// NewSince is the revision after which a key counts as new.
	NewSince Moment `json:"new_since"`

	// Groups are largest first. The next three lists add them up, for Kubernetes.
	Groups      []Group `json:"groups"`
	GroupsTotal int     `json:"groups_total"`
	Resources   []Group `json:"resources"`
	Namespaces  []Group `json:"namespaces"`
	Managers    []Group `json:"managers"`

	Growth []GrowthPoint `json:"growth"`
	Churn  *Churn        `json:"churn"`
}

// Moment is a revision and its time.
type Moment struct {
	Revision int64 `json:"revision"`
	Estimate
}

// Owner is a Kubernetes resource, namespace and field manager, or else a prefix.
type Owner struct {
	Resource  *string `json:"resource"`
	Namespace *string `json:"namespace"`
	Manager   *string `json:"manager"`
	// SharedWith names the other managers that own fields of the same objects. Nothing shows whose the bytes are.
	SharedWith []string `json:"shared_with,omitempty"`
	// Prefix is as a key is printed and typed.
	Prefix *string `json:"prefix"`
	// IsRest is set if some keys under Prefix are in groups of their own.
	IsRest bool `json:"is_rest,omitempty"`
}

// Group is the records of an Owner. Its bytes are those of rows, without the room that pages leave.
type Group struct {
	Owner
	LiveKeys     int   `json:"live_keys"`
	Records      int   `json:"records"`
	Bytes        int64 `json:"bytes"`
	LiveBytes    int64 `json:"live_bytes"`
	HistoryBytes int64 `json:"history_bytes"`
	// NewBytes is the part of LiveBytes in new keys.
	NewBytes int64 `json:"new_bytes"`
	// Since dates the oldest record.
	Since         *string  `json:"since"`
	SinceError    *float64 `json:"since_error_seconds"`
	SinceRevision int64    `json:"since_revision"`
}

// Remedy is an action, which includes the milder ones before it, and the db's size after it.
type Remedy struct {
	Action    space.Action `json:"action"`
	Text      string       `json:"text"`
	SizeAfter int64        `json:"size_after"`
	IsAdvised bool         `json:"is_advised"`
}

// GrowthPoint is the live bytes in the keys that had been created by a Moment.
type GrowthPoint struct {
	Moment
	// Bytes has an item for each of the first groups, and a last one for all others.
	Bytes []int64 `json:"bytes"`
}

// Churn is the writes that the log asks for, whether or not they succeeded.
type Churn struct {
	FirstIndex uint64       `json:"first_index"`
	LastIndex  uint64       `json:"last_index"`
	Groups     []ChurnGroup `json:"groups"`
}

// ChurnGroup is the writes of an Owner. Rewrites counts the puts that follow another of the same key.
type ChurnGroup struct {
	Owner
	Puts     int   `json:"puts"`
	Rewrites int   `json:"rewrites"`
	Deletes  int   `json:"deletes"`
	Bytes    int64 `json:"bytes"`
	// Busiest is the key that took the most bytes, if it was put more than once.
	Busiest     *Key `json:"busiest"`
	BusiestPuts int  `json:"busiest_puts"`
}

// NewSpace accounts for each member that has a db. quota is 0 unless it is given. isWhole is false if some db could
// not be read, or not all of it.
func NewSpace(ctx context.Context, in *incident.Incident, quota int64, options Options) (doc *Space, isWhole bool, err error) {
	v, doc := newView(in, options), &Space{SchemaVersion: SchemaVersion}
	var accounts []*space.Account
	var notes []string
	for _, m := range in.Members {
		if db := m.WithoutDeltas().DB; db == nil || db.Store == nil || db.Store.Size() == 0 {
			notes = append(notes, m.Name+" has no db whose pages can be read; run verify.")
			continue
		}
		account, err := space.Of(ctx, in, m, quota)
		if err != nil {
			return nil, false, err
		}
		accounts, doc.Members = append(accounts, account), append(doc.Members, v.memberUsage(account))
		if !account.IsWhole() {
			notes = append(notes, "The db of "+m.Name+" is damaged. What cannot be read counts as free. Run verify, and do not defragment it.")
		}
	}
	if len(accounts) == 0 {
		return nil, false, fmt.Errorf("usage needs a db, and %s", notes[0])
	}
	isWhole = len(notes) == 0
	fullest := slices.MaxFunc(accounts, func(a, b *space.Account) int { return cmp.Compare(a.Size, b.Size) })
	doc.Fullest, doc.Summary, doc.Steps = fullest.Member.Name, v.usageSummary(fullest), []procedure.Step{}
	if !isWhole && fullest.IsWhole() {
		doc.Summary += " But first see the notes: not every db could be read."
	} else if isWhole {
		doc.Steps = procedure.FreeSpace(fullest, v.policy)
	}
	doc.Notes = v.allNotes(append(notes, usageNotes(fullest, len(doc.Steps) > 0)...)...)
	return doc, isWhole, nil
}

func (v *view) memberUsage(a *space.Account) MemberUsage {
	const drawnGroups = 5
	moment := func(revision int64) Moment { return Moment{revision, estimateOf(v.Clock.Revision(a.Member, revision))} }
	rollup := func(by func(space.Owner) space.Owner) []Group {
		return v.groups(a, a.Rollup(func(o space.Owner) (space.Owner, bool) { return by(o), by(o) != space.Owner{} }))
	}
	u := MemberUsage{
		Name: a.Member.Name, FileBytes: a.DB.Size, LiveBytes: a.Live, HistoryBytes: a.History, FreeBytes: a.Free, DBSize: a.Size,
		QuotaBytes: prose.Known(a.Quota.Bytes), NoSpaceAlarm: a.IsRefusing, Remedies: []Remedy{}, NewSince: moment(a.Recent),
		Groups: v.groups(a, a.Groups), GroupsTotal: len(a.Groups),
		Resources: rollup(func(o space.Owner) space.Owner {
			return space.Owner{Place: space.Place{Ref: kube.Ref{Resource: o.Resource, Group: o.Group}}}
		}),
		Namespaces: rollup(func(o space.Owner) space.Owner {
			return space.Owner{Place: space.Place{Ref: kube.Ref{Namespace: o.Namespace}}}
		}),
		Managers: rollup(func(o space.Owner) space.Owner { return space.Owner{Manager: o.Manager} }),
	}
	if u.QuotaBytes != nil {
		u.QuotaSource = &a.Quota.Source
	}
	for _, r := range a.Remedies {
		if u.Remedies = append(u.Remedies, Remedy{r.Action, v.remedyText(r), r.Size, r == a.Advised}); r.Action == space.Compact {
			u.SizeAfterDefrag = &r.Size
		}
	}
	// To look for a time in vain reads thousands of values, so it is given up if the newest points have none.
	const mostTries = 3
	points, isDated := a.Growth(a.Groups[:min(len(u.Groups), drawnGroups)]), false
	u.Growth = make([]GrowthPoint, len(points))
	for i, point := range slices.Backward(points) {
		if u.Growth[i] = (GrowthPoint{Moment{Revision: point.Revision}, point.Bytes}); isDated || len(points)-i <= mostTries {
			u.Growth[i].Moment = moment(point.Revision)
			isDated = isDated || u.Growth[i].EstimatedTime != nil
		}
	}
	if a.Churn != nil {
		u.Churn = &Churn{FirstIndex: a.Churn.First, LastIndex: a.Churn.Last, Groups: []ChurnGroup{}}
		for _, g := range limited(a.Churn.Groups, v.limit) {
			row := ChurnGroup{Owner: v.owner(g.Owner), Puts: g.Puts, Rewrites: g.Rewrites, Deletes: g.Deletes, Bytes: g.Bytes}
			if g.BusiestPuts > 1 {
				row.Busiest, row.BusiestPuts = new(v.key(g.Busiest)), g.BusiestPuts
			}
			u.Churn.Groups = append(u.Churn.Groups, row)
		}
	}
	return u
}

func (v *view) groups(a *space.Account, groups []*space.Group) []Group {
	rows := []Group{}
	for _, g := range limited(groups, v.limit) {
		since := estimateOf(v.Clock.Revision(a.Member, g.Since))
		rows = append(rows, Group{
			Owner: v.owner(g.Owner), LiveKeys: g.LiveKeys, Records: g.Records, Bytes: g.Bytes(), LiveBytes: g.Live, HistoryBytes: g.History,
			NewBytes: g.New, Since: since.EstimatedTime, SinceError: since.TimeError, SinceRevision: g.Since,
		})
	}
	return rows
}

func (v *view) owner(o space.Owner) (owner Owner) {
	if o.IsKubernetes() {
		owner.Resource = new(v.policy.Resource(o.Ref))
	} else if o.Namespace == "" && o.Manager == "" {
		owner.Prefix, owner.IsRest = new(v.key([]byte(o.Prefix)).Text()), o.IsRest
	}
	if o.Namespace != "" {
		owner.Namespace = new(v.policy.Segment(o.Namespace))
	}
	if names := v.policy.Names(redact.User, o.Managers()); len(names) > 0 {
		owner.Manager, owner.SharedWith = &names[0], names[1:]
	}
	return owner
}

// What names the resource or the prefix, or is "".
func (o Owner) What() string {
	switch {
	case o.Resource != nil:
		return *o.Resource
	case o.Prefix == nil:
		return ""
	case *o.Prefix == "" && o.IsRest:
		return "(other keys)"
	case *o.Prefix == "":
		return "(all keys)"
	case o.IsRest:
		return *o.Prefix + " (the rest)"
	}
	return *o.Prefix
}

// Text returns "widgets.example.com in shop by sync".
func (o Owner) Text() string {
	text := o.What()
	if o.Namespace != nil {
		text += " in " + *o.Namespace
	}
	if o.Manager != nil {
		text += " by " + o.Writers()
	}
	return text
}

// Writers returns "sync", "argocd and sync", or "".
func (o Owner) Writers() string {
	if o.Manager == nil {
		return ""
	}
	return prose.And(append([]string{*o.Manager}, o.SharedWith...))
}
