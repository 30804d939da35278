package member

import "github.com/etcd-forensics/etcd-forensics/internal/etcd/boot"

// IsDBMisnamed reports whether a data dir holds its db under a name that etcd does not look for.
func (m *Member) IsDBMisnamed() bool {
	return m.IsDataDir && m.DB != nil && m.Log != nil && !m.DB.Received && m.DB.File != "db"
}

// MisnamedSegments returns the WAL files that etcd passes over because of their names.
func (m *Member) MisnamedSegments() []string {
	var names []string
	for _, segment := range m.Segments {
		if _, _, ok := boot.ParseName(segment.Name); !ok {
			names = append(names, segment.Name)
		}
	}
	return names
}
