package snap_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
	"github.com/etcd-forensics/etcd-forensics/snap"
)

func ExampleVerifyTrailer() {
	folder, _ := os.MkdirTemp("", "example")
	defer func() { _ = os.RemoveAll(folder) }()
	_ = fixtures.UnpackTo(folder, "backup-bitflip")
	content, _ := os.ReadFile(folder + "/backup.db")

	fmt.Println(snap.VerifyTrailer(context.Background(), bytes.NewReader(content), int64(len(content))))
	// Output: false <nil>
}

// FuzzSnap gives its input a right checksum, so that the decoders behind it are reached.
func FuzzSnap(f *testing.F) {
	paths, _ := filepath.Glob(fixtures.Unpack(f, "learner-after-snapshot") + "/m4/member/snap/*.snap")
	content := fixtures.Used(f, paths[0])
	real, err := snap.Read(bytes.NewReader(content), int64(len(content)))
	if err != nil || [3]int{len(real.Voters), len(real.Learners), len(real.Members)} != [3]int{3, 1, 4} {
		f.Fatalf("%+v: %v", real, err)
	}
	f.Add(wire.Find(content, 2))
	f.Add([]byte("\x0a\x0b{\"Root\":{}}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		sum := protowire.AppendVarint([]byte{0x08}, uint64(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))))
		for _, file := range [][]byte{data, protowire.AppendBytes(append(sum, 0x12), data)} {
			_, err := snap.Read(bytes.NewReader(file), int64(len(file)))
			if err != nil && !errors.Is(err, snap.ErrCorrupt) {
				t.Error(err)
			}
		}
	})
}
