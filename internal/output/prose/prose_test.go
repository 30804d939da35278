package prose_test

import (
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
)

func TestWording(t *testing.T) {
	words := []string{"a", "b", "c", "d", "e"}
	for _, c := range []struct{ got, want string }{
		{prose.Count(0, "key"), "0 keys"},
		{prose.Count(1, "key"), "1 key"},
		{prose.Count(1200, "entry"), "1,200 entries"},
		{prose.Pick(1, "is", "are") + prose.Pick(0, " is", " are"), "is are"},
		{prose.And(words[:3]), "a, b and c"},
		{prose.Or(words[:2]), "a or b"},
		{prose.Some(words[:4], 4), "a, b, c and d"},
		{prose.Some(words, 5), "a, b, c and 2 more"},
		{prose.Some(words[:2], 3), "a, b and 1 more"},
		{prose.Span("entry", int64(4), 4), "entry 4"},
		{prose.Span("entry", int64(4), 1900), "entries 4 to 1900"},
		{prose.Size(3 << 19), "1.5 MiB"},
		{prose.Size(-1), "0 B"},
		{prose.ID(int64(-2)), "fffffffffffffffe"},
		{prose.Sentences("", "One.", "", "Two."), "One. Two."},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestZeroIsNotKnown(t *testing.T) {
	if prose.Known(int64(0)) != nil || *prose.Known(int64(7)) != 7 {
		t.Error("want nil for 0, and 7 for 7")
	}
}
