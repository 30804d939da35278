package digest

import (
	"bytes"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

func testPolicy(t *testing.T) *redact.Policy {
	t.Helper()
	secret, err := redact.ReadSecret("testdata/key")
	if err != nil {
		t.Fatal(err)
	}
	return &redact.Policy{Secret: secret}
}

func read(t *testing.T, content []byte) crosscheck.Checked {
	t.Helper()
	file := bytes.NewReader(content)
	m, err := Read(t.Context(), file, file.Size(), keyspace.NewKeyTable(), testPolicy(t).Secret)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func write(t *testing.T, m crosscheck.Checked) []byte {
	t.Helper()
	var content bytes.Buffer
	if err := Write(t.Context(), &content, m, testPolicy(t)); err != nil {
		t.Fatal(err)
	}
	return content.Bytes()
}

// Format 2 is format 1 with a proof after it.
func TestTheStoredDigestIsWrittenAgainAsItWas(t *testing.T) {
	old := stored(t)
	upgraded := write(t, read(t, old))
	if !bytes.HasPrefix(unpack(t, upgraded), unpack(t, old)) {
		t.Errorf("got\n%q\nwant it to begin with\n%q", unpack(t, upgraded), unpack(t, old))
	}
	if again := write(t, read(t, upgraded)); !bytes.Equal(again, upgraded) {
		t.Errorf("got\n%q\nwant\n%q", unpack(t, again), unpack(t, upgraded))
	}
}

func TestTheKindOfAGapSurvives(t *testing.T) {
	details := map[logcheck.GapKind]logcheck.Gap{
		logcheck.UnknownRequest:   {Index: 7},
		logcheck.TooDeep:          {Index: 7},
		logcheck.StoppedFollowing: {Revision: 7},
		logcheck.OpenVariants:     {Variants: model.Retry},
		logcheck.Stored:           {Text: "a sentence from a later release"},
	}
	m := read(t, stored(t))
	for kind := logcheck.NoAppliedEntry; kind <= logcheck.Stored; kind++ {
		gap := details[kind]
		gap.Kind = kind
		m.Own.Gaps = []logcheck.Gap{gap}
		got := read(t, write(t, m)).Own.Gaps
		if len(got) != 1 || got[0].Kind != kind || strings.Contains(got[0].Text, "%") {
			t.Errorf("%+v comes back as %+v", gap, got)
		}
	}
}
