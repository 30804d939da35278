package backup

import (
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/snap"
)

// judge fills in all that a backup and the witnesses show.
func (s *surveyor) judge(ctx context.Context, b *Backup, m *member.Member) error {
	in, err := s.Witnesses.With(ctx, m)
	if err != nil {
		return err
	}
	guest := in.Members[len(in.Members)-1]
	b.describe(in, guest)
	if id, isKnown := in.Table.Find(s.Key); s.Key != nil && m.HasHead() {
		b.Key = &KeyState{}
		if keys := m.DB.History; isKnown && !keys.IsCertain(id, keys.Head) || !isKnown && len(keys.Lost) > 0 {
			b.Key = nil
		} else if record := keys.Last(id, keys.Head); isKnown && record != nil {
			b.Key = &KeyState{IsLive: !record.Tombstone, Revision: record.Revision, value: record.Value}
		}
	}
	problem := b.Problem
	b.Judgement, b.isJudged = Judgement{Faults: diagnose.FaultsOf(in, guest, s.Analysis.Policy)}, true
	isDamage := func(f diagnose.Finding) bool { return diagnose.Codes[f.Code].Verdict == diagnose.Damaged }
	switch {
	case slices.ContainsFunc(b.Faults, isDamage) || problem != nil && problem.IsBroken:
		b.Ground, b.Problem, b.Faults = Damaged, problem, slices.DeleteFunc(b.Faults, func(f diagnose.Finding) bool { return !isDamage(f) })
	case m.Files.DB != nil && m.DB != nil && m.Files.DB.Size%512 != 0 && !snap.HasTrailer(m.Files.DB.Size):
		b.Ground, b.Problem = Damaged, &evidence.Problem{Cause: "it does not end in a whole SHA-256, so snapshot restore refuses it"}
	case len(guest.Misfits) > 0:
		b.Judgement = Judgement{Ground: Disagrees, Other: guest.Misfits[0]}
	case in.IsWrong(guest) && in.MayBeRestored(guest):
		b.Judgement = Judgement{Ground: Disagrees, Other: lenderOf(in, guest).Name}
	case in.IsWrong(guest):
		b.Ground = Departs
		if guest.Blame != nil {
			b.At = guest.Blame.At
		}
	case !m.HasHead():
		b.Ground, b.Problem = Unread, problem
	default:
		b.Judgement = byWitnesses(in, guest)
	}
	return nil
}

func (b *Backup) describe(in *incident.Incident, m *incident.Member) {
	for _, file := range m.Files.All() {
		b.Size += file.Size
	}
	if m.Chain != nil {
		b.Deltas = len(m.Files.Chain.Deltas)
	}
	b.memberIDs = m.KnownIDs()
	for _, peer := range m.Roster {
		b.peerNames = append(b.peerNames, peer.Name)
	}
	if !m.HasHead() {
		return
	}
	keys, state := m.DB.History, m.WithoutDeltas().DB.State
	b.Revision, b.Index, b.Term = keys.Head, state.ConsistentIndex, state.Term
	b.When, b.HasChecksum = in.Clock.Head(m), m.DB.Saved
	if len(keys.Lost) > 0 {
		return
	}
	b.Keys = keys.CountLive(keys.Head)
	for record := range keys.Live(keys.Head) {
		key := keys.KeyOf(record)
		if record.Lease == 0 && !kube.IsChurn(key) {
			b.Lasting++
		}
		if name := kube.NamespaceNamedBy(key); name != "" {
			b.namespaces = append(b.namespaces, name)
		}
	}
	slices.Sort(b.namespaces)
}

// IsKubernetes reports whether it has Namespaces. Such a cluster writes every few seconds.
func (b *Backup) IsKubernetes() bool { return len(b.namespaces) > 0 }

// byWitnesses judges a sound backup that no log convicts.
func byWitnesses(in *incident.Incident, m *incident.Member) Judgement {
	if len(in.Members) == 1 {
		return Judgement{Ground: HasNoWitness}
	}
	var agreeing []*incident.Member
	for witness, pair := range in.PairsOf(m) {
		switch {
		case pair.Relation == crosscheck.Unrelated || isExcused(in, witness, pair):
		case !pair.Disagrees() && !pair.IsAtOddsWithLog() && !pair.Control.LeasesDiffer() && !pair.Contradicts():
			agreeing = append(agreeing, witness)
		case pair.MaySpanRestore() || isRestoreBetween(m.Member, witness.Member):
		case pair.Split != nil:
			return Judgement{Ground: Disagrees, Other: witness.Name, At: *pair.Split}
		default:
			return Judgement{Ground: Disagrees, Other: witness.Name}
		}
	}
	dbs := slices.DeleteFunc(slices.Clone(agreeing), func(w *incident.Member) bool { return !w.HasKeys() })
	isFirm := len(dbs) > 1 || m.Best().Start == logcheck.EmptyStore
	if check := m.Best(); isVouchedFor(check) && check.Alignment.End() >= m.Applied() && !isForked(in, m) {
		return Judgement{Ground: FitsLog, Other: lenderOf(in, m).Name, Index: m.Applied(), isFirm: isFirm}
	}
	for _, witness := range agreeing {
		if isPastOf(in, m, witness) {
			return Judgement{Ground: IsPastOf, Other: witness.Name, isFirm: isFirm || witness.Best().Start == logcheck.EmptyStore}
		}
	}
	return whyNotVouched(in, m, agreeing)
}

