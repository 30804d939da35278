package recovery

import (
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
)

// ShortfallKind is a way in which a State is not exact.
type ShortfallKind int

// The kinds of shortfall. Each says which fields of the Shortfall it sets.
const (
	UnreadableRevisions ShortfallKind = iota + 1 // of the Source's member, in part made up for by salvaged records
	UnreadableBuckets                            // of the Source's member
	BadChecksum                                  // of the Source's member
	KnownWrong                                   // the Source's member is, and no log leads from before its fault to its end
	EntriesMissing                               // Entries are in no log
	EntriesBridged                               // the same, but later ones were applied by guess
	MostlyV2                                     // see State.V2
	LogEndUnreadable                             // after Index
	UnknownRequest                               // at Index, before which the state stops
	GuessedOutcomes                              // of writes that Variants decide
	LaterAuth                                    // users and roles are those of entry Index
	AuthChangesLeftOut                           // after entry Index
	GuessedTTLs                                  // of Count leases, which get FallbackTTL
	NoDB                                         // keys, users and roles from before the log are lost
	UnplacedDB                                   // that of Member shows no position, and may be newer than the backup
	UntiedBackup                                 // nothing shows that the Source's member is what the cluster was restored from
	LaterWrites                                  // Member holds some, and no log leads there
	UntiedLog                                    // that of Member holds writes, and nothing shows that it goes on from the Source's member
	InferredStart                                // the keys before a purged log are inferred, and Count of them are left out
	ContestedKeys                                // Member, which is damaged, has other bytes for Count keys
	SalvagedAuth                                 // Count users and roles are from unreachable pages or a backup
	AuthTurnedOff                                // because root is lost
)

// FallbackTTL is the TTL, in seconds, of a lease whose grant is in no db or log.
const FallbackTTL = 60

// Shortfall is one way in which a State is not exact.
type Shortfall struct {
	Kind     ShortfallKind
	Index    uint64
	Entries  raftlog.Run
	Count    int
	Variants model.Variant
	Member   *incident.Member
}
