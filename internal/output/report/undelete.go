package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
	"github.com/etcd-forensics/etcd-forensics/internal/undelete"
)

// Undeletion is the document of undelete.
type Undeletion struct {
	SchemaVersion int    `json:"schema_version"`
	Summary       string `json:"summary"`
	// Member is the one by which a key is live or not.
	Member string `json:"member"`
	// Total counts the deleted keys, WithValue those of which a value is left, and WithLastValue those of which
	// it is proved to be the last.
	Total         int             `json:"total"`
	WithValue     int             `json:"with_value"`
	WithLastValue int             `json:"with_last_value"`
	TotalGroups   int             `json:"total_groups"`
	Groups        []DeletionGroup `json:"groups"`
	Deleted       []Deleted       `json:"deleted"`
	Manifests     *ManifestsFile  `json:"manifests"`
	Export        *WrittenFile    `json:"export"`
	Notes         []string        `json:"notes"`
}

// Deleter is who asked for a deletion, by the audit log or else by etcd's auth.
type Deleter struct {
	User *string `json:"user"`
	// UserMatch says how well the audit log's line fits. The user of etcd's auth is exact.
	UserMatch *query.Match `json:"user_match"`
}

// Deleted is one key.
type Deleted struct {
	Key
	Revision  *int64  `json:"revision"`
	RaftIndex *uint64 `json:"raft_index"`
	When
	Deleter
	// IsProved is false if only a request shows the deletion, or only an assumed history the key.
	IsProved bool `json:"is_proved"`
	// MayBeEarlier is set if the key is not known to have lived until that request.
	MayBeEarlier bool `json:"may_be_earlier"`
	IsByLease    bool `json:"by_lease"`
	// ValueFrom is db, log, backup or free-page, of the member ValueIn.
	ValueFrom     *string `json:"value_from"`
	ValueIn       *string `json:"value_in"`
	ValueRevision *int64  `json:"value_revision"`
	IsLastValue   bool    `json:"is_last_value"`
}

// DeletionGroup is deletions that belong together. Its time is when the first was asked for.
type DeletionGroup struct {
	Kind      undelete.GroupKind `json:"kind"`
	Namespace *string            `json:"namespace"`
	Prefix    *string            `json:"prefix"`
	Count     int                `json:"count"`
	WithValue int                `json:"with_value"`
	Objects   []Impact           `json:"objects"`
	// IsTerminating is set for a namespace whose deletion is not over.
	IsTerminating bool `json:"is_terminating"`
	When
	// Deleter asked for the first, or for the deletion of the namespace. OtherUsers counts the rest.
	Deleter
	OtherUsers    int    `json:"other_users"`
	FirstRevision *int64 `json:"first_revision"`
	LastRevision  *int64 `json:"last_revision"`
}

var sourceNames = map[undelete.Source]string{
	undelete.FromDB: "db", undelete.FromLog: "log", undelete.FromBackup: "backup", undelete.FromFreePage: "free-page",
}

// NewUndeletion lists what was found. The caller adds the files that it writes.
func NewUndeletion(in *incident.Incident, result *undelete.Result, options Options) *Undeletion {
	v := newView(in, options)
	u := &Undeletion{
		SchemaVersion: SchemaVersion, Member: result.Member.Name, Total: len(result.Deletions), TotalGroups: len(result.Groups),
		Groups: []DeletionGroup{}, Deleted: []Deleted{}, Notes: v.allNotes(v.undeleteNotes(result)...),
	}
	for i, d := range result.Deletions {
		if d.Value != nil {
			u.WithValue++
		}
		if d.Value != nil && d.Value.IsLast {
			u.WithLastValue++
		}
		if !v.isOverLimit(i + 1) {
			u.Deleted = append(u.Deleted, v.deleted(d))
		}
	}
	for _, g := range limited(result.Groups, v.limit) {
		u.Groups = append(u.Groups, v.deletionGroup(g))
	}
	u.Summary = u.summary()
	return u
}

func (v *view) deleter(d *undelete.Deletion) Deleter {
	switch {
	case d.Author.User != "":
		return Deleter{new(v.user(d.Author.User)), &d.Author.Match}
	case d.EtcdUser != "":
		return Deleter{new(v.user(d.EtcdUser)), new(query.Exact)}
	}
	return Deleter{}
}

func (v *view) deleted(d *undelete.Deletion) Deleted {
	row := Deleted{
		Key: v.key(d.Key), Revision: prose.Known(d.Revision), RaftIndex: prose.Known(d.Index),
		When: whenOf(d.When), Deleter: v.deleter(d), IsProved: d.IsProved, MayBeEarlier: d.MayBeEarlier, IsByLease: d.IsByLease,
	}
	if value := d.Value; value != nil {
		row.ValueFrom, row.ValueIn = new(sourceNames[value.From]), &value.Member.Name
		row.ValueRevision, row.IsLastValue = prose.Known(value.Revision), value.IsLast
	}
	return row
}

