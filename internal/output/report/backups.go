package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/backup"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// Backups is the document of backups.
type Backups struct {
	SchemaVersion int              `json:"schema_version"`
	Verdict       diagnose.Verdict `json:"verdict"`
	// Summary says which backup to restore, and what that loses.
	Summary string `json:"summary"`
	// Backups has all of them, oldest first. Order says what that goes by.
	Backups  []Backup     `json:"backups"`
	Order    backup.Order `json:"order"`
	LastGood *string      `json:"last_good"`
	// Restore has the backup to restore for each history. It need not be proved good.
	Restore   []Restore `json:"restore"`
	Clusters  []Cluster `json:"clusters"`
	Witnesses []string  `json:"witnesses"`
	// Key is the one that was asked for, and KeyHistory says which backups hold it.
	Key        *Key     `json:"key"`
	KeyHistory []string `json:"key_history"`
	Notes      []string `json:"notes"`
}

// Backup is one saved snapshot, bare db or chain.
type Backup struct {
	Name string `json:"name"`
	File string `json:"file"`
	// Cluster is the Number of one of the Clusters.
	Cluster  *int   `json:"cluster"`
	Revision *int64 `json:"revision"`
	// Estimate is the time of Revision; one without an error is a lower bound. NamedTime is the time in the file's
	// name, and FileTime that of the file.
	Estimate
	NamedTime *string `json:"named_time"`
	FileTime  *string `json:"file_time"`
	// Size is that of its files, with a db counted as it is once it is decompressed.
	Size     int64         `json:"size"`
	LiveKeys *int          `json:"live_keys"`
	Deltas   int           `json:"deltas"`
	Status   backup.Status `json:"status"`
	Ground   backup.Ground `json:"ground"`
	Reason   string        `json:"reason"`
	// Follows is how it follows the backup before it, and Marks what stands out in that step.
	Follows *backup.SuccessionKind `json:"follows"`
	Marks   []Mark                 `json:"marks"`
	// HoldsKey is null unless a key was asked for and is known. KeyRevision is that of its last change.
	HoldsKey    *bool  `json:"holds_key"`
	KeyRevision *int64 `json:"key_revision"`
	KeyChanged  *bool  `json:"key_changed"`

	// IsBusy is set for a cluster whose newest revision is never old.
	IsBusy bool `json:"-"`
}

