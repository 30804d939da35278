package release

import "testing"

func TestParse(t *testing.T) {
	for version, want := range map[string]Line{
		"3.5.0": 5, "3.6.0-rc.1": 6, "3.12": 12, "": Unknown, "2.3.0": Unknown, "3.x.0": Unknown, "3.-1.0": Unknown,
		"4.1.0": Unknown, "5": Unknown,
	} {
		if got := Parse(version); got != want {
			t.Errorf("Parse(%q) = %d, want %d", version, got, want)
		}
	}
}

func TestATraitIsPossibleInSomePatchesAndCertainInAll(t *testing.T) {
	for _, c := range []struct {
		trait        Trait
		line         Line
		mayHave, has bool
		droppedIn    string
	}{
		{NoRevisionBump, Unknown, true, false, ""},
		{NoRevisionBump, 3, true, true, ""},
		{NoRevisionBump, 4, true, false, "3.4.27"},
		{NoRevisionBump, 5, true, false, "3.5.10"},
		{NoRevisionBump, 6, false, false, ""},
		{NoRevisionBump, 99, false, false, ""},
		{NoHashKV, 2, true, true, ""},
		{NoHashKV, 3, false, false, ""},
		{NoOfflineHashKV, 5, true, true, ""},
		{NoOfflineHashKV, 6, false, false, ""},
		{NoCachedCompactionHash, 4, true, true, ""},
		{NoCachedCompactionHash, 5, true, false, "3.5.5"},
		{NestedPutsIgnoreNoSpace, 7, true, false, "3.7.1"},
	} {
		mayHave, has, droppedIn := c.line.MayHave(c.trait), c.line.Has(c.trait), c.trait.DroppedIn(c.line)
		if mayHave != c.mayHave || has != c.has || droppedIn != c.droppedIn {
			t.Errorf("%+v: got %t, %t, %q", c, mayHave, has, droppedIn)
		}
	}
}

func TestABugIsCitedOnlyForLinesThatCanHaveIt(t *testing.T) {
	for _, c := range []struct {
		bug               Bug
		lines             []Line
		releases, fixedIn string // empty if it must not be cited
	}{
		{IndexSavedFirst, []Line{5}, "before 3.5.3", "3.5.3"},
		{IndexSavedFirst, []Line{5, 6}, "before 3.5.3", "3.5.3"},
		{IndexSavedFirst, []Line{4, 6, 7, Unknown}, "", ""},
		{IndexSavedFirst, nil, "", ""},
		{DefragSkipsIndex, []Line{5}, "before 3.5.6", "3.5.6"},
		{AuthReplayed, []Line{2}, "every 3.2 release", "3.3.21"},
		{AuthReplayed, []Line{3, 4}, "before 3.4.8", "3.4.8"},
		{AuthReplayed, []Line{5}, "", ""},
		{ExpiryRefused, []Line{2}, "before 3.2.31", "3.2.31"},
		{ExpiryRefused, []Line{3}, "before 3.2.31", "3.2.31"},
		{ExpiryRefused, []Line{1, 4}, "", ""},
		{PermissionsForgotten, []Line{4}, "3.4.20 to 3.4.21", "3.4.22"},
		{PermissionsForgotten, []Line{5}, "3.5.5 only", "3.5.6"},
		{TxnRangeDropped, []Line{5}, "every 3.5 release", "3.7.0"},
		{TxnRangeDropped, []Line{7}, "", ""},
		{RevisionRegresses, []Line{3}, "every 3.3 release", "3.4.32"},
		{RevisionRegresses, []Line{6}, "", ""},
		{PromotionNotStored, []Line{5}, "3.5.1 to 3.5.19", "3.5.20"},
		{RemovedMembersStay, []Line{4}, "every 3.4 release", "3.5.26"},
		{ForcedClusterCutsLog, []Line{6}, "before 3.6.1", "3.6.1"},
	} {
		var got Citation
		if citation := c.bug.Cite(c.lines...); citation != nil {
			got = *citation
		}
		if got.Releases != c.releases || got.FixedIn != c.fixedIn {
			t.Errorf("%s for %v: got %+v, want %q, fixed in %q", c.bug.Issue, c.lines, got, c.releases, c.fixedIn)
		}
	}
}

func TestAnUnknownLineIsTakenToBeOld(t *testing.T) {
	for line, want := range map[Line]bool{Unknown: true, 3: true, 4: false, 6: false} {
		if got := line.MayKeep(NoRevisionBump); got != want {
			t.Errorf("line %d: got %t", line, got)
		}
	}
}

func TestLiveHash(t *testing.T) {
	const compacted = 10
	for line, want := range map[Line][3]HashAnswer{ // below, at and above the compaction revision
		Unknown: {},
		2:       {},
		3:       {HashCompacted, HashCompacted, HashComputed},
		4:       {HashCompacted, HashCompacted | HashComputed, HashComputed},
		5:       {HashCompacted | HashCached, HashCompacted | HashCached | HashComputed, HashComputed},
		6:       {HashCompacted | HashCached, HashCached | HashComputed, HashComputed},
	} {
		var got [3]HashAnswer
		for i := range got {
			got[i] = line.LiveHash(compacted-1+int64(i), compacted)
		}
		if got != want {
			t.Errorf("line %d: got %03b, want %03b", line, got, want)
		}
	}
}
