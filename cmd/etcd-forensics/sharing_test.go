package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"go.etcd.io/bbolt"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/fixtures/lab"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
)

func TestAnonymizeHidesEveryName(t *testing.T) {
	for name, planted := range map[string][]string{
		"kubernetes-lost-write":  {"shop", "billing", "example.com", "Widget", "dsn"},
		"five-members-inherited": {"/app", "locks/", "alice", "root"},
	} {
		folder, out, key := fixtures.Unpack(t, name), t.TempDir(), keyFile(t)
		check(t, os.Rename(folder+"/m2", folder+"/prod-host"))
		planted = append(planted, "127.0.0.1", "prod-host", folder)
		outputs := map[string]string{}
		commandLines := []string{
			"compare", "compare --format markdown", "compare --format html",
			"verify", "inspect", "diff", "timeline", "wal", "recover", "undelete",
		}
		for _, command := range commandLines {
			for _, format := range []string{"text", "json"} {
				words := strings.Fields(command)
				result := invoke(t, slices.Concat(words[:1], []string{
					"--format", format, "--anonymize", "--limit", "0", "--alias-map", out + "/map", folder,
				}, words[1:])...)
				outputs[command+" "+format] = result.out + result.err
			}
		}
		invoke(t, "digest", folder+"/prod-host", "--anonymize", "--key-file", key, "--output", out+"/d")
		unpacked, err := zstd.NewReader(bytes.NewReader(read(t, out+"/d")[len(evidence.DigestMagic)+20:]))
		check(t, err)
		body, _ := io.ReadAll(unpacked) // the trailer is no zstd frame
		unpacked.Close()
		outputs["digest"] = string(body)
		for command, output := range outputs {
			if len(output) < 200 {
				t.Errorf("%s: %s printed only %q", name, command, output)
			}
			for _, word := range planted {
				// The style sheet has a root of its own.
				if strings.Contains(strings.ReplaceAll(output, ":root", ""), word) {
					t.Errorf("%s: %s shows %q", name, command, word)
				}
			}
		}
		if !strings.Contains(string(read(t, out+"/map")), "prod-host") {
			t.Error("the alias map lacks the member's name")
		}
	}
}

// A released format stays readable for good: never replace these files.
func TestVersion1DigestsStayReadable(t *testing.T) {
	got := comparison(t, "testdata/v1")
	first := got.FirstDivergence
	answer := fmt.Sprint(got.Verdict, got.Suspects, first.Revision, *first.RaftIndex, got.Keys.Total)
	if answer != "diverged[m2 m4] 314 401 6" {
		t.Errorf("got %s %v %+v, %d keys", got.Verdict, got.Suspects, first, got.Keys.Total)
	}
}

// The fault is below the compaction point of a purged log. Never replace these files either.
func TestVersion2DigestsStayReadable(t *testing.T) {
	got := comparison(t, "testdata/v2")
	first := got.FirstDivergence
	if answer := fmt.Sprint(got.Suspects, first.Revision, *first.RaftIndex, first.Exact); answer != "[m2] 203 288 true" {
		t.Errorf("got %s", answer)
	}
}

// hostile returns members that differ in keys with markup, and in as many plain ones as asked for.
func hostile(t *testing.T, plain int) []string {
	keys := []string{
		"<script>document.title='run'</script>", "<img src=//x>", "[a](http://b)",
		"@someone", "#12", "a|b`c\\|d", "*x* :smile:", "=1+1", "\x1b[2J",
	}
	for n := range plain {
		keys = append(keys, fmt.Sprintf("/bulk/%d/key-%d", n%1000, n))
	}
	folder := fixtures.Unpack(t, "healthy-empty")
	check(t, lab.EditDB(folder+"/m2/member/snap/db", func(tx *bbolt.Tx) (err error) {
		for n := 0; n < len(keys) && err == nil; n++ {
			place := fmt.Appendf(nil, "\x00\x00\x00\x00\x00\x00\x00\x02_\x00\x00\x00\x00\x00%s",
				[]byte{byte(n >> 16), byte(n >> 8), byte(n)})
			err = tx.Bucket([]byte("key")).Put(place, fmt.Appendf(nil, "\x0a%c%s\x10\x02\x18\x02\x20\x01",
				len(keys[n]), keys[n]))
		}
		return err
	}))
	return []string{folder + "/m1", "<b>@m2=" + folder + "/m2"}
}

func TestMarkdownFitsAnIssueAndKeepsKeysText(t *testing.T) {
	large := invoke(t,
		append([]string{"compare", "--format", "markdown", "--limit", "0"}, hostile(t, 20_000)...)...).out
	if len(large) > 65536 || !strings.Contains(large, "SHA-256") || !strings.Contains(large, "more.") {
		t.Errorf("%d bytes, ending in %q", len(large), large[len(large)-200:])
	}
	small := invoke(t, append([]string{"compare", "--format", "markdown"}, hostile(t, 0)...)...).out
	outsideCode := regexp.MustCompile("`` .*? ``|`[^`]*`").ReplaceAllString(small, "")
	for _, markup := range []string{"<script", "<img", "<b>", "](", "@", "#12", "*x*", ":smile", "\x1b"} {
		if strings.Contains(outsideCode, markup) || !strings.Contains(small, strings.Trim(markup, "\x1b")) {
			t.Errorf("%q is live markup, or is not shown", markup)
		}
	}
}

func TestHTMLInABrowser(t *testing.T) {
	browser, folder := installed(t, "chromium"), t.TempDir()
	page := invoke(t, append([]string{"compare", "--format", "html"}, hostile(t, 100_000)...)...).out
	// The frame lets the test type into the search box although the page admits no script but its own.
	write(t, folder+"/report.html", []byte(page))
	write(t, folder+"/test.html", []byte(`<iframe src="report.html" onload="
		const d = this.contentDocument, search = d.getElementById('search');
		search.value = 'key-9999'; search.dispatchEvent(new Event('input'));
		document.body.textContent = [d.title, d.querySelectorAll('.lane').length,
			d.querySelectorAll('img,a,b:not(p>b)').length, d.scripts.length,
			this.contentWindow.performance.getEntriesByType('resource').length,
			d.getElementById('count').textContent].join('|')"></iframe>`))
	command := exec.CommandContext(t.Context(), browser, "--headless",
		"--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND",
		"--allow-file-access-from-files",
		"--user-data-dir="+t.TempDir(), "--dump-dom", "file://"+filepath.Join(folder, "test.html"))
	if os.Geteuid() == 0 {
		command.Args = slices.Insert(command.Args, 1, "--no-sandbox")
	}
	dom, err := command.Output()
	if want := "etcd-forensics: diverged|2|0|1|0|11 of 100009"; err != nil || !strings.Contains(string(dom), want) {
		t.Errorf("got %.300s, want %s: %v", dom, want, err)
	}
}
