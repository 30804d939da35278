package main

import (
	"bytes"
	"compress/gzip"
	"compress/lzw"
	"compress/zlib"
	"crypto/sha256"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/gardener"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

// The second chain of backups/bucket. Its member went on for two more revisions.
const (
	secondFull = "/Full-00000000-00000051-1798000240"
	earlyDelta = "/Incr-00000052-00000061-1798000300"
	midDelta   = "/Incr-00000062-00000071-1798000360"
	lateDelta  = "/Incr-00000072-00000081-1798000420"
)

func eventsOf(t *testing.T, paths ...string) (all []gardener.Event) {
	for _, path := range paths {
		events, err := gardener.Decode(read(t, path))
		check(t, err)
		all = append(all, events...)
	}
	return all
}

func writeDelta(t *testing.T, path string, events []gardener.Event) {
	content, err := json.Marshal(events)
	check(t, err)
	sum := sha256.Sum256(content)
	write(t, path, append(content, sum[:]...))
}

func TestChainInEachCompression(t *testing.T) {
	t.Parallel()
	source := fixtures.Unpack(t, "backups/bucket")
	paths, _ := filepath.Glob(source + "/v2/*")
	for suffix, open := range map[string]func(io.Writer) io.WriteCloser{
		".gz":   func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		".zlib": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		".Z":    func(w io.Writer) io.WriteCloser { return lzw.NewWriter(w, lzw.LSB, 8) },
	} {
		t.Run(suffix, func(t *testing.T) {
			bucket := t.TempDir()
			for _, path := range paths {
				var packed bytes.Buffer
				out := open(&packed)
				_, err := out.Write(read(t, path))
				check(t, err)
				check(t, out.Close())
				write(t, filepath.Join(bucket, filepath.Base(path)+suffix), packed.Bytes())
			}
			doc, code := survey(t, bucket, source+"/member")
			if statusesOf(doc) != "good good" || code != exitOK || *doc.Backups[0].Revision != 51 || *doc.Backups[1].Revision != 81 {
				t.Errorf("exit %d: %s", code, doc.Summary)
			}
			for _, file := range []string{midDelta, secondFull} {
				path := bucket + file + suffix
				whole := read(t, path)
				for _, broken := range [][]byte{nil, whole[:len(whole)/2], make([]byte, len(whole))} {
					write(t, path, broken)
					if doc, _ := survey(t, bucket, source+"/member"); statusesOf(doc) != "good bad" {
						t.Errorf("with %d bytes of %s: %s", len(broken), file, statusesOf(doc))
					}
				}
				write(t, path, whole)
			}
		})
	}
}

func TestChainFaults(t *testing.T) {
	t.Parallel()
	source := fixtures.Unpack(t, "backups/bucket")
	altered := func(events []gardener.Event) []gardener.Event {
		events[3].Change.KV.Value = []byte("other")
		return events
	}
	for name, c := range map[string]struct {
		change func(t *testing.T, bucket string)
		// code is what verify finds, status is that of the second chain, and exactTo the last revision to recover.
		code, status, exactTo string
	}{
		"overlap": {func(t *testing.T, bucket string) {
			writeDelta(t, bucket+"/Incr-00000057-00000066-1798000330", eventsOf(t, bucket+earlyDelta, bucket+midDelta)[5:15])
		}, "deltas-applied", "good", "81"},
		"gap that a longer delta fills": {func(t *testing.T, bucket string) {
			writeDelta(t, bucket+"/Incr-00000062-00000081-1798000421", eventsOf(t, bucket+midDelta, bucket+lateDelta))
			check(t, os.Remove(bucket+midDelta))
		}, "deltas-applied", "good", "81"},
		"gap": {func(t *testing.T, bucket string) { check(t, os.Remove(bucket+midDelta)) }, "delta-missing", "bad", "61"},
		"first delta missing": {func(t *testing.T, bucket string) {
			check(t, os.Remove(bucket+earlyDelta))
		}, "delta-missing", "bad", "51"},
		"last delta short of its name": {func(t *testing.T, bucket string) {
			writeDelta(t, bucket+lateDelta, eventsOf(t, bucket+lateDelta)[:4])
		}, "delta-missing", "bad", "75"},
		"bad hash": {func(t *testing.T, bucket string) {
			write(t, bucket+lateDelta, bytes.Replace(read(t, bucket+lateDelta), []byte("2026"), []byte("2027"), 1))
		}, "delta-corrupt", "bad", "71"},
		"conflict": {func(t *testing.T, bucket string) {
			writeDelta(t, bucket+"/Incr-00000062-00000071-1798000361", altered(eventsOf(t, bucket+midDelta)))
		}, "delta-conflict", "bad", "64"},
		"event of another history": {func(t *testing.T, bucket string) {
			events := eventsOf(t, bucket+midDelta)
			events[3].Change.KV.Version += 5
			writeDelta(t, bucket+midDelta, events)
		}, "delta-conflict", "bad", "64"},
		"value that only the log contradicts": {func(t *testing.T, bucket string) {
			writeDelta(t, bucket+midDelta, altered(eventsOf(t, bucket+midDelta)))
		}, "deltas-applied", "bad", "64"},
	} {
		t.Run(name, func(t *testing.T) {
			bucket, scratch := t.TempDir(), t.TempDir()
			check(t, os.CopyFS(bucket, os.DirFS(source+"/v2")))
			c.change(t, bucket)
			if doc, _ := survey(t, bucket, source+"/member"); statusesOf(doc) != "good "+c.status {
				t.Errorf("backups: %s", statusesOf(doc))
			}
			verified, code := decode[report.Verification](t, "verify", "verify", bucket+secondFull)
			isDamaged := c.code != "deltas-applied"
			if !slices.ContainsFunc(verified.Findings, func(f diagnose.Finding) bool { return string(f.Code) == c.code }) || isDamaged != (code == exitFound) {
				t.Errorf("verify exits %d: %s", code, verified.Summary)
			}
			if head := invoke(t, "recover", bucket+secondFull, "--output", scratch+"/head.db"); isDamaged == (head.code == exitOK) {
				t.Errorf("recover exits %d: %s%s", head.code, head.out, head.err)
			}
			if exact := invoke(t, "recover", bucket+secondFull, "--to-revision", c.exactTo, "--output", scratch+"/exact.db"); exact.code != exitOK {
				t.Fatalf("recover to revision %s exits %d: %s%s", c.exactTo, exact.code, exact.out, exact.err)
			}
			keysOf := func(path string) string {
				listing, _ := decode[keyListing](t, "get", "get", path, "/", "--prefix", "--rev", c.exactTo)
				text, err := json.Marshal(listing.Rows)
				check(t, err)
				return string(text)
			}
			if got, want := keysOf(scratch+"/exact.db"), keysOf(source+"/member"); got != want {
				t.Errorf("recovered %s, and the member had %s", got, want)
			}
		})
	}
}
