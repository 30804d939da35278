package diagnose

import (
	"fmt"
	"strings"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/clock"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/startup"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// LoggedFatal is the last line with which a member's log shows it dying.
type LoggedFatal struct {
	Time *string `json:"time"`
	Text string  `json:"text"`
	// IsLastRun is false if the log shows a later start.
	IsLastRun bool `json:"is_last_run"`
	// IsPredicted is set if it has the words that the files lead us to expect.
	IsPredicted bool `json:"is_predicted"`
}

func (d *diagnosis) loggedFatal(m *incident.Member, f startup.Forecast) *LoggedFatal {
	run, isLast := m.LastFatal()
	if run == nil {
		return nil
	}
	logged := &LoggedFatal{Text: d.policy.LogLine(run.Fatal.Text), IsLastRun: isLast}
	if !run.Fatal.Time.IsZero() {
		logged.Time = new(run.Fatal.Time.Format(time.RFC3339))
	}
	for _, c := range f.Cases {
		start, _, _ := strings.Cut(c.Says, "...")
		if start = strings.Trim(start, " (["); start != "" && strings.Contains(run.Fatal.Text, start) {
			logged.IsPredicted = true
		}
	}
	return logged
}

// forLoggedRelease narrows a forecast for a line to the patch release that the member last ran.
func forLoggedRelease(m *incident.Member, f startup.Forecast) startup.Forecast {
	ran, isKnown := release.ParseVersion(m.LoggedVersion())
	if !isKnown || ran.Line != f.Version.Line || f.Version.Patch != release.AnyPatch {
		return f
	}
	narrowed := startup.Forecast{Version: ran}
	for _, c := range f.Cases {
		if c.From.Patch <= ran.Patch {
			c.Releases = ran.String()
			narrowed.Cases = []startup.Case{c}
		}
	}
	return narrowed
}

// clocks reports the hosts whose times were left out of the estimates.
func (d *diagnosis) clocks() {
	var clauses []string
	for _, skew := range d.Clock.Skews() {
		side := "ahead of"
		if skew.Ahead < 0 {
			side = "behind"
		}
		clauses = append(clauses, fmt.Sprintf("that of %s is about %s %s them", d.host(skew.Host), prose.About(skew.Ahead.Abs()), side))
	}
	if len(clauses) > 0 {
		d.add(Finding{
			Code: ClockSkew, Message: "Most hosts' clocks agree, but " + prose.Some(clauses, len(clauses)) + ".",
			Consequences: "The times in this report go by the others.",
		})
	}
}

func (d *diagnosis) host(host clock.Host) string {
	name := ""
	for _, m := range d.Members {
		if m.ID() != 0 && (m.ID() == host.Member || host.Kind == clock.APIServer && uint64(uint16(m.ID())) == host.Member) {
			name = m.Name
		}
	}
	switch {
	case host.Kind == clock.Node || host.Kind == clock.Holder:
		return d.policy.Name(redact.Host, host.Name)
	case host.Kind == clock.APIServer && name != "":
		return "the API server that writes to " + name
	case host.Kind == clock.APIServer:
		return "an API server"
	case host.Kind == clock.Sidecar:
		return "Gardener's sidecar"
	case name != "":
		return name + "'s log, or the zone in which it was read,"
	}
	return "a member"
}
