package startup_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/startup"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// observation is what real etcd did on one damaged copy.
type observation struct {
	base, harms string
	seed        uint64
	starter     release.Version
	serves      bool
	output      string
}

func (o observation) String() string {
	return fmt.Sprintf("%s with %s (seed %d) on %s", o.base, o.harms, o.seed, o.starter)
}

// foresee answers for the last of the members.
func foresee(t *testing.T, v release.Version, paths ...string) diagnose.Startup {
	t.Helper()
	policy := &redact.Policy{}
	options := incident.Options{Depth: incident.Alone, Policy: policy, Start: &startup.Question{Release: v}}
	in, err := incident.Analyze(t.Context(), incidenttest.Open(t, paths...), options)
	incidenttest.Must(t, err)
	return diagnose.Diagnose(in, policy).Starts[in.Members[len(in.Members)-1]]
}

// predict answers as for a user who names at most a minor release, and as for one who names the patch.
func (o observation) predict(t *testing.T, writer release.Version, paths ...string) (byLine, byPatch diagnose.Startup) {
	var line release.Version
	if o.starter.Line != writer.Line {
		line = release.Version{Line: o.starter.Line, Patch: release.AnyPatch}
	}
	return foresee(t, line, paths...), foresee(t, o.starter, paths...)
}

// add scores an answer, and reports whether it holds.
func (s *score) add(t *testing.T, seen observation, answer diagnose.Startup) bool {
	t.Helper()
	if answer.Outcome == diagnose.Unsure {
		s.unknown++
		return true
	}
	if seen.serves != (answer.Outcome == diagnose.Starts) {
		s.wrong++
		t.Errorf("%v: we said %s: %s; etcd said %.600s", seen, answer.Outcome, answer.Reason, lastWords(seen.output))
		return false
	}
	says := answer.EtcdSays
	for _, patch := range answer.Patches {
		// The groups ascend, and each is worded from its first release on.
		first, _ := release.ParseVersion(firstRelease.FindString(patch.Releases))
		if first.Line < seen.starter.Line || first.Line == seen.starter.Line && first.Patch <= seen.starter.Patch {
			says = patch.EtcdSays
		}
	}
	if says == "" {
		return true
	}
	if s.quoted++; !quotes(seen.output, says) {
		s.misquoted++
		t.Errorf("%v: we quoted %q; etcd said %.600s", seen, says, lastWords(seen.output))
		return false
	}
	return true
}

var firstRelease = regexp.MustCompile(`3\.\d+\.\d+`)

// quotes reports whether the output has the words of a message, in order.
func quotes(output, message string) bool {
	output = strings.ReplaceAll(output, `\"`, `"`)
	for words := range strings.SplitSeq(message, "...") {
		_, rest, found := strings.Cut(output, strings.TrimSpace(words))
		if output = rest; !found {
			return false
		}
	}
	return true
}

var (
	deathLine = regexp.MustCompile(`^(panic|fatal error|unexpected fault|\[signal)|"level":"(fatal|panic)"| C \| |` +
		`permanently removed|failed to publish`)
	noise = regexp.MustCompile(`"(ts|caller|stacktrace|level)":"[^"]*",?|^\d{4}-\S+ \S+ |/[^ "]*/member|\t`)
)

// lastWords returns the lines in which etcd says why it ends, without times, paths and stacks.
func lastWords(output string) string {
	var lines []string
	for line := range strings.SplitSeq(output, "\n") {
		if deathLine.MatchString(line) {
			line = noise.ReplaceAllString(line, "")
			lines = append(lines, strings.ToValidUTF8(line[:min(len(line), 500)], ""))
		}
	}
	lines = slices.Compact(lines)
	return strings.Join(lines[:min(len(lines), 3)], " | ")
}

// line is an observation as testdata/starts.tsv holds it.
func (o observation) line() string {
	words := ""
	if !o.serves {
		words = lastWords(o.output)
	}
	return fmt.Sprintf("%s\t%s\t%d\t%s\t%t\t%s\n", o.base, o.harms, o.seed, o.starter, o.serves, words)
}

// TestRecordedStarts repeats the damage of a run of TestRealStarts on its bases, without the binaries.
func TestRecordedStarts(t *testing.T) {
	record, err := os.ReadFile("testdata/starts.tsv")
	incidenttest.Must(t, err)
	bases := fixtures.Unpack(t, "starts/bases")
	var count score
	total := 0
	for line := range strings.Lines(string(record)) {
		fields := strings.Split(line, "\t")
		seen := observation{base: fields[0], harms: fields[1], serves: fields[4] == "true", output: fields[5]}
		seen.seed, _ = strconv.ParseUint(fields[2], 10, 64)
		seen.starter, _ = release.ParseVersion(fields[3])
		writer, _ := release.ParseVersion(firstRelease.FindString(seen.base))
		total++
		t.Run(fmt.Sprint(total), func(t *testing.T) {
			base, dir := filepath.Join(bases, seen.base), t.TempDir()
			copyDir(t, filepath.Join(base, "m1"), dir)
			inflict(t, base, dir, seen.harms, seen.seed)
			byLine, byPatch := seen.predict(t, writer, dir)
			count.add(t, seen, byLine)
			new(score).add(t, seen, byPatch)
		})
	}
	if 8*count.unknown > total || 3*count.quoted < total {
		t.Errorf("of %d starts: %+v", total, count)
	}
}
