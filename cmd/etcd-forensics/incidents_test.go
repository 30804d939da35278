package main

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/mattn/go-runewidth"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

// TestIncidents holds every command against the expected answer of every fixture.
func TestIncidents(t *testing.T) {
	for _, c := range fixtures.All(t) {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			folder := fixtures.Unpack(t, c.Name)
			before, members := listing(t, folder), c.ArgsIn(folder)
			got, code := decode[report.Comparison](t, "compare", append([]string{"compare"}, members...)...)
			checkVerdict(t, c, got, code)
			checkDivergence(t, c, got)
			checkKeys(t, c, got)
			checkMembers(t, c, members)
			checkOutputs(t, c, members)
			if got.Verdict != diagnose.Damaged {
				checkDigests(t, got, members)
			}
			if listing(t, folder) != before {
				t.Error("the evidence changed")
			}
		})
	}
}

func checkVerdict(t *testing.T, c fixtures.Case, got *report.Comparison, code int) {
	wantCode := map[diagnose.Verdict]int{"diverged": 1, "damaged": 1, "unrelated": 1, "inconclusive": 3}[got.Verdict]
	if !slices.Contains(c.Verdict, string(got.Verdict)) || code != wantCode {
		t.Errorf("verdict %s with exit code %d, want %v", got.Verdict, code, c.Verdict)
	}
	if c.Suspects != nil && !slices.Equal(got.Suspects, *c.Suspects) {
		t.Errorf("suspects %v, want %v", got.Suspects, *c.Suspects)
	}
	for _, want := range c.Findings {
		if !slices.Contains(codesOf(got), want) {
			t.Errorf("findings %v lack %s", codesOf(got), want)
		}
	}
	for _, finding := range got.Findings {
		isUnexpected := finding.Severity != diagnose.Info && !slices.Contains(c.Findings, string(finding.Code))
		if got.Verdict == diagnose.Consistent && isUnexpected {
			t.Errorf("false alarm: %s", finding.Message)
		}
	}
}

func checkDivergence(t *testing.T, c fixtures.Case, got *report.Comparison) {
	if c.FirstDivergence == nil {
		return
	}
	var want *struct {
		Revision  int64
		RaftIndex uint64  `json:"raft_index"`
		Between   []int64 `json:"revision_between"`
	}
	check(t, json.Unmarshal(c.FirstDivergence, &want))
	first, right := got.FirstDivergence, false
	switch {
	case want == nil || first == nil:
		right = want == nil && first == nil
	case want.Between != nil:
		right = !first.Exact && first.Revision >= want.Between[0] && first.Revision <= want.Between[1]
	default:
		hasIndex := want.RaftIndex == 0 || first.RaftIndex != nil && *first.RaftIndex == want.RaftIndex
		right = first.Exact && first.Revision == want.Revision && hasIndex
	}
	if !right {
		t.Errorf("first divergence %+v, want %s", first, c.FirstDivergence)
	}
}

func checkKeys(t *testing.T, c fixtures.Case, got *report.Comparison) {
	if c.MissingKeys == nil && got.Verdict != diagnose.Consistent && got.Verdict != diagnose.Damaged {
		return
	}
	missing, different := map[string][]string{}, []string(nil)
	for _, d := range got.Keys.Differences {
		for _, name := range d.MissingOn {
			missing[name] = append(missing[name], d.Key.Key)
		}
		if d.ValuesDiffer {
			different = append(different, d.Key.Key)
		}
	}
	for name := range c.Members {
		if !slices.Equal(slices.Sorted(slices.Values(missing[name])), slices.Sorted(slices.Values(c.MissingKeys[name]))) {
			t.Errorf("missing on %s: %v, want %v", name, missing[name], c.MissingKeys[name])
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(different)), slices.Sorted(slices.Values(c.DifferentValues))) {
		t.Errorf("different values: %v, want %v", different, c.DifferentValues)
	}
}

func checkFact[T comparable](t *testing.T, what string, got, want *T) {
	t.Helper()
	if want != nil && (got == nil || *got != *want) {
		shown, _ := json.Marshal(got)
		t.Errorf("%s is %s, want %v", what, shown, *want)
	}
}

