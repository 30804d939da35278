package digest

import "time"

// These structs are the JSON profile of format 1. They are frozen: users keep digests, so no field
// may be added, renamed, reordered or removed. They name no type of another package, so that
// nothing which happens elsewhere can change the format.

type v1Profile struct {
	Member *v1Member
	Bounds v1Bounds
}

type v1Bounds struct {
	Compacted, Head int64
	Lost            []v1Range
}

type v1Range struct{ First, Last int64 }

type v1Member struct {
	DB                           *v1Backend
	Log                          *v1Log
	Segments                     []v1Segment
	Snaps                        []v1SnapFile
	Events                       []v1Event
	LeaseEvents                  []v1LeaseEvent
	V2Writes                     int
	LacksDB, LacksWAL, IsDataDir bool
	WALError                     *string
	ForeignWAL                   bool
	Leftovers                    []string
	Roster                       []v1Peer
	RosterConflicts              []v1RosterConflict
	Check                        *v1Check
}

type v1Backend struct {
	File                         string
	Size, PageSize, InUse        int64
	Saved, BadChecksum, Received bool
	State                        *v1State
	Damage                       []v1PageDamage
	Break                        int64
	SalvagedCount                int
	AuthRules                    [16]byte
}

type v1State struct {
	ConsistentIndex, Term                   uint64
	ScheduledCompaction, FinishedCompaction int64
	ClusterVersion, StorageVersion          string
	Voters, Learners                        []uint64
	Members                                 []v1Peer
	RemovedMembers                          []uint64
	Leases                                  []v1Lease
	Alarms                                  []v1Alarm
	Auth                                    v1Auth
	Bytes                                   int64
	Damage                                  []v1PageDamage
	Unreadable                              []string
}

type v1Peer struct {
	ID         uint64   `json:"id"`
	Name       string   `json:"name"`
	PeerURLs   []string `json:"peerURLs"`
	ClientURLs []string `json:"clientURLs"`
	IsLearner  bool     `json:"isLearner"`
}

type v1Lease struct{ ID, TTL int64 }

type v1Alarm struct {
	Member uint64
	Type   int
}

type v1Auth struct {
	Enabled  bool
	Revision uint64
	// Users and Roles are always null: AuthRules stands in for them.
	Users, Roles *struct{}
}

type v1PageDamage struct {
	Kind                string
	Cause               string `json:",omitempty"`
	Page                uint64
	Offset              int64
	Bucket, Reason      string
	FirstLost, LastLost int64
}

type v1Log struct {
	MemberID, ClusterID uint64
	HardState           v1HardState
	Committed           uint64
	Snapshots           []v1SnapshotRecord
	Damage              []v1LogDamage
	Trusted, RestoredAt uint64
}

type v1HardState struct{ Term, Vote, Commit uint64 }

type v1SnapshotRecord struct {
	Index, Term      uint64
	Voters, Learners []uint64
	Received         bool
}

type v1LogDamage struct {
	Kind          string
	Segment       int
	Offset        int64
	Reason        string
	After, Before uint64
}

type v1Segment struct {
	Name        string
	Size        int64
	First, Last uint64
}

type v1SnapFile struct {
	File     string
	Snapshot *v1Snapshot
	Problem  string
}

type v1Snapshot struct {
	Index, Term      uint64
	Voters, Learners []uint64
	Members          []v1Peer
	ClusterVersion   string
	V2Keys           int
}

type v1Event struct {
	Index    uint64
	Kind     string
	Member   v1Peer    `json:",omitzero"`
	Time     time.Time `json:",omitzero"`
	Version  string    `json:",omitzero"`
	Revision int64     `json:",omitzero"`
	Alarm    int       `json:",omitzero"`
}

type v1LeaseEvent struct {
	Index uint64
	Lease int64
}

type v1RosterConflict struct {
	ID           uint64
	InDB, InRaft string
}

type v1Check struct {
	Seeded                  bool
	Matched                 int64
	Assumed                 int
	Variants, Flipped       uint16
	KeysChecked             int
	Limits                  []string
	Unrelated               bool
	Faults                  []v1Fault
	FaultCount              int
	AfterForcedCluster      bool
	ErasedPuts              int
	LostLeases, ExtraLeases []int64
	AuthRevision            uint64
	AuthDiffers             bool
}

type v1Fault struct {
	Kind                string
	Index               uint64
	Revision            int64
	Exact               bool
	Count               int64
	Reproduced          bool
	Request             uint8
	Term                uint64
	Key                 []byte
	IsDelete, Anonymous bool
	AuthRevision        uint64
}

// convert maps a list, and keeps JSON's null apart from its [].
func convert[From, To any](list []From, one func(From) To) []To {
	if list == nil {
		return nil
	}
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = one(item)
	}
	return converted
}
