package evidence

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/snap"
)

// collectParts turns files into parts of members: data folders, WAL folders, and lone dbs and digests.
func collectParts(files []found) []*Files {
	var order []string
	folders := map[string][]found{}
	for _, f := range files {
		key := strings.Join(f.place[:len(f.place)-1], "/")
		if folders[key] == nil {
			order = append(order, key)
		}
		folders[key] = append(folders[key], f)
	}
	var parts []*Files
	for _, key := range order {
		if spare := spareFolder.FindStringSubmatch(key); spare == nil || folders[spare[1]] == nil {
			parts = append(parts, partsOfFolder(folders[key])...)
		}
	}
	// An unreadable file under a part may be its db or its WAL, so neither counts as missing.
	for _, f := range files {
		for _, part := range parts {
			if f.kind == unreadable && commonPrefix(f.place, part.place) >= len(part.place) {
				part.LacksDB, part.LacksWAL = false, false
			}
		}
	}
	return parts
}

func partsOfFolder(files []found) []*Files {
	first := files[0]
	folder := first.place[:len(first.place)-1]
	data, log := &Files{place: trimEtcdFolders(folder)}, &Files{place: trimEtcdFolders(folder)}
	var parts, dbs []*Files
	var leftovers []string
	for _, f := range files {
		switch {
		case f.kind == leftover || isSpare(f, files):
			leftovers = append(leftovers, f.place[len(f.place)-1])
		case f.kind == walFile:
			log.WAL, log.Path = append(log.WAL, f.file), filepath.Dir(f.file.Path)
		case f.kind == snapFile:
			data.Snaps, data.Path = append(data.Snaps, f.file), filepath.Dir(f.file.Path)
		case f.kind == digestFile:
			parts = append(parts, &Files{Digest: f.file, Path: f.file.Path, place: f.place})
		case f.kind != dbFile:
		case receivedName.MatchString(f.file.Name) && f.depth > 0:
			data.Received, data.Path = append(data.Received, f.file), filepath.Dir(f.file.Path)
		case kindByName(f.place) == dbFile && f.file.Name == "db":
			data.DB, data.Path = f.file, filepath.Dir(f.file.Path)
		default:
			dbs = append(dbs, &Files{DB: f.file, Path: f.file.Path, place: f.place})
		}
	}
	inSnapFolder := data.Path != "" || endsWith(folder, "member", "snap") && first.depth > 0
	if data.DB == nil && inSnapFolder && len(dbs) == 1 {
		data.DB, data.Path, dbs = dbs[0].DB, filepath.Dir(dbs[0].Path), nil
	}
	if data.Path != "" {
		data.LacksDB, data.LacksWAL, data.Leftovers = data.DB == nil, first.depth > 0, leftovers
		data.IsDataDir = first.depth > 0
		parts = append(parts, data)
	}
	if log.Path != "" {
		log.LacksDB, log.Leftovers = endsWith(folder, "member", "wal") && first.depth > 1, leftovers
		parts = append(parts, log)
	}
	return append(parts, chainsOf(dbs, files)...)
}

// isSpare reports whether a file is a copy that etcd passes over, such as NAME.wal.bak or db.gz. If no file of its
// folder has etcd's name, all have been renamed and count.
func isSpare(f found, folder []found) bool {
	hasEtcdsName := func(f found) bool {
		return kindByName(f.place) == f.kind && strings.HasSuffix(f.file.Path, f.file.Name)
	}
	isOwnDB := f.kind == dbFile && endsWith(f.place[:len(f.place)-1], "member", "snap") && !snap.HasTrailer(f.file.Size)
	if f.kind != walFile && f.kind != snapFile && !isOwnDB || hasEtcdsName(f) {
		return false
	}
	return slices.ContainsFunc(folder, func(other found) bool {
		if other.kind != f.kind || !hasEtcdsName(other) {
			return false
		}
		extension := filepath.Ext(other.file.Name)
		return filepath.Ext(f.file.Name) != extension || strings.Contains(f.file.Name, strings.TrimSuffix(other.file.Name, extension))
	})
}

// spareFolder matches a copy of a member's wal or snap folder that lies beside it, and names that folder.
var spareFolder = regexp.MustCompile(`^(.*/member/(?:wal|snap))[^/]+$`)

func endsWith(place []string, tail ...string) bool {
	return len(place) >= len(tail) && slices.Equal(place[len(place)-len(tail):], tail)
}

func trimEtcdFolders(place []string) []string {
	for _, folder := range []string{"snap", "wal", "member"} {
		if len(place) > 1 && endsWith(place, folder) {
			place = place[:len(place)-1]
		}
	}
	return place
}

