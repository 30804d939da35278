package release

import (
	"fmt"
	"slices"
)

// Bug is a known etcd bug.
type Bug struct {
	Issue, Summary string
	// Affected lists each line that has the bug, oldest first.
	Affected []Affected
	// StrikesOnUpgrade is set if the bug needs members of an affected line and of the next one at
	// once. Its damage is then found under either cluster version.
	StrikesOnUpgrade bool
}

// Affected is a line that has a bug.
type Affected struct {
	Line Line
	// FixedInPatch is the line's first patch release without it, or NeverFixed.
	FixedInPatch int
	// SincePatch is the line's first patch release with it.
	SincePatch int
}

// NeverFixed means that every patch release of a line has the bug.
const NeverFixed = -1

// Citation is a bug as it concerns one line.
type Citation struct {
	Issue, Summary string
	// Releases says which releases of the line have it: "before 3.5.3", "3.4.20 to 3.4.21",
	// "3.5.5 only" or "every 3.6 release".
	Releases string
	// FixedIn is the first release to which a member of the line can move to be rid of it.
	FixedIn string
}

// Cite returns the bug as it concerns the newest of the lines that can have it, or nil if none can.
// Pass every cluster version that the evidence shows. Nothing is cited for an Unknown line.
func (b Bug) Cite(lines ...Line) *Citation {
	for at, affected := range slices.Backward(b.Affected) {
		upgraded := b.StrikesOnUpgrade && slices.Contains(lines, affected.Line.Next())
		if upgraded || slices.Contains(lines, affected.Line) {
			return &Citation{Issue: b.Issue, Summary: b.Summary, Releases: affected.releases(), FixedIn: b.firstFix(at)}
		}
	}
	return nil
}

// HasBug reports whether one patch release has the bug.
func (v Version) HasBug(b Bug) bool {
	return slices.ContainsFunc(b.Affected, func(a Affected) bool {
		isUnfixed := a.FixedInPatch == NeverFixed || v.Patch < a.FixedInPatch
		return a.Line == v.Line && v.Patch >= a.SincePatch && isUnfixed
	})
}

func (a Affected) releases() string {
	switch {
	case a.FixedInPatch == NeverFixed && a.SincePatch > 0:
		return fmt.Sprintf("%s from %s on", a.Line, a.Line.patch(a.SincePatch))
	case a.FixedInPatch == NeverFixed:
		return fmt.Sprintf("every %s release", a.Line)
	case a.SincePatch == 0:
		return "before " + a.Line.patch(a.FixedInPatch)
	case a.SincePatch == a.FixedInPatch-1:
		return a.Line.patch(a.SincePatch) + " only"
	}
	return a.Line.patch(a.SincePatch) + " to " + a.Line.patch(a.FixedInPatch-1)
}

// firstFix returns the first release without the bug in the line Affected[from] or a later one.
func (b Bug) firstFix(from int) string {
	for _, affected := range b.Affected[from:] {
		if affected.FixedInPatch != NeverFixed {
			return affected.Line.patch(affected.FixedInPatch)
		}
	}
	return b.Affected[len(b.Affected)-1].Line.Next().patch(0)
}

// allUpTo lists the lines from 3.1 to last as never fixed, followed by the lines that were.
func allUpTo(last Line, fixed ...Affected) []Affected {
	var all []Affected
	for line := Line(1); line <= last; line++ {
		all = append(all, Affected{Line: line, FixedInPatch: NeverFixed})
	}
	return append(all, fixed...)
}

// The known bugs.
var (
	// AuthReplayed was fixed by #11652.
	AuthReplayed = Bug{
		Issue: "etcd-io/etcd#11651", Summary: "a restart applies auth changes again",
		Affected: allUpTo(2, Affected{Line: 3, FixedInPatch: 21}, Affected{Line: 4, FixedInPatch: 8}),
	}
	// ExpiryRefused was fixed on the leader's part, by #11691. The member that goes wrong runs 3.3.
	ExpiryRefused = Bug{
		Issue: "etcd-io/etcd#11689", Summary: "3.3 refuses the lease expiries of a 3.2 leader",
		Affected: []Affected{{Line: 2, FixedInPatch: 31}}, StrikesOnUpgrade: true,
	}
	// IndexSavedFirst was fixed by #13908.
	IndexSavedFirst = Bug{
		Issue: "etcd-io/etcd#13766", Summary: "the applied index is saved before the write",
		Affected: []Affected{{Line: 5, FixedInPatch: 3}},
	}
	// DefragSkipsIndex was fixed by #14733.
	DefragSkipsIndex = Bug{
		Issue: "etcd-io/etcd#14685", Summary: "defragmentation saves data without the applied index",
		Affected: []Affected{{Line: 5, FixedInPatch: 6}},
	}
	// PermissionsForgotten came with refreshRangePermCache, and was fixed by #14649 and #14648.
	PermissionsForgotten = Bug{
		Issue: "etcd-io/etcd#14571", Summary: "permissions are forgotten after receiving a snapshot",
		Affected: []Affected{{Line: 4, SincePatch: 20, FixedInPatch: 22}, {Line: 5, SincePatch: 5, FixedInPatch: 6}},
	}
	// TxnRangeDropped is the trait OnlyProposerChecksReads. It was fixed by #21432.
	TxnRangeDropped = Bug{
		Issue: "etcd-io/etcd#18667", Summary: "only the member that was called checks a transaction's reads",
		Affected: allUpTo(OnlyProposerChecksReads.Last),
	}
	// RevisionRegresses was fixed by #17864 and #17865.
	RevisionRegresses = Bug{
		Issue: "etcd-io/etcd#17780", Summary: "a crash during compaction moves the revision back",
		Affected: allUpTo(3, Affected{Line: 4, FixedInPatch: 32}, Affected{Line: 5, FixedInPatch: 14}),
	}
	// PromotionNotStored came with unsafeSaveMemberToBackend, and was fixed by #19563. From 3.5.24 a
	// member also mends a db that has it (#20797).
	PromotionNotStored = Bug{
		Issue: "etcd-io/etcd#19557", Summary: "a learner's promotion does not reach the db",
		Affected: []Affected{{Line: 5, SincePatch: 1, FixedInPatch: 20}},
	}
	// RemovedMembersStay has several causes. 3.5.1 hides such members (#13348), and 3.5.26 deletes them
	// (#20995).
	RemovedMembersStay = Bug{
		Issue: "etcd-io/etcd#13196", Summary: "removed members stay in the db",
		Affected: allUpTo(4, Affected{Line: 5, FixedInPatch: 26}),
	}
	// ForcedClusterCutsLog was fixed by #20339 and #20071.
	ForcedClusterCutsLog = Bug{
		Issue: "etcd-io/etcd#20339", Summary: "--force-new-cluster drops entries that were applied",
		Affected: allUpTo(4, Affected{Line: 5, FixedInPatch: 22}, Affected{Line: 6, FixedInPatch: 1}),
	}
)
