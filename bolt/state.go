package bolt

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/etcd-forensics/etcd-forensics/bolt/internal/page"
	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
)

// State is everything in a backend except its key history. Absent numbers are 0.
type State struct {
	ConsistentIndex     uint64
	Term                uint64 // of the entry at ConsistentIndex; etcd 3.5 and later
	ScheduledCompaction int64
	FinishedCompaction  int64
	ClusterVersion      string
	StorageVersion      string
	Voters, Learners    []uint64 // raft's view; etcd 3.5 and later, and may be stale
	Members             []Member
	RemovedMembers      []uint64
	Leases              []Lease
	Alarms              []Alarm
	Auth                Auth

	Bytes  int64    // size of the pages that these buckets occupy
	Damage []Damage // to the file as a whole and to these buckets

	// Unreadable names the buckets of which some part is lost.
	Unreadable []string
}

// Member is a row of the members bucket.
type Member struct {
	ID         uint64   `json:"id"`
	Name       string   `json:"name"`
	PeerURLs   []string `json:"peerURLs"`
	ClientURLs []string `json:"clientURLs"`
	IsLearner  bool     `json:"isLearner"`
}

// Lease is a granted lease. No expiry time is stored.
type Lease struct{ ID, TTL int64 }

// Alarm is a raised alarm. Type is 1 for NOSPACE and 2 for CORRUPT.
type Alarm struct {
	Member uint64
	Type   int
}

// Auth is the access control state, without password hashes.
type Auth struct {
	Enabled  bool
	Revision uint64
	Users    map[string][]string // the roles of each user
	Roles    map[string][]Permission
}

// Permission allows access to [Key, RangeEnd). Type is 0 for read, 1 for write and 2 for both.
type Permission struct {
	Type          int
	Key, RangeEnd []byte
}

// rowReaders decode one row of each bucket, and report whether it was well formed.
var rowReaders = []struct {
	bucket string
	read   func(s *State, key, value []byte) bool
}{
	{"meta", (*State).readMeta},
	{"cluster", (*State).readCluster},
	{"members", (*State).readMember},
	{"members_removed", (*State).readRemovedMember},
	{"lease", (*State).readLease},
	{"alarm", (*State).readAlarm},
	{"auth", (*State).readAuth},
	{"authUsers", (*State).readUser},
	{"authRoles", (*State).readRole},
}

// State reads every bucket but the key history.
func (db *DB) State(ctx context.Context) (*State, error) {
	s := &State{
		Damage: slices.Clone(db.damage),
		Auth:   Auth{Users: map[string][]string{}, Roles: map[string][]Permission{}},
	}
	walker := db.file.NewWalker()
	for _, rows := range rowReaders {
		bucket, ok := db.bucket(rows.bucket)
		if !ok {
			if db.rootLost {
				s.Unreadable = append(s.Unreadable, rows.bucket)
			}
			continue
		}
		known := len(s.Damage)
		walker.OnFault = func(fault page.Fault) { s.Damage = append(s.Damage, db.pageDamage(fault, rows.bucket)) }
		walker.Visit = func(item page.Item) error {
			if !rows.read(s, item.Key, item.Value) {
				s.Damage = append(s.Damage, Damage{
					Kind: BadRecord, Page: item.Page, Offset: item.Offset, Bucket: rows.bucket,
					Reason: fmt.Sprintf("a row on page %d cannot be decoded", item.Page),
				})
			}
			return nil
		}
		if err := walker.Bucket(ctx, bucket); err != nil {
			return nil, err
		}
		if len(s.Damage) > known {
			s.Unreadable = append(s.Unreadable, rows.bucket)
		}
	}
	s.Bytes = int64(walker.Pages) * db.file.PageSize
	return s, nil
}

func (s *State) readMeta(key, value []byte) bool {
	ok := true
	switch string(key) {
	case "consistent_index":
		s.ConsistentIndex, ok = parseNumber(value)
	case "term":
		s.Term, ok = parseNumber(value)
	case "scheduledCompactRev":
		s.ScheduledCompaction, ok = parseMark(value)
	case "finishedCompactRev":
		s.FinishedCompaction, ok = parseMark(value)
	case "storageVersion":
		s.StorageVersion = string(value)
	case "confState":
		var conf struct{ Voters, Learners []uint64 }
		ok = json.Unmarshal(value, &conf) == nil
		s.Voters, s.Learners = conf.Voters, conf.Learners
	}
	return ok
}

func parseNumber(value []byte) (uint64, bool) {
	if len(value) != 8 {
		return 0, false
	}
	return binary.BigEndian.Uint64(value), true
}

func parseMark(value []byte) (int64, bool) {
	if main, _, ok := parseRevision(value); ok {
		return main, true
	}
	return 0, false
}

func (s *State) readCluster(key, value []byte) bool {
	if string(key) == "clusterVersion" {
		s.ClusterVersion = string(value)
	}
	return true
}

func (s *State) readMember(_, value []byte) bool {
	var member Member
	if json.Unmarshal(value, &member) != nil {
		return false
	}
	s.Members = append(s.Members, member)
	return true
}

func (s *State) readRemovedMember(key, _ []byte) bool {
	id, err := strconv.ParseUint(string(key), 16, 64)
	if err == nil {
		s.RemovedMembers = append(s.RemovedMembers, id)
	}
	return err == nil
}

func (s *State) readLease(key, value []byte) bool {
	id, ok := parseNumber(key)
	if ok = ok && wire.FindInt(value, 1) == id; ok {
		s.Leases = append(s.Leases, Lease{ID: int64(id), TTL: int64(wire.FindInt(value, 2))})
	}
	return ok
}

func (s *State) readAlarm(key, _ []byte) bool {
	s.Alarms = append(s.Alarms, Alarm{Member: wire.FindInt(key, 1), Type: int(wire.FindInt(key, 2))})
	return true
}

func (s *State) readAuth(key, value []byte) bool {
	ok := true
	switch string(key) {
	case "authEnabled":
		s.Auth.Enabled = bytes.Equal(value, []byte{1})
	case "authRevision":
		s.Auth.Revision, ok = parseNumber(value)
	}
	return ok
}

func (s *State) readUser(name, value []byte) bool {
	var roles []string
	fields := wire.Scan(value)
	for fields.Next() {
		if fields.Field == 3 {
			roles = append(roles, string(fields.Data()))
		}
	}
	s.Auth.Users[string(name)] = roles
	return fields.OK()
}

func (s *State) readRole(name, value []byte) bool {
	var permissions []Permission
	fields := wire.Scan(value)
	for fields.Next() {
		if fields.Field == 2 {
			row := bytes.Clone(fields.Data())
			permissions = append(permissions, Permission{
				Type: int(wire.FindInt(row, 1)), Key: wire.Find(row, 2), RangeEnd: wire.Find(row, 3),
			})
		}
	}
	s.Auth.Roles[string(name)] = permissions
	return fields.OK()
}