func commonPrefix(a, b []string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

func (m *Files) isLoneWAL() bool {
	hasData := m.DB != nil || m.Snaps != nil || m.Received != nil
	return len(m.WAL) > 0 && !hasData
}

// wantsWAL reports whether a lone WAL could belong to this part. A saved snapshot never had one.
func (m *Files) wantsWAL() bool {
	isSavedSnapshot := m.DB != nil && !m.LacksWAL && (snap.HasTrailer(m.DB.Size) || m.DB.packedIn != "")
	return m.WAL == nil && m.Digest == nil && m.Chain == nil && !isSavedSnapshot
}

func (m *Files) join(log *Files) {
	m.WAL, m.Chain, m.LacksWAL, m.Leftovers = log.WAL, nil, false, slices.Compact(append(m.Leftovers, log.Leftovers...))
	log.WAL = nil
}

// pair makes members of the parts that each path of an argument holds.
func pair(parts [][]*Files, given argument) ([]*Files, error) {
	if len(parts) == 1 {
		return pairByPlace(parts[0])
	}
	for _, order := range [][2]int{{0, 1}, {1, 0}} {
		data := slices.DeleteFunc(slices.Clone(parts[order[0]]), (*Files).isLoneWAL)
		logs := slices.DeleteFunc(slices.Clone(parts[order[1]]), func(m *Files) bool { return !m.isLoneWAL() })
		oneOfEach := len(data) == 1 && len(logs) == 1 && data[0].Digest == nil
		// If both paths hold a db and a WAL, they are two members.
		onePathIsPartial := len(parts[order[0]]) == 1 || len(parts[order[1]]) == 1
		switch {
		case oneOfEach && onePathIsPartial:
			data[0].join(logs[0])
			return data, nil
		case len(parts[order[0]]) == 1 && len(parts[order[1]]) == 0:
			only := parts[order[0]][0]
			only.LacksDB, only.LacksWAL = only.DB == nil, only.WAL == nil
			return parts[order[0]], nil
		}
	}
	return nil, fmt.Errorf("%s and %s are not one member's data and WAL; give separate members as separate arguments",
		given.paths[0], given.paths[1])
}

// pairByPlace joins a data folder and a WAL if they are the only ones under the deepest folder
// that holds both, or if their paths name the same member, as data/m1 and wal/m1 do.
func pairByPlace(parts []*Files) ([]*Files, error) {
	deepest := 0
	for _, part := range parts {
		deepest = max(deepest, len(part.place))
	}
	for depth := deepest; depth >= 0; depth-- {
		for _, log := range parts {
			if !log.isLoneWAL() || len(log.place) < depth {
				continue
			}
			if err := joinNearby(log, parts, depth); err != nil {
				return nil, err
			}
		}
	}
	return slices.DeleteFunc(parts, func(m *Files) bool { return len(m.All()) == 0 }), nil
}

// joinNearby looks for the WAL's data among the parts that share the first depth elements of its place.
func joinNearby(log *Files, parts []*Files, depth int) error {
	var data, folders []*Files
	logs, hasOtherMembers := 0, false
	for _, part := range parts {
		switch {
		case commonPrefix(part.place, log.place) < depth:
		case part.isLoneWAL():
			logs++
		case part.WAL != nil:
			hasOtherMembers = true
		case part.wantsWAL() && len(part.All()) > 0:
			data = append(data, part)
			if part.LacksWAL {
				folders = append(folders, part)
			}
		}
	}
	if len(folders) > 0 {
		data = folders
	}
	name := memberName(log.place[depth:])
	isNamedOtherwise := func(m *Files) bool { return memberName(m.place[depth:]) != name }
	if log.LacksDB && depth < len(log.place) {
		// The WAL lies in a data dir of its own. A db elsewhere is another member's, unless the two
		// paths differ only in words like "wal".
		data = slices.DeleteFunc(data, isNamedOtherwise)
	}
	if len(data) == 0 {
		return nil
	}
	if len(data) > 1 || logs > 1 {
		alike := slices.DeleteFunc(slices.Clone(data), isNamedOtherwise)
		if name == "" || len(alike) != 1 {
			return fmt.Errorf("cannot tell which db the WAL in %s belongs to, because a db does not record its "+
				"member; pair them yourself, as in: 'm1=%s,%s'", log.Path, data[0].Path, log.Path)
		}
		data = alike
	} else if !hasOtherMembers {
		// The folder that holds both is this member's alone, and so gives it its name.
		data[0].place = data[0].place[:max(depth, 1)]
	}
	data[0].join(log)
	return nil
}

var roleWords = regexp.MustCompile(`(?i)data|wal|db|snap|member|logs?|vol(ume)?|disk|dir|etcd|var|lib|[^\pL\pN]`)

// memberName is what is left of a path without the words that say what a folder is for.
func memberName(place []string) string {
	return roleWords.ReplaceAllString(strings.Join(place, "/"), "")
}
