package backup

import (
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
)

// Succession is how a backup follows an earlier one.
type Succession struct {
	Earlier *Backup
	Kind    SuccessionKind
	// At is where they part, if that is known.
	At proof.Location
	// Fall is by how many its lasting keys are fewer, if that is sudden. Gone are the namespaces that it lacks.
	Fall int
	Gone []string
}

// SuccessionKind is what two backups show of each other. JSON reports spell it like this.
type SuccessionKind string

// The kinds.
const (
	Continues SuccessionKind = "continues"  // it holds the earlier one's revision, with the same keys
	MayFollow SuccessionKind = "may-follow" // compaction leaves only old records to compare, and those agree
	Restored  SuccessionKind = "restored"   // its cluster was restored from a backup in between
	Differs   SuccessionKind = "differs"    // a fault or a restore lies between them
	Unrelated SuccessionKind = "unrelated"
)

func (b *Backup) sharesMembers(other *Backup) bool {
	return slices.ContainsFunc(b.memberIDs, func(id uint64) bool { return slices.Contains(other.memberIDs, id) }) ||
		len(b.memberIDs)+len(other.memberIDs) == 0
}

// link notes on later how it follows earlier, which may be nil.
func (s *surveyor) link(ctx context.Context, earlier, later *Backup, loaded map[*Backup]*member.Member) error {
	if earlier == nil || !later.isComparable() {
		return nil
	}
	both, err := crosscheck.Compare(ctx, []crosscheck.Checked{{Member: loaded[earlier]}, {Member: loaded[later]}}, crosscheck.Options{})
	if err != nil {
		return err
	}
	succession, pair := &Succession{Earlier: earlier, Kind: MayFollow}, both.Pairs[0]
	if pair.Split != nil {
		succession.At = *pair.Split
	}
	differs := pair.Disagrees() || pair.Contradicts()
	isOneChainFolder := earlier.isInChainFolderOf(later)
	switch basis := pair.Kinship.Basis; {
	case pair.Relation.IsOtherCluster() && !isOneChainFolder && basis >= crosscheck.KinByLivingKeys:
		succession.Kind = Restored
	case pair.Relation.IsOtherCluster() && !isOneChainFolder:
		succession.Kind = Unrelated
	case later.Index < earlier.Index && (later.Revision > int64(later.Index) || later.Revision > earlier.Revision || later.Term < earlier.Term):
		succession.Kind = Restored
	case differs:
		succession.Kind = Differs
	case pair.Link == crosscheck.ByComparison && later.Revision >= earlier.Revision:
		succession.Kind = Continues
	}
	if succession.Kind != Unrelated && earlier.Keys >= 0 && later.Keys >= 0 {
		succession.noteFall(later)
	}
	if later.successions == nil {
		later.successions = map[*Backup]*Succession{}
	}
	later.successions[earlier] = succession
	return nil
}

// isComparable is false for a backup whose bytes cannot be believed.
func (b *Backup) isComparable() bool { return b.Revision != 0 && b.Ground != Damaged }

// noteFall takes a tenth of the keys for sudden, unless there are few.
func (s *Succession) noteFall(later *Backup) {
	const fewest = 10
	if fall := s.Earlier.Lasting - later.Lasting; fall >= fewest && fall*10 >= s.Earlier.Lasting {
		s.Fall = fall
	}
	for _, name := range s.Earlier.namespaces {
		if _, isLeft := slices.BinarySearch(later.namespaces, name); !isLeft {
			s.Gone = append(s.Gone, name)
		}
	}
}

// candidatesBefore returns the backups that the one at a position may follow: the last of its cluster that is
// not bad. For a cluster's first, they are the last of a few others, from one of which it may be restored.
func (s *surveyor) candidatesBefore(position int) (candidates []*Backup) {
	const mostClusters = 4
	later := s.Backups[position]
	if !later.isComparable() {
		return nil
	}
	if own := newest(s.Backups[:position], func(b *Backup) bool { return b.IsSound() && b.Cluster == later.Cluster }); own != nil {
		return []*Backup{own}
	}
	for _, b := range slices.Backward(s.Backups[:position]) {
		isNewCluster := !slices.ContainsFunc(candidates, func(other *Backup) bool { return other.Cluster == b.Cluster })
		if b.IsSound() && isNewCluster && len(candidates) < mostClusters {
			candidates = append(candidates, b)
		}
	}
	return candidates
}

// linkAll reads again the neighbours that the first pass did not see side by side, and sets each Succession.
func (s *surveyor) linkAll(ctx context.Context) error {
	var waiting, needed []*Backup
	candidates := map[*Backup][]*Backup{}
	flush := func() error {
		defer func() { waiting, needed = nil, nil }()
		return s.withLoaded(ctx, needed, func(loaded map[*Backup]*member.Member) error {
			return parallel.For(ctx, len(waiting), func(ctx context.Context, i int) (err error) {
				for _, earlier := range candidates[waiting[i]] {
					if err == nil {
						err = s.link(ctx, earlier, waiting[i], loaded)
					}
				}
				return err
			})
		})
	}
	for position, later := range s.Backups {
		candidates[later] = s.candidatesBefore(position)
		if !slices.ContainsFunc(candidates[later], func(b *Backup) bool { return later.successions[b] == nil }) {
			continue
		}
		waiting = append(waiting, later)
		for _, b := range append(slices.Clip(candidates[later]), later) {
			if !slices.Contains(needed, b) {
				needed = append(needed, b)
			}
		}
		if len(s.batchOf(append(slices.Clip(needed), later))) <= len(needed) {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	if err := flush(); err != nil {
		return err
	}
	for later, all := range candidates {
		for _, earlier := range all {
			if later.Succession == nil && later.successions[earlier].Kind != Unrelated {
				later.Succession = later.successions[earlier]
			}
		}
	}
	return nil
}