func (v *view) deletionGroup(g *undelete.Group) DeletionGroup {
	row := DeletionGroup{
		Kind: g.Kind, Count: len(g.Deletions), When: whenOf(g.Began), Deleter: v.deleter(cmp.Or(g.Lead, g.Deletions[0])),
		IsTerminating: g.IsTerminating,
	}
	if g.Namespace != "" {
		row.Namespace = new(v.policy.Segment(g.Namespace))
	} else if len(g.Prefix) > 0 {
		row.Prefix = new(v.policy.KeyText(g.Prefix))
	}
	counts, users := impacts{}, map[string]bool{}
	for _, d := range g.Deletions {
		if counts.add(d.Key); d.Value != nil {
			row.WithValue++
		}
		if d.Revision != 0 {
			row.FirstRevision, row.LastRevision = cmp.Or(row.FirstRevision, &d.Revision), &d.Revision
		}
		// Controllers do the rest of a namespace's deletion.
		if by := v.deleter(d); by.User != nil && g.Lead == nil {
			users[*by.User] = true
			row.User, row.UserMatch = cmp.Or(row.User, by.User), cmp.Or(row.UserMatch, by.UserMatch)
		}
	}
	row.Objects, row.OtherUsers = v.impact(counts), max(len(users)-1, 0)
	return row
}

func (u *Undeletion) summary() string {
	if u.Total == 0 {
		return "the evidence shows no such key that was deleted and is not live."
	}
	text := fmt.Sprintf("%s %s deleted and %s not live.",
		prose.Count(u.Total, "key"), prose.Pick(u.Total, "was", "were"), prose.Pick(u.Total, "is", "are"))
	switch {
	case u.WithValue == 0:
		return text + " No value is left in these files."
	case u.WithLastValue == u.Total:
		return text + " The last value of each is proved."
	}
	return text + fmt.Sprintf(" A value is left of %d, and for %d it is proved to be the last.", u.WithValue, u.WithLastValue)
}

func (v *view) undeleteNotes(result *undelete.Result) (notes []string) {
	m := result.Member
	add := func(applies bool, text string) {
		if applies {
			notes = append(notes, text)
		}
	}
	isLacking := func(d *undelete.Deletion) bool { return d.Value == nil && kube.LeftOutByKey(d.Key) != kube.Transient }
	add(slices.ContainsFunc(result.Deletions, isLacking), "Values that were written before the log starts are in "+
		"backups, and sometimes in the other members' files. Give all that you have.")
	add(v.TakesASide(m) || v.IsWrong(m), "These files hold more than one history. This follows that of "+m.Name+".")
	for _, g := range result.Groups {
		add(g.IsTerminating, "The namespace "+v.policy.Segment(g.Namespace)+" was still terminating when this was copied. More "+
			"may have gone since, and nothing can be created in it until it is gone. Then copy the files again.")
	}
	add(result.SeenFrom == 0, "No readable db reaches the log, so it is not proved which keys are live.")
	if when := whenOf(v.Clock.Revision(m, result.SeenFrom)); result.SeenFrom > 1 {
		since := fmt.Sprintf("revision %d", result.SeenFrom)
		if when.Time != nil {
			since += " (" + strings.Replace((*when.Time)[:19], "T", " ", 1) + " UTC)"
		}
		notes = append(notes, "A key that was deleted before "+since+" shows only if a backup or a free page holds it.")
	}
	add(m.HasKeys() && len(m.DB.History.Lost) > 0 && result.SeenFrom != 1,
		"Some revisions of "+m.Name+" cannot be read, and may hold deletions or values.")
	if len(result.Sweeps) > 0 {
		notes = append(notes, fmt.Sprintf("%s, the first at entry %d, may have deleted keys whose names no file holds.",
			prose.Count(len(result.Sweeps), "compacted range deletion"), result.Sweeps[0]))
	}
	add(result.Recreated > 0, "Not listed: "+prose.Count(result.Recreated, "key")+" that "+
		prose.Pick(result.Recreated, "was deleted and is", "were deleted and are")+" live again.")
	add(len(result.Untied) > 0, "Nothing shows that all of "+namesOf(result.Untied)+" is of "+m.Name+"'s history. It was assumed.")
	add(len(result.Ignored) > 0, "Not used, as of another cluster or damaged: "+namesOf(result.Ignored)+".")
	return notes
}

func namesOf(members []*incident.Member) string {
	return prose.Some(crosscheck.Names(members), len(members))
}
