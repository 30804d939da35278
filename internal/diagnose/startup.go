package diagnose

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/startup"
)

// StartupOutcome is whether etcd would start.
type StartupOutcome string

// The outcomes.
const (
	Starts StartupOutcome = "starts"
	Fails  StartupOutcome = "fails"
	Unsure StartupOutcome = "unknown"
)

// Startup predicts what etcd does when it is started on a member's files; for a saved snapshot,
// what `snapshot restore` does.
type Startup struct {
	Prediction
	// OtherReleases are the minor releases before and after, where they would not start although this one does.
	OtherReleases []Prediction `json:"other_releases"`
	// Logged is nil unless a log that was given shows the member dying.
	Logged *LoggedFatal `json:"logged_fatal"`
}

// Prediction is what one release does, or all of a minor release.
type Prediction struct {
	Outcome StartupOutcome `json:"outcome"`
	// Release is nil if none was named and the files record none.
	Release *string `json:"release"`
	// EtcdSays is the message that it dies with, with "..." for what varies.
	EtcdSays string    `json:"etcd_says,omitempty"`
	Reason   string    `json:"reason"`
	KnownBug *KnownBug `json:"known_bug"`
	Remedy   string    `json:"remedy,omitempty"`
	// Patches splits the answer, if patch releases differ in outcome or message.
	Patches []PatchOutcome `json:"patches"`
	// IsRollback is set if the release is older than the files.
	IsRollback bool `json:"-"`
}

// PatchOutcome is what some patch releases do.
type PatchOutcome struct {
	Releases string         `json:"releases"`
	Outcome  StartupOutcome `json:"outcome"`
	EtcdSays string         `json:"etcd_says,omitempty"`
}

// startups words each member's outlook, and warns of a failure that no other finding accounts for.
func (d *diagnosis) startups() {
	d.starts = map[*incident.Member]Startup{}
	for _, m := range d.Members {
		outlook, isAsked := d.Starts[m]
		if !isAsked {
			unsure := Prediction{Outcome: Unsure, Reason: "some of its files did not arrive", Patches: []PatchOutcome{}}
			d.starts[m] = Startup{Prediction: unsure, OtherReleases: []Prediction{}}
			continue
		}
		answer := Startup{Prediction: d.predict(m, forLoggedRelease(m, outlook.Forecast)), OtherReleases: []Prediction{}}
		expected := outlook.Forecast
		for _, other := range []*startup.Forecast{outlook.Older, outlook.Newer} {
			if other != nil && !other.Starts() {
				answer.OtherReleases = append(answer.OtherReleases, d.predict(m, forLoggedRelease(m, *other)))
				expected.Cases = slices.Concat(expected.Cases, other.Cases)
			}
		}
		answer.Logged = d.loggedFatal(m, expected)
		d.starts[m] = answer
		switch worst := outlook.Worst(); {
		case worst.Kind == startup.BadPages && worst.IsFatal && !d.has(DBCorrupt, m):
			d.add(Finding{
				Code: DBCorrupt, Headline: "the db of " + m.Name + " is corrupt", Next: d.nextStep(m),
				Message: fmt.Sprintf("In the db of %s, %s.", m.Name, d.pageFault(m, worst.Page)),
			}, m)
		case answer.Outcome == Fails && !d.damaged[m] && !d.has(MemberRemoved, m):
			d.add(Finding{
				Code: StartFails, Headline: etcdName(answer.Release) + " will not start on " + m.Name,
				Message: fmt.Sprintf("%s will not start on %s: %s.", etcdName(answer.Release), m.Name, answer.Reason),
			}, m)
		}
	}
}

func etcdName(version *string) string {
	if version == nil {
		return "etcd"
	}
	return "etcd " + *version
}

func outcomeOf(o startup.Obstacle) StartupOutcome {
	switch {
	case o.Kind == startup.None:
		return Starts
	case o.IsFatal:
		return Fails
	}
	return Unsure
}

func (d *diagnosis) predict(m *incident.Member, f startup.Forecast) Prediction {
	p := Prediction{Outcome: Unsure, Patches: []PatchOutcome{}}
	if f.Version.Line != release.Unknown {
		p.Release = new(f.Version.String())
	}
	if f.Starts() {
		p.Outcome, p.Reason = Starts, whyItStarts(m, f.Version.Line)
		return p
	}
	worst := f.Worst()
	p.EtcdSays, p.Reason, p.IsRollback = worst.Says, d.cause(m, worst), worst.Kind == startup.Downgrade
	p.KnownBug, _ = startupBug(m, worst).sorted()
	p.Remedy = d.remedy(m, worst)
	for _, c := range f.Cases {
		p.Patches = append(p.Patches, PatchOutcome{Releases: c.Releases, Outcome: outcomeOf(c.Obstacle), EtcdSays: c.Says})
	}
	differs := func(o PatchOutcome) bool { return o.Outcome != p.Patches[0].Outcome || o.EtcdSays != p.EtcdSays }
	if !slices.ContainsFunc(p.Patches, differs) {
		p.Patches = p.Patches[:0]
	}
	if f.Fails() {
		p.Outcome = Fails
	} else if dying := f.Dying(); len(dying) > 0 {
		p.Reason += fmt.Sprintf(". That stops etcd %s, and no file records the patch release; name yours with "+
			"verify --release", prose.And(dying))
	}
	return p
}

func whyItStarts(m *incident.Member, line release.Line) string {
	isZombie := func(c member.RosterConflict) bool { return c.InRaft == member.Absent }
	switch {
	case m.HasDeltas():
		return "snapshot restore accepts its full snapshot, which lacks what the deltas hold"
	case m.Log == nil:
		return "snapshot restore accepts it: its checksum is right"
	case m.DB == nil || m.DB.Size == 0 || m.IsDBMisnamed():
		return "etcd finds no db and no snapshot, so it builds a new db from the whole log"
	case m.HasLogDamage():
		return "etcd does not notice the damage to the WAL, or takes it for the end of the log and erases what follows"
	case slices.ContainsFunc(m.DB.Damage, isInTree):
		return "etcd does not notice the damage to the db, and serves what it finds"
	case slices.ContainsFunc(m.Snaps, func(file member.Snap) bool { return file.Snapshot == nil }):
		return "etcd passes over the bad snap file, and its log leads on without it"
	case slices.ContainsFunc(m.RosterConflicts, isZombie) && !line.MayHave(release.TrustsV2Membership):
		return "but this release believes the db's list of members, and brings back those that only it holds"
	}
	return "the db, the snapshot and the log line up"
}

func startupBug(m *incident.Member, c startup.Case) *KnownBug {
	bug := release.Bug{}
	switch c.Kind {
	case startup.CutRecord:
		bug = release.CutRecordRefused
	case startup.LargeEntry:
		bug = release.LargeEntryRefused
	case startup.OrphanSnap:
		bug = release.OrphanSnapLoaded
	case startup.ZombieVoters:
		return cite(release.RemovedMembersStay, m, 0)
	case startup.DBBehindSnapshot:
		return idleGapBug(m, c.Index)
	default:
	}
	return knownBug(bug.Cite(c.From.Line))
}
