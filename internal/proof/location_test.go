package proof

import "testing"

func TestEitherOfTwoLocationsIsNeverSurerThanBoth(t *testing.T) {
	for name, c := range map[string]struct{ a, b, want Location }{
		"the same":      {At(5, 9), At(5, 9), At(5, 9)},
		"two entries":   {At(5, 9), At(5, 10), At(5, 0)},
		"two revisions": {At(5, 9), At(7, 11), Location{Basis: OneOfSeveral, Earliest: 5, Revision: 7}},
		"a bound":       {At(5, 9), AtOrBefore(5), AtOrBefore(5)},
		"a limit":       {At(8, 9), Unsearched(6, ReplayLimit), Unsearched(8, ReplayLimit)},
	} {
		if got, reversed := c.a.Or(c.b), c.b.Or(c.a); got != c.want || reversed != c.want {
			t.Errorf("%s: got %+v and %+v, want %+v", name, got, reversed, c.want)
		}
	}
	if (Location{}).IsExact() {
		t.Error("the zero value passes for a proof")
	}
}

func TestEarlier(t *testing.T) {
	between := Location{Basis: OneOfSeveral, Earliest: 4, Revision: 9}
	for _, c := range []struct{ a, b, want Location }{
		{At(5, 0), At(5, 7), At(5, 7)},
		{At(5, 7), At(8, 9), At(5, 7)},
		{At(3, 7), between, At(3, 7)},
		{At(6, 7), between, Location{Basis: OneOfSeveral, Earliest: 4, Revision: 6}},
		{At(12, 7), between, between},
		{At(6, 7), AtOrBefore(9), AtOrBefore(6)},
		{At(6, 7), Unsearched(9, ReplayLimit), Unsearched(6, ReplayLimit)},
	} {
		if got, reversed := c.a.Earlier(c.b), c.b.Earlier(c.a); got != c.want || reversed != c.want {
			t.Errorf("the earlier of %+v and %+v is %+v and %+v, want %+v", c.a, c.b, got, reversed, c.want)
		}
	}
}
