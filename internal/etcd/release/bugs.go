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
}

// Affected is a line that has a bug.
type Affected struct {
	Line Line
	// FixedInPatch is the line's first patch release without it, or NeverFixed.
	FixedInPatch int
}

// NeverFixed means that every patch release of a line has the bug.
const NeverFixed = -1

// Citation is a bug as it concerns one line.
type Citation struct {
	Issue, Summary string
	// Releases says which releases of the line have it: "before 3.5.3", or "every 3.6 release".
	Releases string
	// FixedIn is the first release to which a member of the line can move to be rid of it.
	FixedIn string
}

// Cite returns the bug as it concerns the newest of the lines that can have it, or nil if none can.
func (b Bug) Cite(lines ...Line) *Citation {
	for at, affected := range slices.Backward(b.Affected) {
		if slices.Contains(lines, affected.Line) {
			citation := &Citation{Issue: b.Issue, Summary: b.Summary, FixedIn: b.firstFix(at)}
			citation.Releases = "before " + citation.FixedIn
			if affected.FixedInPatch == NeverFixed {
				citation.Releases = fmt.Sprintf("every %s release", affected.Line)
			}
			return citation
		}
	}
	return nil
}

func (b Bug) firstFix(from int) string {
	for _, affected := range b.Affected[from:] {
		if affected.FixedInPatch != NeverFixed {
			return fmt.Sprintf("%s.%d", affected.Line, affected.FixedInPatch)
		}
	}
	return fmt.Sprintf("%s.0", b.Affected[len(b.Affected)-1].Line+1)
}

// The known bugs.
var (
	AuthReplayed = Bug{"etcd-io/etcd#11651", "a restart applies auth changes again",
		[]Affected{{1, NeverFixed}, {2, NeverFixed}, {3, 21}, {4, 8}}}
	ExpiryRefused = Bug{"etcd-io/etcd#11689", "3.3 refuses the lease expiries of a 3.2 leader",
		[]Affected{{2, 31}}}
	IndexSavedFirst = Bug{"etcd-io/etcd#13766", "the applied index is saved before the write",
		[]Affected{{5, 3}}}
	DefragSkipsIndex = Bug{"etcd-io/etcd#14685", "defragmentation saves data without the applied index",
		[]Affected{{5, 6}}}
	PermissionsForgotten = Bug{"etcd-io/etcd#14571", "permissions are forgotten after receiving a snapshot",
		[]Affected{{4, 22}, {5, 6}}}
	TxnRangeDropped = Bug{"etcd-io/etcd#18667", "only the member that was called checks a transaction's reads",
		[]Affected{{1, NeverFixed}, {2, NeverFixed}, {3, NeverFixed}, {4, NeverFixed}, {5, NeverFixed}, {6, NeverFixed}}}
	RevisionRegresses = Bug{"etcd-io/etcd#17780", "a crash during compaction moves the revision back",
		[]Affected{{1, NeverFixed}, {2, NeverFixed}, {3, NeverFixed}, {4, 32}, {5, 14}}}
	PromotionNotStored = Bug{"etcd-io/etcd#19557", "a learner's promotion does not reach the db",
		[]Affected{{5, 20}}}
	RemovedMembersStay = Bug{"etcd-io/etcd#13196", "removed members stay in the db",
		[]Affected{{1, NeverFixed}, {2, NeverFixed}, {3, NeverFixed}, {4, NeverFixed}, {5, 26}}}
	ForcedClusterCutsLog = Bug{"etcd-io/etcd#20339", "--force-new-cluster drops entries that were applied",
		[]Affected{{1, NeverFixed}, {2, NeverFixed}, {3, NeverFixed}, {4, NeverFixed}, {5, 22}, {6, 1}}}
)
