package report

import (
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// Snapshot describes the file that was written.
type Snapshot struct {
	File     string `json:"file"`
	Trailer  string `json:"sha256_trailer"`
	MadeFrom string `json:"made_from"`
	Revision int64  `json:"revision"`
	// RaftIndex is null if no log shows which entry made the revision.
	RaftIndex *uint64 `json:"raft_index"`
	Compacted int64   `json:"compact_revision"`
	LiveKeys  int     `json:"live_keys"`
	Leases    int     `json:"leases"`
	Users     int     `json:"users"`
	// RevisionDrop is how far it lies below the highest revision that any member served.
	RevisionDrop int64 `json:"revision_drop"`
	// Uncommitted counts logged entries after it that are not known to be committed.
	Uncommitted int `json:"uncommitted_entries"`
	// UncommittedKeys are the first of those that such entries would write.
	UncommittedKeys []string `json:"uncommitted_keys"`
	// IsUnvouched is set if the member's files show damage, and nothing else holds all of its db's values.
	IsUnvouched bool     `json:"unvouched"`
	Losses      []string `json:"losses"`
	// DoubtfulKeys are the first of the DoubtfulCount keys whose value, or being live, is not proved.
	DoubtfulKeys  []string `json:"doubtful_keys"`
	DoubtfulCount int      `json:"doubtful_count"`
	// EndsWithDB is set if no log shows whether writes were committed after the db was last saved.
	EndsWithDB bool `json:"ends_with_db"`
	// V2LeftOut describes the data of the v2 API that a member has; null if there is none.
	V2LeftOut *string `json:"v2_left_out"`
}

// NewSnapshot describes a state that has been written to path.
func NewSnapshot(in *incident.Incident, state *recovery.State, path string, trailer []byte, options Options) *Snapshot {
	v, head := newView(in, options), state.Keys.Head
	texts := func(keys []keyspace.KeyID) []string {
		shown := []string{}
		for _, key := range limited(keys, v.limit) {
			shown = append(shown, v.key(v.Table.Key(key)).Text())
		}
		return shown
	}
	var v2 *string
	if state.V2 != nil {
		v2 = new(v2Text(state.V2))
	}
	return &Snapshot{
		File: v.policy.Name(redact.Path, path), Trailer: hex.EncodeToString(trailer), MadeFrom: sourceText(state),
		Revision: head, RaftIndex: prose.Known(state.Index), Compacted: state.Compacted,
		LiveKeys: state.Keys.CountLive(head),
		Leases:   len(state.Leases), Users: len(state.Auth.Users), RevisionDrop: max(0, v.highestRevision()-head),
		Uncommitted: state.Uncommitted, Losses: Shortfalls(state),
		UncommittedKeys: texts(state.UncommittedKeys), IsUnvouched: state.IsUnvouched,
		DoubtfulKeys: texts(state.Doubtful), DoubtfulCount: len(state.Doubtful), EndsWithDB: state.EndsWithDB, V2LeftOut: v2,
	}
}

// chainNotes say what deltas do not record.
func chainNotes(state *recovery.State) (notes []string) {
	if state == nil || state.Source.Kind != recovery.Deltas {
		return nil
	}
	if count := state.UnrecordedLeases; count > 0 {
		notes = append(notes, fmt.Sprintf("Deltas record no TTL, so that of %s is a guess: the longest that the full "+
			"snapshot has under the same prefix, or else %d seconds.", prose.Count(count, "lease"), recovery.FallbackTTL))
	}
	if len(state.Auth.Users) > 0 {
		notes = append(notes, "Deltas record no users or roles, so those are the full snapshot's.")
	}
	return notes
}

func sourceText(state *recovery.State) string {
	source, text := state.Source, "an empty store"
	switch source.Kind {
	case recovery.SoundDB, recovery.PatchedDB, recovery.AssumedBase:
		text = "the db of " + source.Member.Name
	case recovery.EarlierDB, recovery.HeldRevision:
		text = fmt.Sprintf("the db of %s as it was at revision %d", source.Member.Name, source.Start.Keys.Revision)
	case recovery.Dictated:
		text = "the db of " + source.Member.Name + ", with its log applied again without the fault"
	case recovery.OtherCommit:
		text = fmt.Sprintf("another commit that is still in the db file of %s, at revision %d",
			source.Member.Name, source.Start.Keys.Revision)
	case recovery.Rescued:
		if text = "the log alone"; source.Member != nil {
			text = "what can be read of the db of " + source.Member.Name
		}
		if source.Member != nil && source.HasFollowedLog {
			text += " and of the log"
		}
	case recovery.Remains:
		text = "what can be read of the db of " + source.Member.Name
	case recovery.Deltas:
		text = fmt.Sprintf("the full snapshot of %s at revision %d, and its deltas", source.Member.Name, source.Start.Keys.Revision)
	case recovery.EmptyStore:
	}
	if fillers := slices.Sorted(slices.Values(crosscheck.Names(source.Fillers))); len(fillers) > 0 {
		text += ", with its holes filled from " + prose.And(fillers)
	}
	if state.Index > source.Start.Index {
		text += ", plus " + prose.Span("entry", source.Start.Index+1, state.Index) + " of the log"
	}
	return text
}

// Shortfalls words, as clauses, the ways in which a state is not exact.
func Shortfalls(state *recovery.State) []string {
	clauses := []string{}
	for _, s := range state.Shortfalls {
		clauses = append(clauses, shortfallText(s, state))
	}
	return clauses
}

func shortfallText(s recovery.Shortfall, state *recovery.State) string {
	switch source := state.Source.Member; s.Kind {
	case recovery.UnreadableRevisions:
		if len(source.DB.History.Lost) == 0 {
			return "the db was pieced together from an earlier commit in its file, and no log bears that out"
		}
		text := diagnose.LostRevisions(source.DB.History) + " cannot be read"
		if count := source.DB.SalvagedCount; count > 0 {
			text += ", and " + prose.Count(count, "salvaged record") + " from unreachable pages may be stale"
		}
		return text
	case recovery.NoDB:
		return fmt.Sprintf("there is no db, so users, roles and all keys that were last written before entry %d are lost",
			s.Index)
	case recovery.UnreadableBuckets:
		return "the " + prose.And(source.DB.State.Unreadable) + " data is incomplete"
	case recovery.BadChecksum:
		return "the file fails its checksum, so some byte of it is wrong"
	case recovery.KnownWrong:
		return "the db is known to be wrong, and no log leads from a known state before that to its end"
	case recovery.EntriesMissing:
		return fmt.Sprintf("no log holds %s, so nothing committed after entry %d is included",
			prose.Span("entry", s.Entries.First, s.Entries.Last), s.Entries.First-1)
	case recovery.EntriesBridged:
		return fmt.Sprintf("no db or log holds %s, so it mixes keys from before them with later writes",
			prose.Span("entry", s.Entries.First, s.Entries.Last))
	case recovery.UnplacedDB:
		return "the db of " + s.Member.Name + " is too damaged to show whether it had later writes"
	case recovery.UntiedBackup:
		return "the log begins with a restore, and nothing shows that it was from the backup of " + source.Name
	case recovery.UntiedLog:
		return fmt.Sprintf("nothing shows where the writes in the log of %s lie against the db of %s, as a restore may have "+
			"come between them", s.Member.Name, source.Name)
	case recovery.InferredStart:
		text := "the keys from before the log are inferred from a wrong db"
		if s.Count > 0 {
			text += ", and no file has the value of " + prose.Count(s.Count, "key") + " that the log would have kept"
		}
		return text
	case recovery.ContestedKeys:
		return fmt.Sprintf("the damaged db of %s has other bytes for %s, and nothing shows which are right",
			s.Member.Name, prose.Count(s.Count, "key"))
	case recovery.SalvagedAuth:
		return fmt.Sprintf("%d of the users and roles are from unreachable pages or a backup, so they may be outdated "+
			"or have been deleted: check them with etcdctl user list and role list", s.Count)
	case recovery.AuthTurnedOff:
		return "the user root or its role is lost, so auth is OFF in the snapshot: add root and run etcdctl auth enable " +
			"before any client can reach the cluster"
	case recovery.MostlyV2:
		return v2Text(state.V2)
	case recovery.LaterWrites:
		return fmt.Sprintf("%s went on to revision %d, and no log leads there, so those writes are left out",
			s.Member.Name, s.Member.DB.History.Head)
	case recovery.LogEndUnreadable:
		return fmt.Sprintf("the log cannot be read after entry %d, and later entries may have been committed", s.Index)
	case recovery.UnknownRequest:
		return fmt.Sprintf("entry %d is a request that this release does not know, so the snapshot stops before it",
			s.Index)
	case recovery.GuessedOutcomes:
		return "the outcome of some writes is a guess, because no db or log shows " + s.Variants.String()
	case recovery.LaterAuth:
		return fmt.Sprintf("users and roles are those of entry %d, because their earlier state is in no backup",
			s.Index)
	case recovery.AuthChangesLeftOut:
		return fmt.Sprintf("changes to users and roles after entry %d are left out", s.Index)
	default:
		return fmt.Sprintf("the TTL of %s is in no db or log, and was set to %d seconds",
			prose.Count(s.Count, "lease"), recovery.FallbackTTL)
	}
}

func v2Text(data *recovery.V2Data) string {
	return fmt.Sprintf("%s has data of the v2 API (%s in its snap file, %s since), which no snapshot can hold, so keep "+
		"its snap files and its WAL", data.Member.Name, prose.Count(data.Keys, "key"), prose.Count(data.Writes, "write"))
}
