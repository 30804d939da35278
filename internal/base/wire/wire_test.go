package wire_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
)

func TestFieldsAreReadAsProtowireReadsThem(t *testing.T) {
	random, accepted := rand.New(rand.NewPCG(1, 1)), 0
	for range 50_000 {
		kinds := []protowire.Type{
			protowire.VarintType, protowire.BytesType, protowire.Fixed32Type, protowire.Fixed64Type,
		}
		kind := kinds[random.IntN(len(kinds))]
		message := protowire.AppendTag(nil, 3, kind)
		for range random.IntN(11) {
			message = append(message, []byte{0x80, 0x80, 0xff}[random.IntN(3)])
		}
		for range random.IntN(5) {
			message = append(message, byte(random.IntN(4)))
		}
		_, _, length := protowire.ConsumeField(message)
		s := wire.Scan(message)
		if s.Next() != (length > 0) || s.OK() != (length > 0) {
			t.Fatalf("%x: the scanner disagrees with length %d", message, length)
		}
		number, afterNumber := wire.Number(message, 0, 3)
		data, afterData := wire.Bytes(message, 0, 3)
		wantNumber, _ := protowire.ConsumeVarint(message[1:])
		wantData, _ := protowire.ConsumeBytes(message[1:])
		switch {
		case length > 0 && kind == protowire.VarintType:
			accepted++
			sameValue := number == wantNumber && s.Int == wantNumber
			if !sameValue || afterNumber != length || afterData != 0 {
				t.Fatalf("%x: got %d and %d, want %d", message, number, s.Int, wantNumber)
			}
		case length > 0 && kind == protowire.BytesType:
			accepted++
			sameValue := bytes.Equal(data, wantData) && bytes.Equal(s.Bytes, wantData)
			if !sameValue || afterData != length || afterNumber != 0 {
				t.Fatalf("%x: got %x and %x, want %x", message, data, s.Bytes, wantData)
			}
		case afterNumber != 0 || afterData != 0:
			t.Fatalf("%x was accepted", message)
		}
	}
	if accepted < 5000 {
		t.Errorf("only %d fields were sound", accepted)
	}
}
