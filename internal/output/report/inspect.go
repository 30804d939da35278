package report

import (
	"maps"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// Inspection is the document of inspect.
type Inspection struct {
	SchemaVersion int         `json:"schema_version"`
	Members       []Inspected `json:"members"`
}

// Inspected is everything about one member.
type Inspected struct {
	Member
	EtcdName            *string `json:"etcd_name"`
	StorageVersion      *string `json:"storage_version"`
	ScheduledCompaction *int64  `json:"scheduled_compaction"`
	// HashKV is what etcdctl endpoint hashkv prints, at HashKVRevision.
	HashKV         *uint32 `json:"hashkv"`
	HashKVRevision *int64  `json:"hashkv_revision"`
	// SnapshotHash is what etcdutl snapshot status prints as JSON.
	SnapshotHash *uint32 `json:"snapshot_hash"`

	Peers      []Peer            `json:"peers"`
	Membership []MembershipStore `json:"membership"`
	// RemovedMembers are the IDs that the db lists as removed.
	RemovedMembers []string `json:"removed_members"`
	LeaseCount     *int     `json:"lease_count"`
	Leases         []Lease  `json:"leases"`
	Auth           *Auth    `json:"auth"`
	Alarms         []Alarm  `json:"alarms"`

	Files      []File   `json:"files"`
	Leftovers  []string `json:"leftovers"`
	DBSize     *int64   `json:"db_size"`
	DBInUse    *int64   `json:"db_in_use"`
	PageSize   *int64   `json:"page_size"`
	Usage      []Usage  `json:"usage"`
	Rewritten  []HotKey `json:"most_rewritten"`
	DamageList []string `json:"damage"`
}

// Peer is a member of the cluster, as this member knows it.
type Peer struct {
	ID         string   `json:"id"`
	Name       string   `json:"name"`
	IsLearner  bool     `json:"is_learner"`
	PeerURLs   []string `json:"peer_urls"`
	ClientURLs []string `json:"client_urls"`
}

// MembershipStore is the voters and learners that one store records.
type MembershipStore struct {
	Store    string   `json:"store"`
	Voters   []string `json:"voters"`
	Learners []string `json:"learners"`
}

// Lease is a lease and how many live keys it has.
type Lease struct {
	ID   string `json:"id"`
	TTL  int64  `json:"ttl"`
	Keys int    `json:"keys"`
}

// Auth is the state of access control.
type Auth struct {
	Enabled bool     `json:"enabled"`
	Users   []string `json:"users"`
	Roles   []string `json:"roles"`
}

// Alarm is a raised alarm.
type Alarm struct {
	Type     string `json:"type"`
	MemberID string `json:"member_id"`
}

// File is a piece of evidence.
type File struct {
	Kind       string  `json:"kind"` // db, snap, wal or digest
	Name       string  `json:"name"`
	Size       *int64  `json:"size"`
	FirstIndex *uint64 `json:"first_index"`
	LastIndex  *uint64 `json:"last_index"`
}

// Usage is what one prefix or Kubernetes resource takes of the db.
type Usage struct {
	Prefix   string `json:"prefix"`
	LiveKeys int    `json:"live_keys"`
	Records  int    `json:"records"`
	Bytes    int64  `json:"bytes"` // of keys and values, in all retained revisions
}

// HotKey is a key with many retained revisions.
type HotKey struct {
	Key
	Records int   `json:"records"`
	Bytes   int64 `json:"bytes"`
}

// NewInspection describes each member. hashes holds their hashes, in the same order.
func NewInspection(in *incident.Incident, hashes []query.Hashes, options Options) *Inspection {
	v, doc := newView(in, options), &Inspection{SchemaVersion: SchemaVersion}
	for i, m := range in.Members {
		row := v.inspected(m)
		if hashes[i].Revision != 0 {
			row.HashKV, row.HashKVRevision = &hashes[i].KV, &hashes[i].Revision
		}
		if hashes[i].HasStatus {
			row.SnapshotHash = &hashes[i].Status
		}
		if m.HasKeys() {
			row.Usage, row.Rewritten = v.usage(query.UsageOf(m.DB.History))
		}
		doc.Members = append(doc.Members, row)
	}
	return doc
}

func (v *view) inspected(m *incident.Member) Inspected {
	row := Inspected{
		Member: v.member(m), Peers: []Peer{}, Membership: membership(m), Leases: []Lease{}, Alarms: []Alarm{},
		RemovedMembers: []string{},
		Files:          v.files(m), Leftovers: []string{}, Usage: []Usage{}, Rewritten: []HotKey{}, DamageList: []string{},
	}
	for _, peer := range m.Roster {
		shown := Peer{
			ID: prose.ID(peer.ID), Name: v.policy.Name(redact.Peer, peer.Name), IsLearner: peer.IsLearner,
			PeerURLs:   v.policy.Names(redact.URL, peer.PeerURLs),
			ClientURLs: v.policy.Names(redact.URL, peer.ClientURLs),
		}
		row.Peers = append(row.Peers, shown)
		if peer.ID == m.ID() && peer.Name != "" {
			row.EtcdName = &shown.Name
		}
	}
	for _, name := range m.Leftovers {
		row.Leftovers = append(row.Leftovers, v.policy.File(name))
	}
	if m.Log != nil {
		for _, damage := range m.Log.Damage {
			row.DamageList = append(row.DamageList, "WAL: "+damage.Reason)
		}
	}
	if m.DB != nil {
		for _, damage := range m.DB.Damage {
			row.DamageList = append(row.DamageList, "db: "+damage.Reason)
		}
		row.DBSize, row.DBInUse, row.PageSize = &m.DB.Size, prose.Known(m.DB.InUse), prose.Known(m.DB.PageSize)
	}
	row.DamageList = limited(row.DamageList, v.limit)
	if m.HasState() {
		v.inspectState(m, &row)
	}
	return row
}

func (v *view) inspectState(m *incident.Member, row *Inspected) {
	state, keys := m.DB.State, m.DB.History
	row.ScheduledCompaction, row.LeaseCount = &state.ScheduledCompaction, new(len(state.Leases))
	for _, id := range slices.Sorted(slices.Values(state.RemovedMembers)) {
		row.RemovedMembers = append(row.RemovedMembers, prose.ID(id))
	}
	if state.StorageVersion != "" {
		row.StorageVersion = new(redact.Printable(state.StorageVersion))
	}
	for _, lease := range state.Leases {
		row.Leases = append(row.Leases, Lease{ID: prose.ID(lease.ID), TTL: lease.TTL, Keys: keys.CountLeased(lease.ID)})
	}
	slices.SortStableFunc(row.Leases, func(x, y Lease) int { return y.Keys - x.Keys })
	row.Leases = limited(row.Leases, v.limit)
	row.Auth = &Auth{
		Enabled: state.Auth.Enabled, Users: v.policy.Names(redact.User, slices.Sorted(maps.Keys(state.Auth.Users))),
		Roles: v.policy.Names(redact.Role, slices.Sorted(maps.Keys(state.Auth.Roles))),
	}
	for _, alarm := range state.Alarms {
		row.Alarms = append(row.Alarms, Alarm{Type: member.AlarmName(alarm.Type), MemberID: prose.ID(alarm.Member)})
	}
}

func membership(m *incident.Member) []MembershipStore {
	stores := []MembershipStore{}
	add := func(name string, voters, learners []uint64) {
		hex := func(ids []uint64) []string {
			shown := []string{}
			for _, id := range slices.Sorted(slices.Values(ids)) {
				shown = append(shown, prose.ID(id))
			}
			return shown
		}
		if len(voters)+len(learners) > 0 {
			stores = append(stores, MembershipStore{Store: name, Voters: hex(voters), Learners: hex(learners)})
		}
	}
	byRole := map[string]map[bool][]uint64{"log": {}, "db": {}, "v2": {}}
	for _, peer := range m.Roster {
		byRole["log"][peer.IsLearner] = append(byRole["log"][peer.IsLearner], peer.ID)
	}
	if m.OwnLog() != nil {
		add("snapshot and log", byRole["log"][false], byRole["log"][true])
	}
	if m.DB != nil {
		for _, peer := range m.DB.State.Members {
			byRole["db"][peer.IsLearner] = append(byRole["db"][peer.IsLearner], peer.ID)
		}
		add("db members", byRole["db"][false], byRole["db"][true])
		add("db conf state", m.DB.State.Voters, m.DB.State.Learners)
	}
	if newest := m.NewestSnap(); newest != nil {
		for _, peer := range newest.Members {
			byRole["v2"][peer.IsLearner] = append(byRole["v2"][peer.IsLearner], peer.ID)
		}
		add("snap conf state", newest.Voters, newest.Learners)
		add("snap v2 store", byRole["v2"][false], byRole["v2"][true])
	}
	return stores
}

func (v *view) files(m *incident.Member) []File {
	files := []File{}
	if m.DB != nil {
		files = append(files, File{
			Kind: "db", Name: v.policy.File(m.DB.File), Size: &m.DB.Size, LastIndex: prose.Known(m.Applied()),
		})
	}
	for _, file := range m.Snaps {
		row := File{Kind: "snap", Name: v.policy.File(file.File)}
		if file.Snapshot != nil {
			row.LastIndex = &file.Snapshot.Index
		}
		files = append(files, row)
	}
	for _, segment := range m.Segments {
		files = append(files, File{
			"wal", v.policy.File(segment.Name), &segment.Size, prose.Known(segment.First), prose.Known(segment.Last),
		})
	}
	return files
}

func (v *view) usage(usage query.Usage) ([]Usage, []HotKey) {
	const hotKeys = 5
	prefixes, hot := []Usage{}, []HotKey{}
	for _, p := range limited(usage.Prefixes, v.limit) {
		prefixes = append(prefixes, Usage{
			Prefix: v.policy.KeyText(p.Prefix), LiveKeys: p.LiveKeys, Records: p.Records, Bytes: p.Bytes,
		})
	}
	for _, k := range limited(usage.Rewritten, min(hotKeys, v.limit)) {
		hot = append(hot, HotKey{Key: v.key(v.Table.Key(k.Key)), Records: int(k.Records), Bytes: k.Bytes})
	}
	return prefixes, hot
}
