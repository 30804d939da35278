package diagnose

import (
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
)

// forcedSplit words a split between a db that holds writes which --force-new-cluster cut from its log, and
// one that follows that log.
func (d *diagnosis) forcedSplit(f *Finding, pair *crosscheck.Pair) {
	holder := pair.A
	if pair.B.Best().AfterForcedCluster {
		holder = pair.B
	}
	other := pair.Other(holder)
	f.Headline = "the members hold different histories since --force-new-cluster"
	f.KnownBug = cite(release.ForcedClusterCutsLog, holder, 0)
	f.Proof = fmt.Sprintf("The db of %s holds writes that --force-new-cluster cut from the log, and that of %s does not.",
		holder.Name, other.Name)
	f.Inferred = fmt.Sprintf("%s built its db from the cut log. %s had applied those writes, so they were committed, "+
		"and a client may have seen them acknowledged.", other.Name, holder.Name)
	f.Next = fmt.Sprintf("Keeping %s keeps those writes. Run recover to see what keeping each side would lose.", holder.Name)
}

// forcedHolders returns the members with such writes, if there are some without.
func (d *diagnosis) forcedHolders() []*incident.Member {
	holders := d.Where(func(m *incident.Member) bool { return m.Best().AfterForcedCluster })
	if len(holders) == len(d.Members) {
		return nil
	}
	return holders
}
