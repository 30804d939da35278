package gardener

import (
	"crypto/sha256"
	"slices"
	"testing"
	"time"
)

const twoEvents = `[{"etcdEvent":{"kv":{"key":"YQ==","create_revision":2,"mod_revision":7,"version":3,"value":"Yg=="}},` +
	`"time":"2026-03-09T14:03:00Z"},{"etcdEvent":{"type":1,"kv":{"key":"YQ==","mod_revision":8}},"time":"2026-03-09T14:03:01Z"}]`

func sealed(content string) []byte {
	sum := sha256.Sum256([]byte(content))
	return append([]byte(content), sum[:]...)
}

func TestDecode(t *testing.T) {
	events, err := Decode(sealed(twoEvents))
	if err != nil || len(events) != 2 {
		t.Fatal(events, err)
	}
	if kv := events[0].Change.KV; string(kv.Key) != "a" || string(kv.Value) != "b" || kv.Create != 2 || kv.Revision != 7 || kv.Version != 3 {
		t.Errorf("the put is %+v", kv)
	}
	if events[0].IsDeletion() || !events[1].IsDeletion() {
		t.Errorf("the types are wrong: %+v", events)
	}
	for name, delta := range map[string][]byte{
		"empty": nil, "no hash": []byte(twoEvents), "cut": sealed(twoEvents)[1:], "no events": sealed("[]"), "no list": sealed("{}"),
		"no key":    sealed(`[{"etcdEvent":{"kv":{"mod_revision":7}}}]`),
		"backwards": sealed(`[{"etcdEvent":{"kv":{"key":"YQ==","mod_revision":7}}},{"etcdEvent":{"kv":{"key":"YQ==","mod_revision":6}}}]`),
	} {
		if _, err := Decode(delta); err == nil {
			t.Errorf("%s is accepted", name)
		}
	}
}

func TestParseName(t *testing.T) {
	created := time.Unix(1700000000, 0).UTC()
	for text, want := range map[string]Name{
		"Full-00000000-00000123-1700000000.gz.final": {IsFull: true, Last: 123, Created: created},
		"Incr-00000124-123456789-1700000000.Z":       {First: 124, Last: 123456789, Created: created, IsLZW: true},
	} {
		if got, ok := ParseName(text); !ok || got != want {
			t.Errorf("%s gives %+v", text, got)
		}
	}
	for _, text := range []string{"Incr-00000009-00000008-1700000000", "Full-0-1-2", "Full-00000000-00000123-1700000000.txt"} {
		if _, ok := ParseName(text); ok {
			t.Errorf("%s is accepted", text)
		}
	}
}

// FuzzDelta seals its input, which would otherwise never get past the hash.
func FuzzDelta(f *testing.F) {
	f.Add(twoEvents)
	f.Fuzz(func(t *testing.T, content string) {
		_, _ = Decode([]byte(content))
		events, err := Decode(sealed(content))
		isSorted := slices.IsSortedFunc(events, func(a, b Event) int { return int(a.Change.KV.Revision - b.Change.KV.Revision) })
		lacksKey := slices.ContainsFunc(events, func(e Event) bool { return len(e.Change.KV.Key) == 0 })
		if (err == nil) != (len(events) > 0) || !isSorted || lacksKey {
			t.Errorf("got %+v and %v", events, err)
		}
	})
}
