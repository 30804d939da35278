package release

// Trait is a behaviour that etcd had up to some line, and has since dropped.
type Trait struct {
	// Last is the newest line in which some patch release has it.
	Last Line
	// dropped lists the lines that lost the trait part of the way through.
	dropped patches
}

// patches holds, for each line, the first patch release without a trait, or 0 if all have it.
type patches [8]uint8

// MayHave reports whether some patch release of the line has the trait. An Unknown line may have any.
func (l Line) MayHave(t Trait) bool { return l <= t.Last }

// Has reports whether the line is known and keeps the trait up to its newest patch release.
func (l Line) Has(t Trait) bool { return l != Unknown && l.MayHave(t) && t.droppedPatch(l) == 0 }

// MayKeep is Has for a known line, and true for an Unknown one, which is taken to be old.
func (l Line) MayKeep(t Trait) bool { return l == Unknown || l.Has(t) }

// DroppedIn returns the release, such as "3.5.10", with which a line lost the trait. It is empty
// unless the line has patch releases both with and without it.
func (t Trait) DroppedIn(l Line) string {
	if t.droppedPatch(l) == 0 {
		return ""
	}
	return l.patch(t.droppedPatch(l))
}

func (t Trait) droppedPatch(l Line) int {
	if l < 0 || int(l) >= len(t.dropped) {
		return 0
	}
	return int(t.dropped[l])
}

// What a member stores, and how it starts.
var (
	// IndexMayBeAbsent: a start accepts a db without a consistent index beside a raft snapshot.
	// See NewServer and recoverSnapshotBackend.
	IndexMayBeAbsent = Trait{Last: 1, dropped: patches{1: 17}}
	// IndexTrailsBuckets: not every backend commit stores the consistent index, so leases, auth and
	// alarms can be ahead of it. See saveIndex in mvcc/kvstore.go.
	IndexTrailsBuckets = Trait{Last: 4}
	// RestoreKeepsOldMembers: a restore leaves the former cluster's members in the db.
	// See TrimMembershipFromBackend, which removes them.
	RestoreKeepsOldMembers = Trait{Last: 4}
	// SkipsOldSegments: a start does not read the WAL segments that precede the snapshot.
	// See ValidSnapshotEntries (#11888), which reads all.
	SkipsOldSegments = Trait{Last: 4, dropped: patches{3: 21, 4: 8}}
	// PassesOverAppliedRequests: a start applies only v2 requests again up to the consistent index, so it misses a
	// cluster version that a later release has set. See applyEntryNormal.
	PassesOverAppliedRequests = Trait{Last: 4}
	// NoStoredTerm: the db does not record the term of its consistent index. See MetaTermKeyName.
	NoStoredTerm = Trait{Last: 4}
	// NoStorageVersion: the db does not record a storage version. See MetaStorageVersionName.
	NoStorageVersion = Trait{Last: 5}
	// TrustsV2Membership: a start takes the members from the v2 store, not from the db. 3.5.0 alone
	// is an exception (#13348). See RaftCluster.Recover.
	TrustsV2Membership = Trait{Last: 5}
	// ResumesFromSnapFile: a start needs the .snap file; later lines use the WAL's record of it.
	// See the call of LoadNewestAvailable in etcdserver/bootstrap.go.
	ResumesFromSnapFile = Trait{Last: 6}
)

// How a member applies transactions, leases and alarms.
var (
	// RetriesRefusedEntries: a restart applies the entries above the consistent index again, and
	// refused ones do not move that index. It follows from IndexTrailsBuckets.
	RetriesRefusedEntries = IndexTrailsBuckets
	// MissingOperandIsEqual: a compare without an operand for its target finds the two equal. Later
	// lines compare with zero. See applyCompare.
	MissingOperandIsEqual = Trait{Last: 2}
	// OnlyProposerChecksReads: a member with no client waiting drops the top-level reads of a
	// transaction, and so checks neither their revision nor their permission.
	// See removeNeedlessRangeReqs (gone with #21432).
	OnlyProposerChecksReads = Trait{Last: 6}
	// UnlimitedLeaseTTL: a lease is granted whatever its TTL. See MaxLeaseTTL.
	UnlimitedLeaseTTL = Trait{Last: 3, dropped: patches{2: 17, 3: 2}}
	// AlarmReplacesChecks: raising an alarm switches off permission checks and the limits of the other
	// type of alarm until the next start. See applierV3backend.Alarm, and restoreAlarms in later lines.
	AlarmReplacesChecks = Trait{Last: 5}
	// NestedPutsIgnoreNoSpace: NOSPACE does not stop a put in a nested transaction. See costTxn.
	NestedPutsIgnoreNoSpace = Trait{Last: 7, dropped: patches{5: 33, 6: 14, 7: 1}}
)

