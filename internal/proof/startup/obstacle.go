package startup

import (
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
)

// Kind is what stands in etcd's way.
type Kind int

// The kinds of obstacle.
const (
	None Kind = iota

	BadChecksum   // a saved snapshot fails its SHA-256
	NoChecksum    // a db was given alone, and does not end in one
	NewerSnapshot // a saved snapshot is of a later line
	OnlyWAL       // a WAL was given alone
	NotGiven      // files were given one by one, under other names or without the .snap that is needed
	LacksWAL      // a data dir has no file that ends in .wal
	OfEtcd2       // etcd 2.x wrote the files

	BadPages   // bbolt meets a bad meta page, page or freelist
	BadRecords // the store meets a bad record
	BadRows    // a bucket other than the keys is damaged
	FreedInUse // the stored freelist names Page, which is in use

	BadWAL      // the decoder meets a bad record
	CutRecord   // the last record runs past the end of its file
	LargeEntry  // an entry is over the release's cap
	PurgedLog   // the release refuses every purged log
	LogStartsAt // no segment or entry leads on from the snapshot at Index
	NoMemberID  // no record names the member
	LogLost     // etcd erases the log after entry Index, which a leader may remember

	NoDB             // there is no db, and etcd resumes from the snapshot at Index
	DBBehindSnapshot // the db is behind the snapshot at Index
	StaleRoot        // so it is, but the previous meta page leads to a db at Index
	OrphanSnap       // the .snap file at Index is not in the log
	CommitPastLog    // the hard state commits Index, which the log lacks
	DBAheadOfLog     // the log ends at Index
	Unpaired         // the WAL is not this db's
	OfflineBackup    // `etcdutl backup` left out the members

	Downgrade       // the files are of the later line Line
	SkipsLine       // the files are of Line, more than one before
	V2Content       // the .snap file at Index holds v2 data
	V2Request       // entry Index is a v2 request
	V2Attributes    // entry Index is one with which 3.5 published a member or the version
	ZombieVoters    // voters that only the db lists keep raft from a majority
	TooManyLearners // the db lists more than the default allows
	NotInDB         // the db does not list the member as raft does

	Removed // the member was removed from its cluster
	Wiped   // the member was founded anew, and holds only a bootstrap
)

// Obstacle is what stands in etcd's way.
type Obstacle struct {
	Kind Kind
	// IsFatal is set if etcd is sure not to get past it.
	IsFatal bool
	// Says is what etcd logs, with "..." for what varies; empty if it logs nothing, or that is not known.
	Says        string
	Page, Index uint64
	Line        release.Line
}

// Case is what some releases meet.
type Case struct {
	// From is the first of them, and Releases words them all.
	From     release.Version
	Releases string
	Obstacle
}

// Forecast is what a release meets, or the patch releases of a line.
type Forecast struct {
	// Version has no Line if the files record none. The Cases then span several lines.
	Version release.Version
	// Cases are oldest first. Neighbours differ.
	Cases []Case
}

// Starts reports whether no release meets an obstacle.
func (f Forecast) Starts() bool { return len(f.Cases) == 1 && f.Cases[0].Kind == None }

// Fails reports whether every release dies.
func (f Forecast) Fails() bool {
	for _, c := range f.Cases {
		if !c.IsFatal {
			return false
		}
	}
	return len(f.Cases) > 0
}

// Dying words the releases that die, with neighbours joined.
func (f Forecast) Dying() []string {
	var spans []string
	for i := 0; i < len(f.Cases); i++ {
		from, next := f.Cases[i].From, release.Version{}
		if !f.Cases[i].IsFatal {
			continue
		}
		for i < len(f.Cases) && f.Cases[i].IsFatal {
			i++
		}
		if i < len(f.Cases) {
			next = f.Cases[i].From
		}
		spans = append(spans, from.Until(next))
	}
	return spans
}

// Worst returns the newest case that is fatal, or else the newest with an obstacle.
func (f Forecast) Worst() Case {
	var worst Case
	for _, c := range f.Cases {
		if c.IsFatal || c.Kind != None && !worst.IsFatal {
			worst = c
		}
	}
	return worst
}
