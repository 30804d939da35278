package release

// Trait is a behaviour that etcd had up to some line, and has since dropped.
type Trait struct {
	// Last is the newest line in which some patch release has it.
	Last Line
}

// MayHave reports whether a member of this line may have the trait. An Unknown line may have any.
func (l Line) MayHave(t Trait) bool { return l <= t.Last }

// Has is MayHave for a line that is known.
func (l Line) Has(t Trait) bool { return l != Unknown && l.MayHave(t) }

// What a member stores, and how it starts.
var (
	// IndexMayBeAbsent: a db that was never written to has no consistent index.
	IndexMayBeAbsent = Trait{Last: 1}
	// IndexTrailsBuckets: only an entry that writes keys moves the consistent index, so leases,
	// auth and alarms can be ahead of it.
	IndexTrailsBuckets = Trait{Last: 4}
	// RestoreKeepsOldMembers: a restore leaves the former cluster's members in the db.
	RestoreKeepsOldMembers = Trait{Last: 4}
	// SkipsOldSegments: a start does not read the WAL segments that precede the snapshot.
	SkipsOldSegments = Trait{Last: 4}
	// NoStoredTerm: the db does not record the term of its consistent index.
	NoStoredTerm = Trait{Last: 4}
	// NoStorageVersion: the db does not record a storage version.
	NoStorageVersion = Trait{Last: 5}
	// TrustsV2Membership: a start takes the members from the v2 store, not from the db.
	TrustsV2Membership = Trait{Last: 5}
	// ResumesFromSnapFile: a start needs the .snap file; later ones use the WAL's record of it.
	ResumesFromSnapFile = Trait{Last: 6}
)

// Which commands a release has.
var (
	// NoHashKV: there is no `endpoint hashkv`.
	NoHashKV = Trait{Last: 2}
	// EtcdctlDefaultsToV2: etcdctl needs ETCDCTL_API=3.
	EtcdctlDefaultsToV2 = Trait{Last: 3}
	// NoRevisionBump: `snapshot restore` has no --bump-revision.
	NoRevisionBump = Trait{Last: 3}
	// NoEtcdutl: etcdctl restores snapshots.
	NoEtcdutl = Trait{Last: 4}
	// NoOfflineHashKV: there is no `etcdutl hashkv`.
	NoOfflineHashKV = Trait{Last: 5}
)
