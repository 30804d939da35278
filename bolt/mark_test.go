package bolt_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/fixtures"
)

// beyond returns the records that follow the known marks, and the db's own marks.
func beyond(t *testing.T, content []byte, known []bolt.Mark) (records []string, passed []bolt.Mark, scan bolt.Scan) {
	marks := bolt.Marks{
		Known:  func(mark bolt.Mark) bool { return slices.Contains(known, mark) },
		Passed: func(mark bolt.Mark) { passed = append(passed, mark) },
	}
	scan, err := open(t, content).RecordsBeyond(t.Context(), marks, func(record *bolt.Record) error {
		records = append(records, fmt.Sprint(*record))
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return records, passed, scan
}

func TestMarksIgnorePageLayout(t *testing.T) {
	folder := fixtures.Unpack(t, "healthy-3.6")
	first, second := fixtures.Used(t, folder+"/m1/member/snap/db"), fixtures.Used(t, folder+"/m2/member/snap/db")
	all, want, _ := beyond(t, second, nil)
	_, known, _ := beyond(t, first, nil)
	rest, got, _ := beyond(t, second, known)
	sameMarks := len(want) >= 4 && slices.Equal(known, want) && slices.Equal(got, want)
	if !sameMarks || !slices.Equal(rest, all[want[len(want)-1].Rows:]) {
		t.Errorf("%d of %d records follow the marks %v, want %v", len(rest), len(all), got, want)
	}
}

// Whatever is wrong with a file, skimming it must lose nothing that decoding it would show.
func TestMarksHideNoDamage(t *testing.T) {
	content := fixtures.Used(t, fixtures.Unpack(t, "healthy-3.6")+"/m1/member/snap/db")
	withoutOffset := func(a, b string) bool {
		return a[:bytes.LastIndexByte([]byte(a), ' ')] == b[:bytes.LastIndexByte([]byte(b), ' ')]
	}
	sound, known, _ := beyond(t, content, nil)
	random, noticed := rand.New(rand.NewPCG(1, 1)), 0
	for range 500 {
		broken, at := bytes.Clone(content), random.IntN(len(content))
		if random.IntN(2) == 0 {
			at -= at%4096 - random.IntN(64) // among the elements
		}
		broken[min(at, len(broken)-1)] ^= 1 << random.IntN(8)
		want, _, wantScan := beyond(t, broken, nil)
		rest, _, scan := beyond(t, broken, known)
		skimmed := len(want) - len(rest)
		sameRecords := skimmed >= 0 && slices.Equal(rest, want[skimmed:]) &&
			slices.EqualFunc(want[:skimmed], sound[:skimmed], withoutOffset)
		if !sameRecords || !slices.Equal(scan.Damage, wantScan.Damage) || scan.Bytes != wantScan.Bytes {
			t.Fatalf("a flipped bit at %d: %d of %d records and %v, want %v",
				at, len(rest), len(want), scan.Damage, wantScan.Damage)
		}
		if skimmed < known[len(known)-1].Rows {
			noticed++
		}
	}
	if noticed < 20 {
		t.Errorf("only %d flips hit a marked row", noticed)
	}
}
