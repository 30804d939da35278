package page

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"strings"
	"testing"
)

const testPage = 1024

// sampleFile is a bbolt file whose root, page 2, leads to the leaves 3, 4 and 5. They hold the keys
// "a" and "b", "c" and "d", and "e" and "f".
func sampleFile(order binary.ByteOrder) []byte {
	content := make([]byte, 6*testPage)
	header := func(id int, flags, count uint16) []byte {
		page := content[id*testPage:]
		order.PutUint64(page, uint64(id))
		order.PutUint16(page[8:], flags)
		order.PutUint16(page[10:], count)
		return page[headerSize:]
	}
	for id := range 2 {
		meta := header(id, 0x04, 0)
		for i, word := range []uint32{magic, 2, testPage} {
			order.PutUint32(meta[4*i:], word)
		}
		for i, word := range []uint64{2, 0, noFreelist, 6, uint64(id)} {
			order.PutUint64(meta[16+8*i:], word)
		}
		sum := fnv.New64a()
		sum.Write(meta[:56])
		order.PutUint64(meta[56:], sum.Sum64())
	}
	branch := header(2, branchFlag, 3)
	copy(branch[3*elementSize:], "ace")
	for i, keys := range []string{"ab", "cd", "ef"} {
		element := branch[i*elementSize:]
		order.PutUint32(element, uint32((3-i)*elementSize+i))
		order.PutUint32(element[4:], 1)
		order.PutUint64(element[8:], uint64(3+i))
		leaf := header(3+i, leafFlag, 2)
		copy(leaf[2*elementSize:], keys)
		for j := range 2 {
			order.PutUint32(leaf[j*elementSize+4:], uint32((2-j)*elementSize+j))
			order.PutUint32(leaf[j*elementSize+8:], 1)
		}
	}
	return content
}

func openBytes(content []byte) *File { return Open(bytes.NewReader(content), int64(len(content))) }

// walk gives the keys of the root tree, with each fault in its place.
func walk(t *testing.T, content, from []byte) string {
	t.Helper()
	var seen strings.Builder
	walker := openBytes(content).NewWalker()
	walker.From = from
	walker.OnFault = func(f Fault) { fmt.Fprintf(&seen, "[%s,%s: %d %s]", f.Low, f.High, f.Page, f.Reason) }
	walker.Visit = func(item Item) error {
		seen.Write(item.Key)
		return nil
	}
	if err := walker.Root(t.Context()); err != nil {
		t.Fatal(err)
	}
	return seen.String()
}

func TestBothByteOrders(t *testing.T) {
	for _, order := range byteOrders {
		content := sampleFile(order)
		if all, tail := walk(t, content, nil), walk(t, content, []byte("d")); all != "abcdef" || tail != "cdef" {
			t.Errorf("%v: got %s, and %s from d", order, all, tail)
		}
	}
}

func TestDamageCostsOnlyItsSubtree(t *testing.T) {
	const leaf, link = 4 * testPage, 2*testPage + headerSize + elementSize + 8
	for _, c := range []struct {
		at    int
		value byte
		want  string
	}{
		{leaf, 9, "4 identifies itself as page 9"},
		{leaf + 8, freelistFlag, "4 is neither a branch nor a leaf (flags 0x10)"},
		{leaf + 11, 1, "4 has more elements than fit in it"},
		{leaf + headerSize + 8, 2, "4 has element sizes that do not add up"},
		{leaf + headerSize + 2*elementSize, 'b', "4 holds keys that are out of order or belong elsewhere"},
		{link, 2, "2 is referenced twice"},
		{link, 6, "6 is referenced but lies outside the db"},
	} {
		content := sampleFile(binary.LittleEndian)
		content[c.at] = c.value
		if got, want := walk(t, content, nil), "ab[c,e: "+c.want+"]ef"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if got := walk(t, sampleFile(binary.LittleEndian)[:5*testPage+100], nil); !strings.HasPrefix(got, "abcd[e,: 5 ") {
		t.Errorf("a cut file gives %s", got)
	}
}

func TestLostMetaPages(t *testing.T) {
	for lost, want := range map[[2]int]Meta{
		{0, 0}: {Valid: true, TxID: 1}, {0, 1}: {Valid: true, TxID: 1}, {1, 2}: {Valid: true, TxID: 0}, {0, 2}: {},
	} {
		content := sampleFile(binary.BigEndian)
		clear(content[lost[0]*testPage : lost[1]*testPage])
		file, leaves := openBytes(content), 0
		if got := file.Current(); got.Valid != want.Valid || got.TxID != want.TxID || file.PageSize != testPage {
			t.Errorf("without pages %v: got %+v and pages of %d bytes", lost, got, file.PageSize)
		}
		walker := file.NewWalker()
		walker.VisitLeaf = func(*Node) error {
			leaves++
			return nil
		}
		if err := walker.EveryLeaf(t.Context(), nil); err != nil || leaves != 3 {
			t.Errorf("without pages %v: found %d leaves: %v", lost, leaves, err)
		}
	}
}
