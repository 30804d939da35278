package startup

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

var semanticVersion = regexp.MustCompile(`^\d+\.\d+\.\d+(-[\w.]+)?$`)

func (s *start) v2Content() Obstacle {
	file := s.snapFile()
	if file == nil || s.version.Has(release.ServesV2) {
		return Obstacle{}
	}
	// A digest holds only the number of keys.
	hasKeys := file.HasV2Content || !s.HasPayloads() && file.V2Keys > 0
	if hasKeys || file.HasV2Auth && s.version.Has(release.RefusesEmptyV2Auth) {
		return fatal(V2Content, "detected disallowed custom content in v2store for stage --v2-deprecation=write-only", file.Index)
	}
	return Obstacle{}
}

// replayV2 looks for v2 requests after the snapshot. A start decodes them again, however far the db has come.
func (s *start) replayV2() Obstacle {
	if s.version.Has(release.ServesV2) {
		return Obstacle{}
	}
	isAttributes := map[uint64]bool{}
	for _, event := range s.Events {
		isAttributes[event.Index] = event.Kind == member.Started || event.Kind == member.VersionSet
	}
	translates := s.version.Has(release.TranslatesV2Attributes)
	for entry := range s.Log.Between(s.snapshot.Index+1, min(s.replay.Last, s.Log.CommittedTo), wal.V2) {
		switch {
		case !isAttributes[entry.Index] && translates:
			return fatal(V2Request, "detected disallowed v2 WAL for stage --v2-deprecation=write-only", entry.Index)
		case !isAttributes[entry.Index]:
			return fatal(V2Request, "", entry.Index)
		case !translates && s.version.Has(release.NeverDropsV2Attributes):
			return fatal(V2Attributes, "", entry.Index)
		}
	}
	return Obstacle{}
}

func (s *start) storageVersion() Obstacle {
	if !s.hasDB() || s.version.Has(release.NoStorageVersion) {
		return Obstacle{}
	}
	if stored := release.Parse(s.DB.State.StorageVersion); stored > s.version.Line {
		return Obstacle{Kind: Downgrade, IsFatal: true, Line: stored, Says: fmt.Sprintf(`version "%s.0" is not supported`, stored)}
	}
	return Obstacle{}
}

// clusterVersion holds the release against each cluster version that it comes upon.
func (s *start) clusterVersion() Obstacle {
	var seen []release.Line
	from := s.snapshot.Index
	if file := s.snapFile(); file != nil && s.version.Has(release.TrustsV2Membership) {
		seen = append(seen, release.Parse(file.ClusterVersion))
	} else if s.hasDB() && !s.version.Has(release.TrustsV2Membership) {
		seen, from = append(seen, s.Member.Release()), s.index
	}
	isReplayed := len(seen) == 0 || seen[0] <= s.version.Line
	for _, event := range s.Events {
		if event.Kind == member.VersionSet && event.Index > from && event.Index <= s.replay.Last && !s.passesOver(event.Index) {
			seen = append(seen, release.Parse(event.Version))
		}
	}
	// Entries are replayed only once the records have been read.
	if found := s.restoreKeys(); isReplayed && found.IsFatal {
		return found
	}
	newest := slices.Max(append(seen, release.Unknown))
	found := Obstacle{Kind: Downgrade, Line: newest, IsFatal: s.written > s.version.Line}
	switch {
	case newest <= s.version.Line && s.written > s.version.Line:
		return Obstacle{Kind: Downgrade, Line: s.written}
	case newest <= s.version.Line && s.written != release.Unknown && s.version.Line > s.written.Next():
		return Obstacle{Kind: SkipsLine, Line: s.written}
	case newest <= s.version.Line:
		return Obstacle{}
	case isReplayed && newest > s.version.Line.Next():
		// It may first meet a request that it does not know.
	case s.version.Has(release.OldDowngradeMessage):
		found.Says = fmt.Sprintf(
			"cluster cannot be downgraded (current version: ... is lower than determined cluster version: %s)", newest)
	case s.version.Has(release.PlainLog):
		found.Says = fmt.Sprintf(
			"invalid downgrade; (current version: ... is lower than determined cluster version: %s)", newest)
	default:
		found.Says = "invalid downgrade; server version is lower than determined cluster version"
	}
	return found
}

func (s *start) passesOver(index uint64) bool {
	entry := s.Log.Find(index)
	return s.version.Has(release.PassesOverAppliedRequests) && index <= s.index && entry != nil && entry.Kind != wal.V2
}
