package backup

import (
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/clock"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// Choice is the backup of one history to restore.
type Choice struct {
	// Cluster is the history's newest.
	Cluster *Cluster
	// Backup is the newest good one, or else the newest that nothing speaks against. It is nil if all are bad.
	Backup *Backup
	// NewerSound counts the later ones that are sound and not proved.
	NewerSound int
	// Loss is nil if nothing that was given goes further.
	Loss *Loss
}

// Loss is what a witness or a later backup has beyond the chosen one.
type Loss struct {
	Against   string
	Revisions int64
	// Keys counts those that differ, less churn. It is -1 if they are not all known.
	Keys int
	// Until is the time of the newest revision.
	Until clock.Bounds
	// Entries is set in place of Revisions if only a log goes further.
	Entries uint64
}

func (s *surveyor) choose(ctx context.Context) error {
	histories := s.histories()
	for _, history := range histories {
		last := history[len(history)-1]
		choice := &Choice{Cluster: last.Cluster, Backup: pick(history)}
		s.Choices = append(s.Choices, choice)
		if choice.Backup == nil {
			continue
		}
		for _, b := range history[slices.Index(history, choice.Backup)+1:] {
			if b.IsSound() {
				choice.NewerSound++
			}
		}
		if err := s.weigh(ctx, choice, newest(history, (*Backup).IsSound)); err != nil {
			return err
		}
	}
	return nil
}

// histories groups the backups by cluster, and joins a restored cluster to the one that it came from.
func (s *surveyor) histories() (histories [][]*Backup) {
	numberOf := map[*Cluster]int{}
	for _, b := range s.Backups {
		if b.Cluster == nil {
			continue
		}
		if _, isKnown := numberOf[b.Cluster]; !isKnown && b.Succession != nil {
			numberOf[b.Cluster] = numberOf[b.Succession.Earlier.Cluster]
		} else if !isKnown {
			numberOf[b.Cluster], histories = len(histories), append(histories, nil)
		}
		histories[numberOf[b.Cluster]] = append(histories[numberOf[b.Cluster]], b)
	}
	return histories
}

func pick(history []*Backup) *Backup {
	if good := newest(history, func(b *Backup) bool { return b.Status() == Good }); good != nil {
		return good
	}
	// What follows a disagreement is on one side of it, so the choice lies before the first since the last restore.
	start := max(slices.Index(history, newest(history, func(b *Backup) bool {
		return b.Succession != nil && b.Succession.Kind == Restored
	})), 0)
	if doubted := slices.IndexFunc(history[start:], func(b *Backup) bool { return b.Ground == Disagrees }); doubted >= 0 {
		if before := newest(history[start:start+doubted], (*Backup).IsSound); before != nil {
			return before
		}
	}
	return newest(history, (*Backup).IsSound)
}

// weigh sets the loss, against a witness of the chosen backup's cluster or else against the latest backup.
func (s *surveyor) weigh(ctx context.Context, choice *Choice, latest *Backup) error {
	chosen, in := choice.Backup, s.Witnesses
	own := in.Where(func(w *incident.Member) bool {
		return w.OwnLog() != nil && w.Log.ClusterID == choice.Cluster.ID
	})
	right := slices.DeleteFunc(slices.Clone(own), func(w *incident.Member) bool { return !w.HasHead() || in.IsWrong(w) })
	var witness *incident.Member
	batch := []*Backup{chosen}
	if len(right) > 0 {
		witness = slices.MaxFunc(right, func(a, b *incident.Member) int { return int(a.DB.History.Head - b.DB.History.Head) })
	}
	switch {
	case witness != nil && witness.DB.History.Head >= latest.Revision:
		choice.Loss = &Loss{Against: witness.Name, Revisions: witness.DB.History.Head - chosen.Revision, Until: in.Clock.Head(witness)}
	case len(own) > 0 && witness == nil && own[0].Log.CommittedTo >= latest.Index && chosen.Deltas == 0:
		end := own[0].Log.CommittedTo
		choice.Loss = &Loss{Against: own[0].Name, Entries: end - min(chosen.Index, end), Keys: -1, Until: in.Clock.Entry(own[0], end)}
		return nil
	case latest != chosen:
		choice.Loss = &Loss{Against: latest.Name, Revisions: latest.Revision - chosen.Revision, Until: latest.When}
		batch, witness = append(batch, latest), nil
	default:
		return nil
	}
	return s.withLoaded(ctx, batch, func(loaded map[*Backup]*member.Member) error {
		other := loaded[latest]
		if witness != nil {
			other = witness.Member
		}
		choice.Loss.Keys = countDiffering(loaded[chosen].DB.History, other.DB.History)
		// Across a fork, the two heads say nothing of how much lies between.
		if keyspace.CompareButLeases(loaded[chosen].DB.History, other.DB.History).Differs != 0 {
			choice.Loss.Revisions, choice.Loss.Until = 0, clock.Bounds{}
		}
		return nil
	})
}

func countDiffering(a, b *keyspace.History) (count int) {
	if len(a.Lost)+len(b.Lost) > 0 {
		return -1
	}
	for record := range a.Live(a.Head) {
		if !record.SameContent(b.Get(record.Key, b.Head)) && !kube.IsChurn(a.KeyOf(record)) {
			count++
		}
	}
	for record := range b.Live(b.Head) {
		if a.Get(record.Key, a.Head) == nil && !kube.IsChurn(b.KeyOf(record)) {
			count++
		}
	}
	return count
}
