package clock

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // Windows and small containers have no zones of their own
)

// Typed is a time as a user gave it.
type Typed struct {
	// HasZone is false if it was read in the zone that ParseTime was given.
	HasZone bool
	// lacks is what must be taken from the evidence: "", "year" or "date".
	lacks string
	at    time.Time
}

var (
	// Each is followed by a time of day, in which Go accepts fractions of a second unasked.
	dateLayouts = map[string][]string{
		"":     {"2006-01-02T", "2006-01-02 ", "2006/01/02 ", "2 Jan 2006 ", "Jan 2 2006 ", "January 2 2006 ", "2/Jan/2006:"},
		"year": {"Jan 2 ", "2 Jan ", "0102 "},
		"date": {""},
	}
	clockLayouts = []string{"15:04:05", "15:04", "3:04:05 PM", "3:04 PM", "3:04PM"}

	weekday = regexp.MustCompile(`^(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]* |[IWEF](\d{4} ))`) // or klog's severity
	// The output of date(1) ends in the year.
	trailingYear = regexp.MustCompile(`^([A-Za-z]{3} \d\d?) (.+) (\d{4})$`)
	zoneSuffix   = regexp.MustCompile(`(:\d\d(?:\.\d+)?(?: ?[AP]M)?) ?(Z|(?:UTC|GMT)?[-+]\d\d(?::?\d\d)?|[A-Z]{3,5})?(?: [A-Z]{3,5})?$`)
	offsetName   = regexp.MustCompile(`^(?:UTC|GMT)?([-+])(\d\d?)(?::?([0-5]\d))?$`)
	unixTime     = regexp.MustCompile(`^@?(\d{10})(?:\.?(\d{1,9}))?$`)
)

// ParseZone reads a name such as Europe/Berlin, or an offset such as +02:00.
func ParseZone(text string) (*time.Location, error) {
	if parts := offsetName.FindStringSubmatch(text); parts != nil {
		offset, err := time.ParseDuration(parts[1] + parts[2] + "h0" + parts[3] + "m")
		if err == nil && offset.Abs() <= 14*time.Hour {
			return time.FixedZone(text, int(offset.Seconds())), nil
		}
	}
	if strings.EqualFold(text, "Z") || strings.EqualFold(text, "UTC") {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(text)
	if err != nil || text == "" {
		return nil, errors.New("give a zone such as Europe/Berlin, or an offset such as +02:00")
	}
	return zone, nil
}

// ParseTime reads a time as logs, kubectl, dashboards and people write it. zone is for one that states none.
func ParseTime(text string, zone *time.Location) (Typed, error) {
	text = strings.Join(strings.Fields(strings.NewReplacer(", ", " ", " @ ", " ", " at ", " ", ",", ".").Replace(text)), " ")
	text = trailingYear.ReplaceAllString(weekday.ReplaceAllString(strings.Trim(text, `"'[]`), "$1"), "$1 $3 $2")
	if parts := unixTime.FindStringSubmatch(text); parts != nil {
		seconds, _ := strconv.ParseInt(parts[1], 10, 64)
		nanoseconds, _ := strconv.ParseInt((parts[2] + "000000000")[:9], 10, 64)
		return Typed{HasZone: true, at: time.Unix(seconds, nanoseconds)}, nil
	}
	if at, err := time.ParseInLocation(time.DateOnly, text, zone); err == nil {
		return Typed{at: at}, nil
	}
	text, named := strings.ToUpper(text), ""
	if parts := zoneSuffix.FindStringSubmatch(text); parts != nil {
		text, named = strings.TrimSuffix(text, parts[0])+parts[1], parts[2]
	}
	isOffset := offsetName.MatchString(named) || named == "Z" || named == "UTC" || named == "GMT"
	if isOffset {
		var err error
		if zone, err = ParseZone(named); err != nil {
			return Typed{}, err
		}
	}
	typed, ok := parseInZone(text, zone)
	if !ok {
		return Typed{}, errors.New(`give a time such as 2026-03-09T14:03:00Z, "2026-03-09 14:03" or 14:03`)
	}
	// Abbreviations are ambiguous: CST is three zones.
	if name, _ := typed.at.Zone(); named != "" && !isOffset && (name != named || typed.lacks != "") {
		return Typed{}, fmt.Errorf("%s does not say which zone is meant; write an offset such as +02:00", named)
	}
	typed.HasZone = named != ""
	return typed, nil
}

func parseInZone(text string, zone *time.Location) (Typed, bool) {
	for lacks, dates := range dateLayouts {
		for _, date := range dates {
			for _, clock := range clockLayouts {
				if at, err := time.ParseInLocation(date+clock, text, zone); err == nil {
					return Typed{lacks: lacks, at: at}, true
				}
			}
		}
	}
	return Typed{}, false
}

// IsWhole reports whether it has a date and a year.
func (t Typed) IsWhole() bool { return t.lacks == "" }

// Near completes the time with the date or year that brings it nearest to a given one.
func (t Typed) Near(reference time.Time) time.Time {
	if t.IsWhole() {
		return t.at.UTC()
	}
	var nearest time.Time
	for step := -1; step <= 1; step++ {
		year, month, day := reference.In(t.at.Location()).Date()
		if day += step; t.lacks == "year" {
			year, month, day = year+step, t.at.Month(), t.at.Day()
		}
		at := time.Date(year, month, day, t.at.Hour(), t.at.Minute(), t.at.Second(), t.at.Nanosecond(), t.at.Location())
		// People ask about the past, so a time after the reference must be much nearer.
		weigh := func(at time.Time) time.Duration { return max(reference.Sub(at), 10*at.Sub(reference)) }
		if nearest.IsZero() || weigh(at) < weigh(nearest) {
			nearest = at
		}
	}
	return nearest.UTC()
}
