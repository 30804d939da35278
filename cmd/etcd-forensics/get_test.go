package main

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/fixtures"
)

// storedRecords returns the history in the bytes of a db.
func storedRecords(t *testing.T, content []byte) (records []bolt.Record) {
	t.Helper()
	db, err := bolt.Open(t.Context(), bytes.NewReader(content), int64(len(content)))
	check(t, err)
	_, err = db.Records(t.Context(), func(stored *bolt.Record) error {
		record := *stored
		record.Key, record.Value = bytes.Clone(stored.Key), bytes.Clone(stored.Value)
		records = append(records, record)
		return nil
	})
	check(t, err)
	return records
}

func TestGetAdmitsARenamedRecord(t *testing.T) {
	t.Parallel()
	path := fixtures.Unpack(t, "healthy-3.6") + "/m1/member/snap/db"
	content := fixtures.Used(t, path)
	records := storedRecords(t, content)
	// The victim is the last record that rewrites a key, before the last that creates one.
	var victim, later bolt.Record
	for _, record := range slices.Backward(records) {
		if later.Key == nil && record.Version == 1 {
			later = record
		} else if record.Version > 1 && record.Revision < later.Revision {
			victim = record
			break
		}
	}
	content[bytes.LastIndex(content[:victim.ValueOffset], victim.Key)+1] ^= 1
	write(t, path, content)

	for _, arguments := range [][]string{{string(victim.Key)}, {"/", "--prefix", "--count-only"}, {"/absent"}} {
		got := invoke(t, append([]string{"get", path}, arguments...)...)
		if got.code != exitInconclusive || !strings.Contains(got.err, "does not follow") {
			t.Errorf("%v: exit %d: %s", arguments, got.code, got.err)
		}
	}
	got := invoke(t, "get", path, "/absent")
	if !strings.Contains(got.err, fmt.Sprint("revision ", victim.Revision, " ")) {
		t.Errorf("want revision %d named: %s", victim.Revision, got.err)
	}
	last := records[len(records)-1]
	if got := invoke(t, "get", path, string(last.Key)); got.code != exitOK {
		t.Errorf("a key that was written after the damage: exit %d: %s", got.code, got.err)
	}
}

func TestGetAdmitsDamageToTheFile(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ fixture, member, want string }{
		{"backup-bitflip", "backup.db", "fails its checksum"},
		{"db-meta-destroyed", "m1", "one commit older"},
	} {
		got := invoke(t, "get", fixtures.Unpack(t, c.fixture)+"/"+c.member, "/", "--prefix", "--count-only")
		if got.code != exitInconclusive || !strings.Contains(got.err, c.want) {
			t.Errorf("%s: exit %d: %s", c.fixture, got.code, got.err)
		}
	}
}

func TestNoCommandShowsADamagedSecret(t *testing.T) {
	t.Parallel()
	folder, canary := fixtures.Unpack(t, "kubernetes-healthy"), fixtures.Load(t, "kubernetes-healthy").Canary
	// The members become bare dbs under another prefix. In b, each Secret is damaged in its own way.
	intact := fixtures.Used(t, folder+"/m1/member/snap/db")
	intact = bytes.ReplaceAll(intact, []byte("/registry/"), []byte("/tenant-a/"))
	broken, count := bytes.Clone(intact), 0
	for _, record := range storedRecords(t, intact) {
		if bytes.Contains(record.Key, []byte("/secrets/")) && bytes.Contains(record.Value, []byte(canary)) {
			kind, name := bytes.Index(record.Value, []byte("Secret")), bytes.LastIndex(record.Value, []byte("password"))
			spots := []int{0, kind, name - 1} // the magic, the kind, and the length of a name in the data
			broken[int(record.ValueOffset)+spots[count%len(spots)]] ^= 0x10
			count++
		}
	}
	if count < 3 {
		t.Fatalf("only %d Secrets were damaged", count)
	}
	a, b := write(t, t.TempDir()+"/a", intact), write(t, t.TempDir()+"/b", broken)
	spellings := []string{canary[:6]}
	for shift := range 3 {
		spellings = append(spellings, base64.StdEncoding.EncodeToString([]byte(canary[shift:shift+6])))
	}
	leaks := func(arguments ...string) bool {
		got := invoke(t, arguments...)
		if got.code == exitCannotRun {
			t.Errorf("%v: %s", arguments, got.err)
		}
		return slices.ContainsFunc(spellings, func(s string) bool { return strings.Contains(got.out+got.err, s) })
	}
	for _, arguments := range [][]string{
		{"get", b, "/tenant-a/secrets/", "--prefix"},
		{"get", b, "/tenant-a/secrets/", "--prefix", "--raw"},
		{"diff", a, b, "--show-values"},
		{"diff", b, a, "--show-values"},
		{"compare", a, b, "--show-values"},
		{"timeline", a, b, "--prefix", "/tenant-a/secrets/", "--show-values"},
	} {
		for _, format := range []string{"text", "json"} {
			if leaks(slices.Concat(arguments, []string{"--format", format, "--limit", "0"})...) {
				t.Errorf("%v shows a Secret as %s", arguments, format)
			}
		}
	}
	if !leaks("get", b, "/tenant-a/secrets/", "--prefix", "--show-secrets") {
		t.Error("the Secrets stay hidden when they are asked for")
	}
}
