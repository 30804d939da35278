package logcheck

import (
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/fixtures/toy"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/load"
)

// lowered sets each limit so low that small logs reach it.
var lowered = map[string]func(*limits){
	"replays":           func(l *limits) { l.replays, l.replaysPerEntry = 100, 0 },
	"replaysPerEntry":   func(l *limits) { l.replays, l.replaysPerEntry = 0, 2 },
	"shortRepeat":       func(l *limits) { l.shortRepeat = 1 },
	"repeatReach":       func(l *limits) { l.repeatReach = 1 },
	"runs":              func(l *limits) { l.runs = 1 },
	"nearBefore":        func(l *limits) { l.nearBefore, l.fruitlessSearches = 0, 0 },
	"nearAfter":         func(l *limits) { l.nearAfter, l.fruitlessSearches = 0, 0 },
	"fruitlessSearches": func(l *limits) { l.nearBefore, l.nearAfter, l.fruitlessSearches = 0, 0, 0 },
	"unexplained":       func(l *limits) { l.unexplained = 0 },
	"rewalks":           func(l *limits) { l.rewalks = 0 },
	"anchors":           func(l *limits) { l.anchors = 1 },
	"holders":           func(l *limits) { l.holders = 0 },
	"points":            func(l *limits) { l.points = 2 },
	"samples":           func(l *limits) { l.samples = 0 },
	"coincidences":      func(l *limits) { l.coincidences = 100 },
	"unstored":          func(l *limits) { l.unstored = 0 },
	"rewound":           func(l *limits) { l.rewound = 5 },
	"rewind":            func(l *limits) { l.rewind.Moves, l.rewind.MovesPerEntry = 60, 0 },
	"rewind.Terms":      func(l *limits) { l.rewind.Terms = 2 },
	"rewind.OwnFacts":   func(l *limits) { l.rewind.OwnFacts = 0 },
	"rewind.Repeat":     func(l *limits) { l.rewind.Repeat = 0 },
	"rewind.Courses":    func(l *limits) { l.rewind.Courses = 0 },
	"rewind.Faults":     func(l *limits) { l.rewind.Faults = 0 },
	"faults":            func(l *limits) { l.faults = 1 },
}

// Past a limit the check may know less. It must not blame a sound member, or move a fault.
func TestALimitEndsASearchAndPicksNoAnswer(t *testing.T) {
	t.Parallel()
	reached := map[string]int{"forcedCut": 1} // it has a test of its own
	for seed := range uint64(1200) {
		random := rand.New(rand.NewPCG(seed, 2))
		log := toy.NewLog(random, toy.RandomTraffic(random))
		var faults []toy.Fault
		for all := log.Faults(3); len(all) > 0 && uint64(len(faults)) < seed%3; {
			faults = append(faults, all[random.IntN(len(all))])
		}
		if len(faults) == 1 && faults[0].Kind == toy.Alter && seed%2 == 0 {
			faults[0].Kind = toy.Lose
		}
		m := log.Apply(log.Last(), faults...).
			Member(t, "m", 1+random.Uint64N(2)*random.Uint64N(log.Last()-1), keyspace.NewKeyTable())
		usual := checkedWithin(t, m, defaultLimits)
		for name, lower := range lowered {
			low := defaultLimits
			lower(&low)
			got := checkedWithin(t, m, low)
			if gist(got) != gist(usual) {
				reached[name]++
			}
			switch found, want := got.First(), usual.First(); {
			case found == nil:
			case len(faults) == 0:
				t.Errorf("seed %d: with %s lowered, a sound member has %+v", seed, name, *found)
			case len(faults) == 1 && want != nil && (found.At.Revision < want.At.Earliest || found.At.Earliest > want.At.Revision):
				t.Errorf("seed %d: with %s lowered, the fault moves from %+v to %+v", seed, name, want.At, found.At)
			}
		}
	}
	for field := range reflect.TypeFor[limits]().Fields() {
		if reached[field.Name] == 0 {
			t.Errorf("no log reaches the limit %s", field.Name)
		}
	}
}

func gist(r *Result) string {
	text := fmt.Sprint(r.Gaps, r.KeysChecked)
	for _, fault := range r.Faults {
		fault.Witness = nil
		text += fmt.Sprint(fault)
	}
	return text
}

func checkedWithin(t *testing.T, m *member.Member, l limits) *Result {
	t.Helper()
	result, err := checkWithin(t.Context(), m, Options{}, &l)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestEntriesThatAForcedClusterCutArePutBack(t *testing.T) {
	c := fixtures.Load(t, "forced-cluster-cut-3.4")
	set, err := evidence.Open(
		t.Context(),
		c.ArgsIn(fixtures.Unpack(t, c.Name))[:1],
		evidence.Options{Limits: evidence.DefaultLimits},
	)
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	var m *member.Member
	keep := func(_ context.Context, _ int, loaded *member.Member, _ *load.Prefix) error { m = loaded; return nil }
	if err := load.Members(t.Context(), set.Members, keyspace.NewKeyTable(), load.Options{}, keep); err != nil {
		t.Fatal(err)
	}
	if got := checkedWithin(t, m, defaultLimits); !got.IsClean() || !got.AfterForcedCluster {
		t.Errorf("got %+v", got.Faults)
	}
	low := defaultLimits
	low.forcedCut = 0
	if got := checkedWithin(t, m, low); got.AfterForcedCluster {
		t.Error("an entry was put back past the limit")
	}
}
