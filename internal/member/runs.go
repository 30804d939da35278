package member

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/testimony"
)

// LoggedVersion is the patch release of the member's last start in the logs, or "".
func (m *Member) LoggedVersion() string {
	for _, run := range slices.Backward(m.Runs) {
		if run.Version != "" {
			return run.Version
		}
	}
	return ""
}

// LoggedVersionsAt returns the patch releases that may have applied an entry, or any entry if index is 0. It
// returns none unless the logs reach back that far.
func (m *Member) LoggedVersionsAt(index uint64) (versions []string) {
	for _, run := range m.Runs {
		isFounding := run.HasPosition && run.LastIndex == 0
		switch {
		case run.Version == "" || !run.HasPosition:
		case isFounding || run.LastIndex < index:
			versions = []string{run.Version} // no earlier run can have had the entry
		case versions != nil && (index == 0 || run.Commit < index) && !slices.Contains(versions, run.Version):
			versions = append(versions, run.Version)
		}
	}
	return versions
}

// LastFatal returns the last run that died with a message, and whether it is the last of all; or nil.
func (m *Member) LastFatal() (run *testimony.Run, isLast bool) {
	for i, run := range slices.Backward(m.Runs) {
		if run.Fatal != nil {
			return run, i == len(m.Runs)-1
		}
	}
	return nil, false
}
