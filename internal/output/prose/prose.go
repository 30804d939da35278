package prose

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Count returns "1 key" or "1,200 keys".
func Count[N int | int64 | uint64](n N, singular string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(n), singular, "")
}

// Pick returns one if n is 1, and otherwise many.
func Pick[N int | int64](n N, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}

// And returns "a, b and c".
func And(words []string) string { return english.WordSeries(words, "and") }

// Or returns "a, b or c".
func Or(words []string) string { return english.WordSeries(words, "or") }

// Some is And for a list that may be long: it names the first few and counts the rest.
func Some(words []string, total int) string {
	const few = 3
	if total <= few+1 && len(words) >= total {
		return And(words)
	}
	shown := words[:min(few, len(words))]
	return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), total-len(shown))
}

// Names is And for members, of which there can be hundreds. It names all of any real cluster.
func Names(names []string) string {
	if len(names) > 7 {
		return Some(names, len(names))
	}
	return And(names)
}

// Span returns "entry 4" or "entries 4 to 9".
func Span[N int64 | uint64](singular string, first, last N) string {
	if first == last {
		return fmt.Sprintf("%s %d", singular, first)
	}
	return fmt.Sprintf("%s %d to %d", english.PluralWord(2, singular, ""), first, last)
}

// Size returns "1.5 MiB".
func Size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// Percent returns "42%".
func Percent(part, whole int64) string {
	return fmt.Sprintf("%.0f%%", 100*float64(part)/float64(max(whole, 1)))
}

// ID returns a member, cluster or lease ID as etcdctl prints it.
func ID[N int64 | uint64](id N) string { return fmt.Sprintf("%x", uint64(id)) }

// Sentences joins the parts that are not empty.
func Sentences(parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, " ")
}

// Known returns nil for 0, which stands for "not known" in indexes and revisions.
func Known[N int64 | uint64](n N) *N {
	if n == 0 {
		return nil
	}
	return &n
}

// Duration returns "3 s", "12 min", "5 h" or "2 days", rounded up.
func Duration(d time.Duration) string { return inOneUnit(d, math.Ceil) }

// About is Duration, rounded to the nearest.
func About(d time.Duration) string { return inOneUnit(d, math.Round) }

func inOneUnit(d time.Duration, round func(float64) float64) string {
	inUnits := func(unit time.Duration) int64 { return int64(round(float64(d) / float64(unit))) }
	switch {
	case d < 100*time.Second:
		return fmt.Sprint(inUnits(time.Second), " s")
	case d < 100*time.Minute:
		return fmt.Sprint(inUnits(time.Minute), " min")
	case d < 48*time.Hour:
		return fmt.Sprint(inUnits(time.Hour), " h")
	}
	return fmt.Sprint(inUnits(24*time.Hour), " days")
}

// Time returns "2026-03-09 14:03:00 UTC".
func Time(at time.Time) string { return at.UTC().Format(time.DateTime + " UTC") }
