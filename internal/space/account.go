package space

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/clock"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// Owner is a place and its field managers, joined by member.ManagerSeparator.
type Owner struct {
	Place
	Manager string
}

// Managers has several if they share each object.
func (o Owner) Managers() []string {
	return strings.FieldsFunc(o.Manager, func(r rune) bool { return string(r) == member.ManagerSeparator })
}

// Group is the records of an Owner. A live record counts for all that own its fields, and history for its writer.
type Group struct {
	Owner
	LiveKeys, Records int
	// Live and History are the bytes of rows.
	Live, History int64
	// New is the part of Live in keys that were created after Account.Recent.
	New int64
	// Since is the revision of the oldest record.
	Since int64
}

// Bytes is all that it takes.
func (g *Group) Bytes() int64 { return g.Live + g.History }

// Account is the space of one member's db.
type Account struct {
	Member *incident.Member
	DB     *member.Backend
	// Live and History share the pages in use, in proportion to their rows.
	Live, History, Free int64
	// Size is what etcd holds against the Quota.
	Size  int64
	Quota Quota
	// IsRefusing is set if a NOSPACE alarm is raised.
	IsRefusing bool
	// Groups are largest first.
	Groups []*Group
	// Recent is the revision after which a key is new.
	Recent int64
	// Remedies go from the mildest on. Advised is the mildest that is enough; nil if none is needed, or none would do.
	Remedies []*Remedy
	Advised  *Remedy
	// Churn is nil if there is no log.
	Churn *Churn

	groupOf []*Group // by position in the history
	isLive  []bool
}

// Of accounts for a member that has a db with pages. It should have been loaded WithManagers. quota is 0 unless the
// user has given it. A chain counts without its deltas, which are in no db.
func Of(ctx context.Context, in *incident.Incident, m *incident.Member, quota int64) (*Account, error) {
	db := m.WithoutDeltas().DB
	a := &Account{Member: m, DB: db, Size: db.Store.Size(), Free: max(db.Size-db.InUse, 0), Recent: recent(in.Clock, m, db.History)}
	a.IsRefusing = db.IsOutOfSpace()
	a.Quota = a.findQuota(quota)
	err := parallel.Both(ctx, func(ctx context.Context) (err error) {
		a.Churn, err = churnOf(ctx, m.Member)
		return err
	}, func(context.Context) error {
		if a.addUp(); a.IsWhole() {
			a.findRemedies()
		}
		return nil
	})
	return a, err
}

// IsWhole reports whether all of the db could be read.
func (a *Account) IsWhole() bool { return len(a.DB.Damage) == 0 && !a.DB.BadChecksum }

// recent is a day before the head if the db is a good deal older, and otherwise its last quarter.
func recent(times *clock.Clock, m *incident.Member, keys *keyspace.History) int64 {
	if keys.Len() == 0 {
		return keys.Head
	}
	oldest := keys.At(0).Revision
	quarter := keys.Head - (keys.Head-oldest)/4
	if head := times.Revision(m, keys.Head).Earliest; !head.IsZero() {
		if moment := times.RevisionAt(m, head.AddDate(0, 0, -1)); moment.IsSure {
			return max(quarter, min(moment.Likely, keys.Head))
		}
	}
	return quarter
}

func (a *Account) addUp() {
	keys, managers := a.DB.History, &a.DB.Managers
	sizes := make([]int64, keys.Table.Len())
	for i := range keys.Len() {
		record := keys.At(i)
		sizes[record.Key] += rowSize(record, len(keys.KeyOf(record)))
	}
	places, placeOf := placesOf(func(key int) []byte { return keys.Table.Key(keyspace.KeyID(key)) }, sizes)
	groups := map[uint64]*Group{}
	a.groupOf, a.isLive = make([]*Group, keys.Len()), make([]bool, keys.Len())
	var live, all int64
	for i := range keys.Len() {
		record, manager := keys.At(i), uint32(0)
		place := placeOf[record.Key]
		if a.isLive[i] = keys.IsLive(i, keys.Head); places[place].IsKubernetes() && managers.Len() == keys.Len() {
			manager = a.managerOf(i)
		}
		group := groups[uint64(place)<<32|uint64(manager)]
		if group == nil {
			group = &Group{Owner: Owner{places[place], managers.Name(manager)}, Since: record.Revision}
			groups[uint64(place)<<32|uint64(manager)], a.Groups = group, append(a.Groups, group)
		}
		size := rowSize(record, len(keys.KeyOf(record)))
		if a.groupOf[i], group.Records, all = group, group.Records+1, all+size; !a.isLive[i] {
			group.History += size
			continue
		}
		if group.LiveKeys, group.Live, live = group.LiveKeys+1, group.Live+size, live+size; record.Create > a.Recent {
			group.New += size
		}
	}
	slices.SortFunc(a.Groups, largestFirst)
	inUse := a.DB.Size - a.Free
	if live < all {
		a.History = int64(float64(min(a.DB.Scan.Bytes, inUse)) * float64(all-live) / float64(all))
	}
	a.Live = inUse - a.History
}

// managerOf counts a deletion, which names nobody, for the record that it ends.
func (a *Account) managerOf(position int) uint32 {
	keys := a.DB.History
	if record := keys.At(position); record.Tombstone {
		if ended := keys.Last(record.Key, record.Revision-1); ended != nil {
			for position = keys.Search(ended.Revision); keys.At(position) != ended && position+1 < keys.Len(); {
				position++
			}
		}
	}
	owners, last := a.DB.Managers.At(position)
	if a.isLive[position] {
		return owners
	}
	return last
}

func largestFirst(a, b *Group) int {
	return cmp.Or(cmp.Compare(b.Bytes(), a.Bytes()), a.compare(b.Place), cmp.Compare(a.Manager, b.Manager))
}

// Rollup adds up the groups for which a function returns the same Owner, largest first. It leaves out those for
// which that returns false.
func (a *Account) Rollup(by func(Owner) (Owner, bool)) []*Group {
	var sums []*Group
	byOwner := map[Owner]*Group{}
	for _, g := range a.Groups {
		owner, counts := by(g.Owner)
		if !counts {
			continue
		}
		sum := byOwner[owner]
		if sum == nil {
			sum = &Group{Owner: owner, Since: g.Since}
			byOwner[owner], sums = sum, append(sums, sum)
		}
		sum.LiveKeys, sum.Records, sum.Since = sum.LiveKeys+g.LiveKeys, sum.Records+g.Records, min(sum.Since, g.Since)
		sum.Live, sum.History, sum.New = sum.Live+g.Live, sum.History+g.History, sum.New+g.New
	}
	slices.SortFunc(sums, largestFirst)
	return sums
}
