package logcheck_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures/toy"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

var seeds = flag.Uint64("seeds", 500, "how many logs each property test invents")

// trial is one invented member, and the truth about it.
type trial struct {
	name          string
	log           toy.Log
	fault         toy.Fault
	sound, faulty *toy.Store
	// first is the index at which the member's WAL starts.
	first uint64
}

// eachTrial invents members with one fault of up to longest writes, or with none if that is 0.
func eachTrial(t *testing.T, longest int, isPurged bool, test func(trial, *logcheck.Result)) {
	for seed := range *seeds {
		random := rand.New(rand.NewPCG(seed, uint64(longest)))
		traffic := toy.RandomTraffic(random)
		c := trial{log: toy.NewLog(random, traffic), first: 1}
		if faults := c.log.Faults(longest); longest > 0 && len(faults) > 0 {
			c.fault = faults[random.IntN(len(faults))]
		}
		if isPurged {
			c.first = 2 + random.Uint64N(c.log.Last()-2)
		}
		c.name = fmt.Sprintf("seed %d, %+v, %+v, WAL from %d", seed, traffic, c.fault, c.first)
		c.sound, c.faulty = c.log.Apply(c.log.Last()), c.log.Apply(c.log.Last(), c.fault)
		m := c.faulty.Member(t, "m", c.first, keyspace.NewKeyTable())
		result, err := logcheck.Check(t.Context(), m, logcheck.Options{})
		cached, cachedErr := logcheck.Check(t.Context(), m, logcheck.Options{Cache: &logcheck.Cache{}})
		if err := errors.Join(err, cachedErr); err != nil {
			t.Fatal(c.name, err)
		}
		if !reflect.DeepEqual(result.Faults, cached.Faults) || !reflect.DeepEqual(result.Alignment, cached.Alignment) {
			t.Errorf("%s: %+v, and with a cache %+v", c.name, result.Faults, cached.Faults)
		}
		test(c, result)
	}
}

// requireTrue fails if the first fault is placed anywhere but at the true one.
func requireTrue(t *testing.T, c trial, fault toy.Fault, result *logcheck.Result) {
	t.Helper()
	found := result.First()
	revision, index := c.sound.Departure(c.log.Apply(c.log.Last(), fault))
	switch {
	case result.Pairing != member.Paired:
		t.Errorf("%s: its own log is called unrelated", c.name)
	case found == nil:
	case revision < found.At.Earliest || revision > found.At.Revision:
		t.Errorf("%s: %+v departs at revision %d, and the check says %+v", c.name, fault, revision, *found)
	case fault.Kind == toy.Repeat && fault.First <= found.At.Index && found.At.Index <= fault.Last:
		// The first entries of a run may have had nothing to write the second time.
	case found.At.Index != 0 && found.At.Index != fault.First && found.At.Index != index:
		t.Errorf("%s: %+v begins at entry %d, and the check says %+v", c.name, fault, fault.First, *found)
	}
}

var kinds = map[toy.FaultKind]logcheck.FaultKind{
	toy.Skip:   logcheck.Skipped,
	toy.Repeat: logcheck.Repeated,
	toy.Alter:  logcheck.Altered,
}

func TestASoundMemberHasNoFault(t *testing.T) {
	t.Parallel()
	for _, isPurged := range []bool{false, true} {
		eachTrial(t, 0, isPurged, func(c trial, result *logcheck.Result) {
			if !result.IsClean() {
				t.Errorf("%s: %+v", c.name, result.Faults)
			}
			for index := uint64(1); index <= c.log.Last() && !isPurged; index++ {
				if got, want := result.Alignment.Revision(index), c.sound.RevisionAfter(index); got != want {
					t.Fatalf("%s: revision %d after entry %d, want %d", c.name, got, index, want)
				}
			}
		})
	}
}

// The twin tries every single fault. What the check says must hold for each that gives the db.
func TestAWholeLogAgreesWithBruteForce(t *testing.T) {
	t.Parallel()
	visible, exact, unique, missedUnique := 0, 0, 0, 0
	eachTrial(t, 1, false, func(c trial, result *logcheck.Result) {
		found := result.First()
		if isVisible := !c.faulty.HasSameDB(c.sound); isVisible != (found != nil) {
			t.Errorf(
				"%s: the db differs from a sound one: %t, and the check says %+v",
				c.name,
				isVisible,
				result.Faults,
			)
		}
		if found == nil {
			return
		}
		fitting := slices.DeleteFunc(
			c.log.Faults(1),
			func(f toy.Fault) bool { return !c.log.Apply(c.log.Last(), f).HasSameDB(c.faulty) },
		)
		for _, fault := range fitting {
			requireTrue(t, c, fault, result)
			if found.Kind != logcheck.Departed && found.Kind != kinds[fault.Kind] {
				t.Errorf("%s: %+v gives this db, and the check says %+v", c.name, fault, *found)
			}
		}
		for index := uint64(1); index <= c.log.Last(); index++ {
			if got, want := result.Alignment.Revision(
				index,
			), c.faulty.RevisionAfter(
				index,
			); got != 0 && got != want &&
				c.fault.Kind != toy.Repeat {
				t.Errorf("%s: revision %d after entry %d, want %d", c.name, got, index, want)
				break
			}
		}
		visible++
		if found.At.IsExact() {
			exact++
		}
		if len(fitting) == 1 {
			unique++
			if !found.At.IsExact() {
				missedUnique++
			}
		}
	})
	t.Logf(
		"%d visible faults, %d exact; %d have one explanation, of which %d are not exact",
		visible,
		exact,
		unique,
		missedUnique,
	)
	// An answer that is always a bound would pass all of the above.
	if missedUnique*10 > unique {
		t.Errorf("%d of the %d faults that have one explanation are not exact", missedUnique, unique)
	}
}

func TestARunOfWritesIsPlacedTruly(t *testing.T) {
	t.Parallel()
	eachTrial(t, 6, false, func(c trial, result *logcheck.Result) {
		// A run that looks just like a smaller fault is taken for that.
		isLikeSmaller := slices.ContainsFunc(c.log.Faults(4), func(f toy.Fault) bool {
			return f != c.fault && c.log.Apply(c.log.Last(), f).HasSameDB(c.faulty)
		})
		if !isLikeSmaller {
			requireTrue(t, c, c.fault, result)
		}
	})
}

func TestAPurgedLogPlacesAFaultTruly(t *testing.T) {
	t.Parallel()
	inSight, exact := 0, 0
	eachTrial(t, 1, true, func(c trial, result *logcheck.Result) {
		requireTrue(t, c, c.fault, result)
		if revision, _ := c.sound.Departure(c.faulty); revision > c.faulty.Compacted()+1 && c.fault.First > c.first {
			inSight++
			if result.First() != nil && result.First().At.IsExact() {
				exact++
			}
		}
	})
	t.Logf("%d faults are in the log and not compacted, %d of them exact", inSight, exact)
	if exact*2 < inSight {
		t.Errorf("only %d of %d faults are exact", exact, inSight)
	}
}