func checkMembers(t *testing.T, c fixtures.Case, members []string) {
	inspection, _ := decode[report.Inspection](t, "inspect", append([]string{"inspect"}, members...)...)
	verification, _ := decode[report.Verification](t, "verify", append([]string{"verify"}, members...)...)
	for i, got := range inspection.Members {
		want := c.Members[got.Name]
		checkFact(t, got.Name+" member ID", got.MemberID, want.MemberID)
		checkFact(t, got.Name+" cluster ID", got.ClusterID, want.ClusterID)
		checkFact(t, got.Name+" revision", got.Revision, want.Revision)
		checkFact(t, got.Name+" compaction", got.CompactRevision, want.CompactRevision)
		checkFact(t, got.Name+" consistent index", got.ConsistentIndex, want.ConsistentIndex)
		checkFact(t, got.Name+" live keys", got.LiveKeys, want.LiveKeys)
		checkFact(t, got.Name+" learner", got.IsLearner, want.IsLearner)
		checkFact(t, got.Name+" hashkv", got.HashKV, want.HashKV)
		if !slices.Contains(want.WALCheck, got.WALCheck.Result) && want.WALCheck != nil {
			t.Errorf("%s: WAL check %s, want %v", got.Name, got.WALCheck.Result, want.WALCheck)
		}
		startup := verification.Members[i].Startup
		if want.Startup != nil && !slices.Contains(want.Startup, string(startup.Outcome)) {
			t.Errorf("%s: startup %+v, want %v", got.Name, startup, want.Startup)
		}
		lost := got.LostRevisions
		if want.LostRevisions != nil &&
			(len(lost) != 1 || !slices.Equal([]int64{lost[0].First, *lost[0].Last}, want.LostRevisions)) {
			t.Errorf("%s: lost %+v, want %v", got.Name, lost, want.LostRevisions)
		}
	}
	if c.Election != nil {
		election, _ := decode[report.Election](t, "election",
			append([]string{"timeline", "--election", c.Election.Prefix}, members...)...)
		if !slices.EqualFunc(election.Leaders, c.Election.Leaders, func(got report.Leader, want fixtures.Leader) bool {
			return got.Key.Key == want.Key && got.FromRevision == want.FromRevision
		}) {
			t.Errorf("leaders %+v, want %+v", election.Leaders, c.Election.Leaders)
		}
	}
}

// checkOutputs runs the other commands, which must answer, keep secrets and leave terminals alone.
func checkOutputs(t *testing.T, c fixtures.Case, members []string) {
	commands := []string{"compare", "diff", "timeline", "wal"}
	if !slices.Contains(c.Verdict, "unrelated") {
		commands = append(commands, "recover")
	}
	var secrets []string
	if c.Canary != "" {
		commands = append(commands, "verify", "inspect", "compare --format markdown",
			"compare --format html", "wal --format json", "timeline --format json", "diff --format json")
		secrets = []string{c.Canary, hex.EncodeToString([]byte(c.Canary))}
		for skip := range 3 {
			encoded := base64.StdEncoding.EncodeToString([]byte(c.Canary[skip:]))
			secrets = append(secrets, encoded[:len(encoded)-4])
		}
	}
	for _, command := range commands {
		result := invoke(t, slices.Concat(strings.Fields(command), []string{"--limit", "0"}, members)...)
		if result.code == exitCannotRun || result.out == "" {
			t.Errorf("%s gave no answer: %s", command, result.err)
		}
		isShown := func(secret string) bool { return strings.Contains(result.out+result.err, secret) }
		if slices.ContainsFunc(secrets, isShown) {
			t.Errorf("%s shows the secret", command)
		}
		isControl := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
		if strings.ContainsFunc(result.out, isControl) {
			t.Errorf("%s prints a control code", command)
		}
		for line := range strings.SplitSeq(result.out, "\n") {
			if command == "compare" && runewidth.StringWidth(line) > 100 && !strings.HasPrefix(line, "Next: ") {
				t.Errorf("wider than 100 columns: %s", line)
			}
		}
	}
}

// checkDigests holds the answer from digests alone against that from the full members.
func checkDigests(t *testing.T, full *report.Comparison, members []string) {
	key, folder := keyFile(t), t.TempDir()
	var digests []string
	for i, member := range members {
		digests = append(digests, filepath.Join(folder, full.Members[i].Name+".digest"))
		if result := invoke(t, "digest", member, "--key-file", key, "--output", digests[i]); result.code != 0 {
			t.Fatal(result.err)
		}
	}
	essence := func(c *report.Comparison) string {
		text := fmt.Sprint(c.Verdict, c.Suspects)
		if c.FirstDivergence != nil {
			text += fmt.Sprint(c.FirstDivergence.Revision, c.FirstDivergence.Exact)
		}
		for _, d := range c.Keys.Differences {
			text += fmt.Sprint(d.Key, d.MissingOn, d.ValuesDiffer)
		}
		return text
	}
	mixed := slices.Concat(digests[:1], members[1:], []string{"--key-file", key})
	for _, given := range [][]string{digests, mixed} {
		reduced := comparison(t, given...)
		// A digest holds no entries to replay from a backup. It may then say less, and nothing else.
		saysLess := reduced.Verdict == "inconclusive" || reduced.Verdict == full.Verdict &&
			(len(reduced.Suspects) == 0 || slices.Equal(reduced.Suspects, full.Suspects)) &&
			reduced.FirstDivergence != nil && !reduced.FirstDivergence.Exact &&
			reduced.FirstDivergence.Revision >= full.FirstDivergence.Revision
		if saysLess && hasBackupBeforeCompaction(full) {
			continue
		}
		if got, want := essence(reduced), essence(full); got != want {
			t.Errorf("from digests: %.300s\nwant %.300s", got, want)
		}
	}
}

func hasBackupBeforeCompaction(c *report.Comparison) bool {
	return slices.ContainsFunc(c.Members, func(backup report.Member) bool {
		return backup.MemberID == nil && backup.Revision != nil && slices.ContainsFunc(c.Members, func(m report.Member) bool {
			return m.CompactRevision != nil && *m.CompactRevision > *backup.Revision
		})
	})
}
