package evidence

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/gardener"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// DigestMagic opens every digest.
const DigestMagic = "etcd-forensics digest\n"

// headSize is enough to recognise a db whose meta pages are gone.
const headSize = 256 << 10

type kind int

const (
	irrelevant kind = iota
	dbFile
	walFile
	snapFile
	digestFile
	deltaFile
	leftover
	unreadable
	tarArchive
	zipArchive
	compressed
	textFile
)

var (
	segmentName  = regexp.MustCompile(`^[0-9a-f]{16}-[0-9a-f]{16}\.wal$`)
	snapName     = regexp.MustCompile(`^[0-9a-f]{16}-[0-9a-f]{16}\.snap$`)
	receivedName = regexp.MustCompile(`^[0-9a-f]{16}\.snap\.db$`)
	leftoverName = regexp.MustCompile(`^([01]\.tmp|db\.tmp(\..*)?|tmp\d+|.*\.(wal|snap)\.broken)$`)
)

// isLitter reports whether a file or directory is never worth opening. OpenShift's
// static_kuberesources archive holds encryption keys and no etcd data.
func isLitter(name string) bool {
	hasLitterPrefix := strings.HasPrefix(name, "._") || strings.HasPrefix(name, "static_kuberesources")
	return hasLitterPrefix || slices.Contains([]string{"lost+found", "__MACOSX", "wal.tmp"}, name)
}

// kindByName recognises etcd's own names, so that a destroyed file is still counted.
func kindByName(place []string) kind {
	name, folder := place[len(place)-1], ""
	if len(place) > 1 {
		folder = place[len(place)-2]
	}
	chained, _ := gardener.ParseName(name)
	switch {
	case segmentName.MatchString(name):
		return walFile
	case snapName.MatchString(name):
		return snapFile
	case name == "db" && folder == "snap" || receivedName.MatchString(name) || chained.IsFull:
		return dbFile
	}
	return irrelevant
}

func kindByContent(ctx context.Context, head []byte) kind {
	switch {
	case len(head) > 0 && bytes.HasPrefix([]byte(DigestMagic), head[:min(len(head), len(DigestMagic))]):
		return digestFile
	case wal.IsSegment(head):
		return walFile
	case len(head) > 262 && string(head[257:262]) == "ustar":
		return tarArchive
	case bytes.HasPrefix(head, []byte("PK\x03\x04")):
		return zipArchive
	case compressionOf(head) != nil:
		return compressed
	case len(head) > 32 && head[0] == 0x08 && bytes.Contains(head[:32], []byte(`{"Root":`)):
		return snapFile
	}
	if db, err := bolt.Open(ctx, bytes.NewReader(head), int64(len(head))); err == nil && db.PageSize() != 0 {
		return dbFile
	}
	return irrelevant
}

func (w *searcher) classify(place []string, head []byte) kind {
	found := cmp.Or(kindByContent(w.ctx, head), kindByName(place))
	if isLZW(place) {
		found = compressed
	}
	switch {
	case w.onText == nil || slices.Contains([]kind{tarArchive, zipArchive, compressed}, found):
		return found
	case found == irrelevant:
		return textFile
	}
	return irrelevant
}

// MayBeEvidence reports whether a file is an archive or one of etcd's own.
func MayBeEvidence(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := openReadOnly(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	head, _ := io.ReadAll(io.LimitReader(file, headSize))
	found := kindByContent(context.Background(), head)
	return found != irrelevant && found != digestFile
}
