package backup

import (
	"path/filepath"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
)

// isInChainFolderOf reports whether two are chains of one bucket. Gardener compacts a chain in an etcd of its own,
// whose member then stands in the new full snapshot.
func (b *Backup) isInChainFolderOf(other *Backup) bool {
	return b.files.Chain != nil && other.files.Chain != nil && filepath.Dir(b.Path) == filepath.Dir(other.Path)
}

// findClusters joins the backups that have a member in common, present or removed. A db has no cluster ID.
func (s *surveyor) findClusters() {
	var founders []*Backup
	for _, b := range s.Backups {
		if b.files == nil || b.Revision == 0 && len(b.memberIDs) == 0 {
			continue
		}
		own := &Cluster{}
		for _, founder := range founders {
			if joined := founder.Cluster; joined != own && (b.sharesMembers(founder) || b.isInChainFolderOf(founder)) {
				s.merge(joined, own)
			}
		}
		if b.Cluster = own; !slices.ContainsFunc(founders, func(f *Backup) bool { return slices.Equal(f.memberIDs, b.memberIDs) }) {
			founders = append(founders, b)
		}
	}
}

func (s *surveyor) merge(from, into *Cluster) {
	for _, b := range s.Backups {
		if b.Cluster == from {
			b.Cluster = into
		}
	}
}

func (s *surveyor) numberClusters() {
	count := 0
	for _, b := range s.Backups {
		if b.Cluster == nil {
			continue
		} else if b.Cluster.Number == 0 {
			count++
			b.Cluster.Number = count
		}
		if len(b.peerNames) > 0 {
			b.Cluster.Members = slices.Sorted(slices.Values(b.peerNames))
		}
		for _, witness := range s.Witnesses.Where(func(w *incident.Member) bool { return slices.Contains(b.memberIDs, w.ID()) }) {
			b.Cluster.ID = witness.Log.ClusterID
		}
	}
}