// Mark is something that happened since the backup before.
type Mark struct {
	// Code is restored, other-cluster or keys-fell.
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Cluster is the backups that have members in common. Only a witness shows its ID.
type Cluster struct {
	Number  int      `json:"number"`
	ID      *string  `json:"cluster_id"`
	Members []string `json:"members"`
}

// Restore is the backup to restore, and what that loses against the furthest member or backup.
type Restore struct {
	Cluster       int     `json:"cluster"`
	Backup        *string `json:"backup"`
	Against       *string `json:"against"`
	LostRevisions *int64  `json:"lost_revisions"`
	// LostKeys counts those that differ, less Kubernetes' churn.
	LostKeys    *int     `json:"lost_keys"`
	LostSeconds *float64 `json:"lost_seconds"`
}

// NewBackups reports a survey. key is nil unless one was asked for.
func NewBackups(survey *backup.Survey, key []byte, options Options) *Backups {
	v := newView(survey.Witnesses, options)
	doc := &Backups{
		SchemaVersion: SchemaVersion, Verdict: survey.Verdict(), Order: survey.Order, Witnesses: crosscheck.Names(v.Members),
		Restore: []Restore{}, Clusters: []Cluster{}, KeyHistory: []string{}, Notes: v.allNotes(v.backupNotes(survey)...),
	}
	for _, b := range survey.Backups {
		row := v.backup(b)
		if c := b.Cluster; c != nil && c.Number > len(doc.Clusters) {
			cluster := Cluster{Number: c.Number, Members: v.policy.Names(redact.Peer, c.Members)}
			if c.ID != 0 {
				cluster.ID = new(prose.ID(c.ID))
			}
			if doc.Clusters = append(doc.Clusters, cluster); c.Number > 1 && b.Succession == nil {
				row.Marks = append(row.Marks, Mark{"other-cluster", "Of another cluster: no member or history in common with those above."})
			}
		}
		doc.Backups = append(doc.Backups, row)
	}
	if good := survey.LastGood(); good != nil {
		doc.LastGood = &good.Name
	}
	var advice []string
	for _, choice := range survey.Choices {
		doc.Restore, advice = append(doc.Restore, restoreOf(choice)), append(advice, adviceOf(choice, len(survey.Choices) > 1))
	}
	if len(advice) == 0 {
		advice = []string{"None can be restored as it is; recover may save what is left of one."}
	}
	doc.Summary = prose.Sentences(append([]string{tally(survey.Backups)}, advice...)...)
	doc.Summary = prose.Sentences(doc.Summary, strandedText(survey.Backups))
	if key != nil {
		doc.Key, doc.KeyHistory = new(v.key(key)), keyHistory(survey.Backups, doc.Backups)
	}
	return doc
}

func timeField(at time.Time) *string {
	if at.IsZero() {
		return nil
	}
	return new(at.UTC().Format(time.RFC3339))
}

func estimateOfBackup(b *backup.Backup) Estimate {
	switch at := b.Time(); {
	case b.HasOnlyLowerBound():
		return Estimate{EstimatedTime: timeField(at)}
	case b.When.IsKnown() && at.Equal(b.Named):
		return Estimate{timeField(at), new(math.Ceil(max(at.Sub(b.When.Earliest), b.When.Latest.Sub(at)).Seconds()))}
	}
	return estimateOf(b.When)
}

func (v *view) backup(b *backup.Backup) Backup {
	row := Backup{
		Name: b.Name, File: v.policy.Name(redact.Path, b.Path), Revision: prose.Known(b.Revision), Estimate: estimateOfBackup(b),
		NamedTime: timeField(b.Named), FileTime: timeField(b.Modified), Size: b.Size, Deltas: b.Deltas,
		IsBusy: b.IsKubernetes(), Status: b.Status(), Ground: b.Ground, Reason: reasonOf(b), Marks: v.marks(b),
	}
	if b.Cluster != nil {
		row.Cluster = &b.Cluster.Number
	}
	if b.Keys >= 0 {
		row.LiveKeys = &b.Keys
	}
	if b.Succession != nil {
		row.Follows = &b.Succession.Kind
	}
	if b.Key != nil {
		row.HoldsKey, row.KeyRevision = &b.Key.IsLive, prose.Known(b.Key.Revision)
	}
	return row
}

func (v *view) marks(b *backup.Backup) []Mark {
	marks, link := []Mark{}, b.Succession
	if link == nil {
		return marks
	}
	if link.Kind == backup.Restored {
		marks = append(marks, Mark{"restored", "The cluster was restored from a backup since " + link.Earlier.Name + "."})
	}
	var fall, gone string
	if link.Fall > 0 {
		fall = fmt.Sprintf("%s fewer than %s, Events and leases aside.", prose.Count(link.Fall, "key"), link.Earlier.Name)
	}
	if count := len(link.Gone); count > 0 {
		var names []string
		for _, name := range link.Gone[:min(count, 4)] {
			names = append(names, v.policy.Segment(name))
		}
		gone = fmt.Sprintf("The %s %s %s gone since %s.", prose.Pick(count, "namespace", "namespaces"), prose.Some(names, count),
			prose.Pick(count, "is", "are"), link.Earlier.Name)
	}
	if text := prose.Sentences(fall, gone); text != "" {
		marks = append(marks, Mark{"keys-fell", text})
	}
	return marks
}

func (v *view) backupNotes(survey *backup.Survey) (notes []string) {
	if len(v.Members) == 0 {
		notes = append(notes, "Only a log can prove a backup good. Add a member's data dir, or just its WAL dir.")
	}
	if wrong := crosscheck.Names(v.Where(v.IsWrong)); len(wrong) > 0 {
		notes = append(notes, fmt.Sprintf("%s %s proved wrong too; run compare on the members.", prose.And(wrong), prose.Pick(len(wrong), "is", "are")))
	} else if slices.ContainsFunc(v.Pairs, func(p *crosscheck.Pair) bool { return p.Disagrees() && !p.Relation.IsOtherCluster() }) {
		notes = append(notes, "The members disagree with each other; run compare on them.")
	}
	if right := v.Where(func(m *incident.Member) bool { return m.HasHead() && !v.IsWrong(m) }); len(right) > 0 && len(right) < len(v.Members) {
		notes = append(notes, "A restore may not be needed: recover says whether "+prose.Or(crosscheck.Names(right))+" can be kept.")
	}
	if broken := v.Where((*incident.Member).HasLogDamage); len(broken) > 0 {
		notes = append(notes, "The WAL of "+prose.And(crosscheck.Names(broken))+" is damaged, and so vouches for less; run verify.")
	}
	isWhole := func(m *incident.Member) bool { return m.Log != nil && m.Log.First() <= 1 }
	if len(v.Where((*incident.Member).HasKeys)) < 2 && !slices.ContainsFunc(v.Members, isWhole) && survey.LastGood() != nil {
		notes = append(notes, "A fault from before the log's first entry shows only against another member's db.")
	}
	if slices.ContainsFunc(survey.Backups, (*backup.Backup).HasOnlyLowerBound) {
		notes = append(notes, "A time with >= is a lower bound: the backup's last records have no timestamps.")
	}
	if basis := map[backup.Order]string{backup.ByFileTime: "the files' times", backup.ByName: "their names"}[survey.Order]; basis != "" {
		notes = append(notes, "The order is that of "+basis+": the contents have no times, and their raft indexes do not line up.")
	}
	for _, problem := range survey.Problems {
		notes = append(notes, fmt.Sprintf("Cannot read all of %s: %s.", v.policy.Name(redact.Path, problem.Path), problem.Cause))
	}
	return notes
}

// keyHistory sets KeyChanged, and words each run of a cluster's backups that have the same for the key.
func keyHistory(backups []*backup.Backup, rows []Backup) []string {
	type run struct{ first, last *backup.Backup }
	var runs []*run
	current := map[*backup.Cluster]*run{}
	for i, b := range backups {
		if b.Key == nil || b.Status() == backup.Bad {
			continue
		}
		before := current[b.Cluster]
		if before != nil {
			rows[i].KeyChanged = new(!b.Key.IsSame(before.last.Key))
		}
		if before == nil || *rows[i].KeyChanged {
			current[b.Cluster] = &run{first: b}
			runs = append(runs, current[b.Cluster])
		}
		current[b.Cluster].last = b
	}
	texts := []string{}
	for _, r := range runs {
		names := strings.Join(slices.Compact([]string{r.first.Name, r.last.Name}), " to ")
		switch key := r.first.Key; {
		case key.IsLive:
			texts = append(texts, fmt.Sprintf("In %s, as written at revision %d.", names, key.Revision))
		case key.Revision != 0:
			texts = append(texts, fmt.Sprintf("Not in %s: deleted at revision %d.", names, key.Revision))
		default:
			texts = append(texts, "Not in "+names+".")
		}
	}
	return texts
}