// isExcused reports whether what sets a witness against a backup is the witness's own fault or damage.
func isExcused(in *incident.Incident, witness *incident.Member, pair *crosscheck.Pair) bool {
	if !pair.Disagrees() && !pair.IsAtOddsWithLog() && !pair.IsGarbled && !pair.Control.LeasesDiffer() && !pair.Contradicts() {
		return false
	}
	blame := witness.Blame
	isItsFault := in.IsWrong(witness) && (pair.Split == nil || blame != nil && blame.At.Earliest <= pair.Split.Revision)
	return isItsFault || pair.IsGarbled
}

// isRestoreBetween goes by the revisions that a db has from before its log: an entry makes at most one.
func isRestoreBetween(a, b *member.Member) bool {
	a, b = a.WithoutDeltas(), b.WithoutDeltas()
	inherits := func(m *member.Member) bool { return m.HasHead() && m.DB.History.Head > int64(m.Applied()) }
	return a.HasHead() && b.HasHead() && inherits(a) != inherits(b) &&
		(inherits(a) && a.Applied() < b.Applied() || inherits(b) && b.Applied() < a.Applied())
}

func isVouchedFor(check *logcheck.Result) bool {
	return check.IsClean() && check.HasChecked() && !slices.ContainsFunc(check.Gaps, logcheck.Gap.LeavesDoubt)
}

// isForked reports whether the logs contradict each other before the backup's index, so that none dictates.
func isForked(in *incident.Incident, m *incident.Member) bool {
	return slices.ContainsFunc(in.Pairs, func(p *crosscheck.Pair) bool {
		isEarly := p.Logs.FirstConflict <= m.Applied() || m.HasDeltas()
		return p.Relation == crosscheck.Forked && isEarly
	})
}

// lenderOf returns a witness whose log a backup was checked against.
func lenderOf(in *incident.Incident, m *incident.Member) *incident.Member {
	return in.Where(func(w *incident.Member) bool { return slices.Contains(m.Peers, w.Name) })[0]
}

// isPastOf reports whether a witness that its log vouches for had the backup's keys at the backup's revision.
func isPastOf(in *incident.Incident, m, witness *incident.Member) bool {
	pair, head := in.Pair(m, witness), m.DB.History.Head
	if pair.Keys == nil || pair.Link != crosscheck.ByComparison || head > witness.DB.History.Head || isForked(in, m) {
		return false
	}
	if blame := witness.Blame; blame != nil {
		return pair.Keys.HasWindow() && head < blame.At.Earliest
	}
	isUnopposed := len(in.PeersWhere(witness, func(peer *incident.Member, p *crosscheck.Pair) bool {
		return p.Disagrees() && !p.Relation.IsOtherCluster() && !in.IsWrong(peer)
	})) == 0
	return isVouchedFor(witness.Best()) && isUnopposed && !witness.DB.History.LostIn(1, head)
}

func whyNotVouched(in *incident.Incident, m *incident.Member, agreeing []*incident.Member) Judgement {
	index := m.WithoutDeltas().Applied()
	ofItsLog := slices.DeleteFunc(agreeing, func(w *incident.Member) bool {
		return w.OwnLog() == nil || in.Pair(m, w).Relation.IsOtherCluster() || isRestoreBetween(m.Member, w.Member)
	})
	for _, witness := range in.Where(in.IsWrong) {
		if !in.Pair(m, witness).Relation.IsOtherCluster() && witness.OwnLog() != nil {
			ofItsLog = append(ofItsLog, witness)
		}
	}
	endsBefore := func(w *incident.Member) bool {
		return w.Log.CommittedTo < index || m.HasDeltas() && w.HasHead() && w.DB.History.Head < m.DB.History.Head
	}
	switch {
	case len(ofItsLog) == 0:
		return Judgement{Ground: OtherLog}
	case !slices.ContainsFunc(ofItsLog, func(w *incident.Member) bool { return !endsBefore(w) }):
		return Judgement{Ground: AfterLogs, Other: ofItsLog[0].Name}
	case !slices.ContainsFunc(ofItsLog, func(w *incident.Member) bool { return w.Log.First() <= index }):
		return Judgement{Ground: BeforeLogs}
	}
	return Judgement{Ground: NotVouched}
}