// How a member checks and changes permissions.
var (
	// NestedTxnsSkipAuth: nothing in a nested transaction needs permission. See checkTxnReqsPermission.
	NestedTxnsSkipAuth = Trait{Last: 6, dropped: patches{4: 42, 5: 28, 6: 9}}
	// TxnPutOptionsSkipAuth: prev_kv and the lease of a put in a transaction need no permission.
	// See checkPutAuth.
	TxnPutOptionsSkipAuth = Trait{Last: 6, dropped: patches{4: 44, 5: 30, 6: 11}}
	// LeaseKeysSkipAuth: using or revoking a lease needs no permission on the keys attached to it.
	// See checkLeasePuts.
	LeaseKeysSkipAuth = Trait{Last: 2}
	// LeaseKeysCheckedForRoot: root is not exempt from that check, and fails it with an old auth
	// revision. See checkLeasePutsKeys.
	LeaseKeysCheckedForRoot = Trait{Last: 5, dropped: patches{4: 27, 5: 10}}
	// ExpiryNamesNoUser: the leader revokes an expired lease without credentials. See WithRoot (#11691).
	ExpiryNamesNoUser = Trait{Last: 2, dropped: patches{2: 31}}
	// GrantsEmptyRanges: a permission is granted even if its range holds no key.
	// See isValidPermissionRange.
	GrantsEmptyRanges = Trait{Last: 5, dropped: patches{4: 25, 5: 8}}
	// AcceptsEmptyRoleName: a role may be named "". See ErrRoleEmpty.
	AcceptsEmptyRoleName = Trait{Last: 3}
	// RootIsUnprotected: the root user and role can be removed while auth is on. See ErrInvalidAuthMgmt.
	RootIsUnprotected = Trait{Last: 1}
	// DeletedRoleStaysGranted: users keep the name of a role that is deleted. See RoleDelete.
	DeletedRoleStaysGranted = Trait{Last: 1}
	// PermissionsInList: a user's permissions are searched as a list, not as an interval tree, and
	// a range_end of "\x00" is not read as "no end". See isSubset in auth/range_perm_cache.go.
	PermissionsInList = Trait{Last: 1}
)

// Which commands a release has, and what they answer.
var (
	// NoHashKV: there is no `etcdctl endpoint hashkv`. It has had --rev from the start (#8351).
	NoHashKV = Trait{Last: 2}
	// NoOfflineHashKV: there is no `etcdutl hashkv`. It has had --rev from the start (#15965).
	NoOfflineHashKV = Trait{Last: 5}
	// OfflineHashKVPanicsOnLeases: `etcdutl hashkv` opens the store without a lessor, and so dies if a
	// key has a lease. See calculateHashKV.
	OfflineHashKVPanicsOnLeases = Trait{Last: 6}
	// HashKVRefusesCompactionPoint: a hash at exactly the compaction revision cannot be computed, and
	// fails as compacted. See hashByRev in mvcc/kvstore.go.
	HashKVRefusesCompactionPoint = Trait{Last: 5, dropped: patches{4: 27, 5: 10}}
	// NoCachedCompactionHash: a live member computes every hash. Later releases keep the hashes taken
	// during their last ten compactions, and answer with those. See hashStorage.HashByRev.
	NoCachedCompactionHash = Trait{Last: 5, dropped: patches{5: 5}}
	// EtcdctlDefaultsToV2: etcdctl needs ETCDCTL_API=3. See etcdctl/main.go.
	EtcdctlDefaultsToV2 = Trait{Last: 3}
	// NoRevisionBump: `snapshot restore` has no --bump-revision (#16193, #16165).
	NoRevisionBump = Trait{Last: 5, dropped: patches{4: 27, 5: 10}}
	// NoEtcdutl: etcdctl restores snapshots. The etcdutl module first appears in 3.5.0.
	NoEtcdutl = Trait{Last: 4}
)
