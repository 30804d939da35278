package diagnose

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
)

// KnownBug is an etcd bug that the evidence fits.
type KnownBug struct {
	Issue   string `json:"issue"`
	Summary string `json:"summary"`
	// Releases are those of the member's line that have it. No file records which patch release wrote it.
	Releases string `json:"releases"`
	FixedIn  string `json:"fixed_in"`
	// Ran are the patch releases that the member's log shows for that time, if they all have the bug or all lack it.
	Ran []string `json:"logged_releases,omitempty"`

	isRuledOut bool
}

// cite returns the bug if the member can have run a release with it, at an entry or else at any time
// since; otherwise nil. index may be 0.
func cite(bug release.Bug, m *incident.Member, index uint64) *KnownBug {
	known, ran := knownBug(bug.Cite(m.ReleasesAt(index)...)), m.LoggedVersionsAt(index)
	// The bug of an upgrade lies in another member's release.
	if known == nil || len(ran) == 0 || bug.StrikesOnUpgrade {
		return known
	}
	lacksBug := func(text string) bool { v, _ := release.ParseVersion(text); return !v.HasBug(bug) }
	if with := slices.DeleteFunc(slices.Clone(ran), lacksBug); len(with) == 0 || len(with) == len(ran) {
		known.Ran, known.isRuledOut = ran, len(with) == 0
	}
	return known
}

func knownBug(citation *release.Citation) *KnownBug {
	if citation == nil {
		return nil
	}
	return &KnownBug{
		Issue: citation.Issue, Summary: citation.Summary, Releases: citation.Releases, FixedIn: citation.FixedIn,
	}
}

// sorted returns the bug as one that is known, or as one that is ruled out. b may be nil.
func (b *KnownBug) sorted() (known, ruledOut *KnownBug) {
	if b != nil && b.isRuledOut {
		return nil, b
	}
	return b, nil
}
