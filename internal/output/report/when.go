package report

import (
	"math"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/clock"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// When is an estimate of a time. Both fields are null if there is none.
type When struct {
	Time *string `json:"time"`
	// TimeError is how far the true time can be from Time, if the hosts' clocks agreed.
	TimeError *float64 `json:"time_error_seconds"`
}

// Estimate is When for a document's other fields, to the second.
type Estimate struct {
	EstimatedTime *string  `json:"estimated_time"`
	TimeError     *float64 `json:"time_error_seconds"`
}

// When converts it.
func (e Estimate) When() When { return When{e.EstimatedTime, e.TimeError} }

func whenOf(b clock.Bounds) When { return rounded(b, time.Millisecond, "2006-01-02T15:04:05.000Z") }

func estimateOf(b clock.Bounds) Estimate {
	when := rounded(b, time.Second, time.RFC3339)
	return Estimate{when.Time, when.TimeError}
}

func rounded(b clock.Bounds, unit time.Duration, layout string) When {
	if !b.IsKnown() {
		return When{}
	}
	at := b.Time().Truncate(unit).UTC()
	off := max(at.Sub(b.Earliest), b.Latest.Sub(at))
	return When{new(at.Format(layout)), new(math.Ceil(off.Seconds()*10) / 10)}
}

// Who is the author of a write to a Kubernetes object. What is not known is left out.
type Who struct {
	// Manager is the field manager, which is the client's own claim.
	Manager string `json:"manager,omitempty"`
	// KubernetesUser is from the audit log, and UserMatch says how well its line fits.
	KubernetesUser string      `json:"kubernetes_user,omitempty"`
	UserMatch      query.Match `json:"user_match,omitempty"`
}

func (v *view) who(author query.Author) Who {
	return Who{v.policy.Name(redact.User, author.Manager), v.user(author.User), author.Match}
}

func (v *view) user(name string) string { return v.policy.Name(redact.User, name) }

// authorOf also reads the managers of an encrypted object, if its content may be shown.
func (v *view) authorOf(w query.Write) Who {
	if v.policy.ShowSecrets {
		w.Value, _ = v.policy.Keyring.Open(w.Key, w.Value)
	}
	return v.who(query.AuthorOf(v.Incident, w))
}

// divergenceTime dates the entry at which the members part, or else the revisions between which they do.
func (v *view) divergenceTime() clock.Bounds {
	first, m := v.First, v.Furthest()
	for _, holder := range v.Where(func(m *incident.Member) bool { return m.OwnLog() != nil && m.Log.Find(first.Index) != nil }) {
		if b := v.Clock.Entry(holder, first.Index); b.IsKnown() {
			return b
		}
	}
	switch {
	case first.Earliest == 0 || !m.HasKeys():
		return clock.Bounds{}
	case first.IsExact():
		return v.Clock.Revision(m, first.Revision)
	}
	return clock.Between(v.Clock.Revision(m, first.Earliest), v.Clock.Revision(m, first.Revision))
}
