package digest

import (
	"fmt"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// gapSentences are how format 1 stores a gap. Like the structs, they are frozen.
var gapSentences = map[logcheck.GapKind]string{
	logcheck.NoAppliedEntry:      "the log holds no entry that the db has applied",
	logcheck.CompactedUnreadable: "compacted records are unreadable, and the log does not reach back to them",
	logcheck.NoMatch:             "no entry of the log matches a readable revision",
	logcheck.IdenticalRefusals:   "too many identical writes may have been refused to tell which were applied",
	logcheck.UnknownRequest:      "entry %d is a request that this release of the tool does not know",
	logcheck.TooDeep:             "entry %d is a transaction that is nested too deep to check",
	logcheck.StoppedFollowing:    "after revision %d the db no longer follows the log at all",
	logcheck.OpenVariants:        "a replay does not arrive at the compacted keys, but that may depend on ",
	logcheck.NoStartFound: "no start was found from which a replay arrives at the compacted keys, " +
		"though nothing contradicts them",
	logcheck.AmbiguousStart: "the log meets the db either without a fault or with one, " +
		"and the evidence does not say which",
}

func storeGap(gap logcheck.Gap) string {
	sentence := gapSentences[gap.Kind]
	switch {
	case gap.Text != "":
		return gap.Text
	case gap.Kind == logcheck.OpenVariants:
		return sentence + gap.Variants.String()
	case gap.Kind == logcheck.StoppedFollowing:
		return fmt.Sprintf(sentence, gap.Revision)
	case gap.Index != 0:
		return fmt.Sprintf(sentence, gap.Index)
	}
	return sentence
}

// restoreGap keeps the text for the report, and recognises the kind for the verdict.
func restoreGap(text string) logcheck.Gap {
	for kind, sentence := range gapSentences {
		before, after, _ := strings.Cut(sentence, "%d")
		if strings.HasPrefix(text, before) && strings.HasSuffix(text, after) {
			return logcheck.Gap{Kind: kind, Text: text}
		}
	}
	return logcheck.Gap{Kind: logcheck.Stored, Text: text}
}

func (w *writer) storeCheck(r *logcheck.Result) *v1Check {
	if r == nil {
		return nil
	}
	return &v1Check{
		Seeded: r.HasKnownStart(), Matched: r.Matched, Assumed: r.Assumed, KeysChecked: r.KeysChecked,
		Variants: uint16(r.Variants), Flipped: uint16(r.OlderBehaviour), Limits: convert(r.Gaps, storeGap),
		Unrelated: r.Pairing != member.Paired, Faults: convert(r.Faults, w.storeFault), FaultCount: r.FaultCount,
		AfterForcedCluster: r.AfterForcedCluster, ErasedPuts: r.ErasedPuts,
		LostLeases: r.LostLeases, ExtraLeases: r.ExtraLeases, AuthRevision: r.AuthRevision, AuthDiffers: r.AuthDiffers,
	}
}

// storeFault keeps of a range its upper end. storeProof has the rest.
func (w *writer) storeFault(f logcheck.Fault) v1Fault {
	e := f.Entry
	return v1Fault{
		Kind: string(f.Kind), Revision: f.At.Revision, Exact: f.At.IsExact(), Count: f.Count, Reproduced: f.Reproduced,
		Index: e.Index, Request: uint8(e.Request), Term: e.Term, Key: w.policy.Key(e.Key), IsDelete: e.IsDelete,
		Anonymous: e.Anonymous, AuthRevision: e.AuthRevision,
	}
}

func (c *v1Check) restore(alignment logcheck.Alignment, pairing member.Pairing) *logcheck.Result {
	if c == nil {
		return nil
	}
	r := &logcheck.Result{
		Pairing: pairing, Alignment: alignment, Matched: c.Matched, Assumed: c.Assumed, KeysChecked: c.KeysChecked,
		Variants:       model.Variant(c.Variants),
		OlderBehaviour: model.Variant(c.Flipped), Gaps: convert(c.Limits, restoreGap),
		Faults: convert(c.Faults, v1Fault.restore), FaultCount: c.FaultCount,
		AfterForcedCluster: c.AfterForcedCluster, ErasedPuts: c.ErasedPuts,
		LostLeases: c.LostLeases, ExtraLeases: c.ExtraLeases, AuthRevision: c.AuthRevision, AuthDiffers: c.AuthDiffers,
	}
	// A digest holds the check against the member's own log, whose only known start is the empty store.
	if c.Seeded {
		r.Start = logcheck.EmptyStore
	}
	for _, fault := range r.Faults {
		if fault.Kind == logcheck.Altered {
			r.Altered = append(r.Altered, fault.At.Revision)
		}
	}
	return r
}

func (f v1Fault) restore() logcheck.Fault {
	at := proof.AtOrBefore(f.Revision)
	if f.Exact {
		at = proof.At(f.Revision, f.Index)
	}
	entry := logcheck.Entry{
		Index: f.Index, Term: f.Term, Request: wal.Kind(f.Request), Key: f.Key, IsDelete: f.IsDelete,
		Anonymous: f.Anonymous, AuthRevision: f.AuthRevision,
	}
	return logcheck.Fault{
		Kind: logcheck.FaultKind(f.Kind), At: at, Count: f.Count, Reproduced: f.Reproduced, Entry: entry,
	}
}

// pairing is as much of the reason as format 1 keeps.
func (m *v1Member) pairing() member.Pairing {
	switch {
	case m.ForeignWAL:
		return member.NoCommonMember
	case m.Check != nil && m.Check.Unrelated:
		return member.NoCommonWrite
	}
	return member.Paired
}
