package release

// What a start checks, and how it words a failure.
var (
	// LaxPageChecks: bbolt checks neither a page's own ID nor the order of keys. See fastCheck and
	// recursivelyCheckPages, which came with bbolt 1.3.7 (#15223, #15222).
	LaxPageChecks = Trait{Last: 5, dropped: patches{4: 24, 5: 8}}
	// WritesFreelist: every commit stores the freelist, also on Linux. See NoFreelistSync.
	WritesFreelist = Trait{Last: 2}
	// IndexNeedsStore: to hold the db against a raft snapshot, a start first reads every record. See
	// recoverSnapshotBackend.
	IndexNeedsStore = Trait{Last: 4}
	// LaxRevisionKeys: the length and separator of a record's revision are not checked. See BytesToBucketKey.
	LaxRevisionKeys = Trait{Last: 5}
	// GogoProtobuf: gogo/protobuf decodes records. It refuses a known field of another wire type, and
	// calls a field that is too long an unexpected EOF. See walpb/record.pb.go.
	GogoProtobuf = Trait{Last: 6}

	// NoRecordCap: a WAL record may state any length. See maxWALEntrySizeLimit, which came after.
	NoRecordCap = Trait{Last: 4, dropped: patches{3: 23, 4: 10}}
	// NoFileSizeCheck: a record's length is not held against the file's. That check replaced the cap (#14127).
	NoFileSizeCheck = Trait{Last: 5, dropped: patches{5: 5}}
	// FileSizeCheckIsFatal: a record that fails that check is not repaired. See decodeRecord in 3.5.7.
	FileSizeCheckIsFatal = Trait{Last: 5, dropped: patches{5: 7}}
	// FirstReadIgnoresSeed: ValidSnapshotEntries does not take up the checksum that opens a segment, and so
	// refuses every purged log (#11924). One release of each line has it, and was replaced within days, so it
	// is no variant of its line.
	FirstReadIgnoresSeed = Trait{Last: 4, dropped: patches{3: 22, 4: 9}}

	// ServesV2: the v2 store may hold keys, and the log v2 requests. See AssertNoV2StoreContent and
	// v2ToV3Request.
	ServesV2 = Trait{Last: 5}
	// RefusesEmptyV2Auth: what v2 auth leaves behind counts as v2 content (#20370).
	RefusesEmptyV2Auth = Trait{Last: 6, dropped: patches{6: 3}}
	// TranslatesV2Attributes: the v2 requests with which 3.5 publishes a member or the cluster version are
	// applied. See v2ToV3Request (gone with #21263).
	TranslatesV2Attributes = Trait{Last: 6}
	// NeverDropsV2Attributes: such requests are not passed over. See IsMetadataRequest.
	NeverDropsV2Attributes = Trait{Last: 7, dropped: patches{7: 4}}
	// PublishesThroughV2: a member announces itself by a v2 request, which is applied whatever the db's
	// consistent index. See publishV3.
	PublishesThroughV2 = Trait{Last: 5}
	// NoLearnerLimitAtStart: a start does not count the learners. See ValidateMaxLearnerConfig.
	NoLearnerLimitAtStart = Trait{Last: 5}
	// VotersFromSnapshot: raft takes its voters from the snapshot and the log, not from the db's members.
	// See buildConfStateFromV3store.
	VotersFromSnapshot = Trait{Last: 6}

	// PlainLog: by default the log is capnslog's, whose messages are worded otherwise than zap's.
	PlainLog = Trait{Last: 4}
	// OldDowngradeMessage: see mustDetectDowngrade.
	OldDowngradeMessage = Trait{Last: 4, dropped: patches{4: 31}}
	// OneSegmentError: a gap in the segments' numbers is reported as a file that is not found. See selectWALFiles.
	OneSegmentError = Trait{Last: 5}
)

// startTraits are those on which the patch releases of a line differ at start.
var startTraits = []Trait{
	IndexMayBeAbsent, SkipsOldSegments, LaxPageChecks, NoRecordCap, NoFileSizeCheck, FileSizeCheckIsFatal,
	RefusesEmptyV2Auth, NeverDropsV2Attributes, OldDowngradeMessage,
}

// The known bugs that keep etcd from starting, or that show only in its files.
var (
	// AlarmListSkipsIndex came with the fix of IndexSavedFirst.
	AlarmListSkipsIndex = Bug{
		Issue: "etcd-io/etcd#14382", Summary: "listing alarms, as a health check does, leaves the applied index behind",
		Affected: []Affected{{Line: 5, SincePatch: 3, FixedInPatch: 5}},
	}
	// CutRecordRefused is the trait FileSizeCheckIsFatal.
	CutRecordRefused = Bug{
		Issue: "etcd-io/etcd#15090", Summary: "a last record that is cut short is not repaired",
		Affected: []Affected{{Line: 5, SincePatch: 5, FixedInPatch: 7}},
	}
	// LargeEntryRefused was fixed by #14127.
	LargeEntryRefused = Bug{
		Issue: "etcd-io/etcd#14025", Summary: "an entry of 10 MiB or more is written, and then refused at start",
		Affected: []Affected{
			{Line: 3, SincePatch: 23, FixedInPatch: NeverFixed}, {Line: 4, SincePatch: 10, FixedInPatch: NeverFixed},
			{Line: 5, FixedInPatch: 5},
		},
	}
	// OrphanSnapLoaded is the trait SkipsOldSegments.
	OrphanSnapLoaded = Bug{
		Issue: "etcd-io/etcd#10219", Summary: "a .snap file is loaded although the WAL does not record it",
		Affected: allUpTo(2, Affected{Line: 3, FixedInPatch: 21}, Affected{Line: 4, FixedInPatch: 8}),
	}
	// DefragReusesFile is listed in the changelogs of the three fixes.
	DefragReusesFile = Bug{
		Issue: "etcd-io/etcd#11613", Summary: "defragmentation writes into the db.tmp that an interrupted one left",
		Affected: allUpTo(1,
			Affected{Line: 2, FixedInPatch: 29}, Affected{Line: 3, FixedInPatch: 19}, Affected{Line: 4, FixedInPatch: 4}),
	}
)
