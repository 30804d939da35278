package clock

import (
	"testing"
	"time"
)

func TestTimesAsPeoplePasteThem(t *testing.T) {
	berlin, err := ParseZone("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for want, texts := range map[string][]string{
		"2026-03-09T11:03:00Z": {
			"2026-03-09T11:03:00Z", "2026-03-09t11:03z", "2026-03-09 12:03", "2026-03-09T19:03:00+0800", "2026-03-09 06:03:00 -05:00",
			"2026-03-09 11:03:00 +0000 UTC", "2026-03-09 11:03:00 UTC", "2026-03-09 12:03:00 CET", "2026/03/09 12:03:00",
			"Mon Mar  9 11:03:00 UTC 2026", "Mon, 09 Mar 2026 11:03:00 +0000", "Mon 2026-03-09 12:03:00 CET", "09/Mar/2026:11:03:00 +0000",
			"Mar 9, 2026 @ 12:03:00.000", "March 9, 2026 at 12:03 PM", "Mar 09 12:03:00", "I0309 12:03:00.000000", "12:03", "11:03 UTC",
			"1773054180", "1773054180000", "@1773054180", ` "2026-03-09T11:03:00Z" `, "2026-03-09 13:03 UTC+02",
		},
		"2026-03-09T11:03:00.25Z": {"2026-03-09 12:03:00,250", "1773054180.25", "2026-03-09T11:03:00.250000Z"},
		"2026-03-08T23:00:00Z":    {"2026-03-09"},
		"2026-03-08T22:30:00Z":    {"23:30"},
		"2025-12-31T22:00:00Z":    {"Dec 31 23:00:00"},
	} {
		for _, text := range texts {
			typed, err := ParseTime(text, berlin)
			if got := typed.Near(noon).Format(time.RFC3339Nano); err != nil || got != want {
				t.Errorf("%q is read as %s, %v; want %s", text, got, err, want)
			}
		}
	}
	for _, text := range []string{"", "soon", "03/09/2026 12:03", "2026-03-09 12:03 CST", "25:00", "393", "2026-03-09 12:03 +99"} {
		if typed, err := ParseTime(text, berlin); err == nil {
			t.Errorf("%q is read as %s", text, typed.Near(noon))
		}
	}
}

func FuzzTime(f *testing.F) {
	f.Add("Mon Mar  9 11:03:00 UTC 2026")
	f.Add("12:03 +01:00")
	f.Fuzz(func(t *testing.T, text string) {
		typed, err := ParseTime(text, time.UTC)
		if err == nil && !typed.IsWhole() && typed.Near(noon).Sub(noon).Abs() > 367*24*time.Hour {
			t.Errorf("%q is completed to %s", text, typed.Near(noon))
		}
	})
}
