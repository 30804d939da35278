package report

import (
	"fmt"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Request is what an entry asks for.
type Request struct {
	Type string `json:"type"`
	// Detail words a request that is not a key operation.
	Detail     string     `json:"detail,omitempty"`
	Operation  *Operation `json:"operation,omitempty"`
	User       *string    `json:"user"`
	ReceivedBy *string    `json:"received_by"`
}

// Operation is a put, delete, range or transaction.
type Operation struct {
	Op        string      `json:"op"`
	Key       *Key        `json:"key,omitempty"`
	RangeEnd  *Key        `json:"range_end,omitempty"`
	Lease     *string     `json:"lease,omitempty"`
	Revision  int64       `json:"revision,omitempty"`
	ValueSize *int        `json:"value_size,omitempty"`
	Value     *Value      `json:"value,omitempty"`
	If        []string    `json:"if,omitempty"`
	Then      []Operation `json:"then,omitempty"`
	Else      []Operation `json:"else,omitempty"`
}

// decode reads an entry of a member that has payloads. The result lasts until the next call.
func (v *view) decode(m *incident.Member, entry *wal.Entry) *request.Request {
	return &v.cursor.Step(entry, m.Log).Request
}

func (v *view) describe(m *incident.Member, entry *wal.Entry) Request {
	if !m.HasPayloads() {
		return Request{Type: entry.Kind.String()}
	}
	return v.request(m, v.decode(m, entry))
}

func (v *view) request(m *incident.Member, r *request.Request) Request {
	shown := Request{Type: r.Kind.String(), Detail: v.detail(r), ReceivedBy: v.receiver(m, r)}
	if r.User != "" {
		shown.User = new(v.policy.Name(redact.User, r.User))
	}
	if r.Op.Type != 0 {
		shown.Operation = new(v.operation(&r.Op))
	}
	return shown
}

func (v *view) detail(r *request.Request) string {
	if event := member.EventOf(r); event.Kind != "" {
		return v.eventText(event)
	}
	switch r.Kind {
	case wal.Empty:
		return "a new leader's first entry"
	case wal.LeaseGrant:
		return fmt.Sprintf("grant lease %s for %d s", prose.ID(r.Lease), r.TTL)
	case wal.LeaseRevoke:
		return "revoke lease " + prose.ID(r.Lease)
	case wal.Alarm:
		return "list alarms"
	case wal.AuthChange:
		return prose.Sentences(r.Auth.Action.String(),
			v.policy.Name(redact.User, r.Auth.User), v.policy.Name(redact.Role, r.Auth.Role),
			v.policy.KeyText(r.Auth.Permission.Key))
	case wal.Unknown:
		if r.Unchecked == request.NestedTooDeep {
			return "a transaction that is nested too deep to check"
		}
		return "a request that this release does not know"
	default:
		return r.Detail
	}
}

func (v *view) eventText(e member.Event) string {
	who := v.nameOf(e.Member.ID)
	switch e.Kind {
	case member.Started:
		return fmt.Sprintf("%s started (its clock: %s)", who, e.Time.Format("2006-01-02 15:04:05 UTC"))
	case member.VersionSet:
		return "cluster version " + redact.Printable(e.Version)
	case member.Compacted:
		return fmt.Sprintf("compact at revision %d", e.Revision)
	case member.AlarmRaised:
		return member.AlarmName(e.Alarm) + " alarm raised for " + who
	case member.AlarmCleared:
		return member.AlarmName(e.Alarm) + " alarm cleared for " + who
	default:
		return map[member.EventKind]string{
			member.MemberAdded: "add member ", member.LearnerAdded: "add learner ", member.MemberPromoted: "promote ",
			member.MemberUpdated: "update the peer URLs of ", member.MemberRemoved: "remove ",
			member.ForcedRemoval: "--force-new-cluster removes ",
		}[e.Kind] + who
	}
}

func (v *view) operation(op *request.Op) Operation {
	shown := Operation{
		Op:    [...]string{"nothing", "range", "put", "delete", "txn"}[op.Type],
		Lease: leaseID(op.Lease), Revision: op.Revision,
	}
	if op.Type != request.Txn {
		shown.Key = new(v.key(op.Key))
	}
	if len(op.End) > 0 {
		shown.RangeEnd = new(v.key(op.End))
	}
	if op.Type == request.Put && !op.IgnoreValue {
		shown.ValueSize, shown.Value = new(len(op.Value)), v.value(op.Key, op.Value, true)
	}
	for _, compare := range op.Compares {
		operand := fmt.Sprint(compare.Number)
		if compare.Target == request.Value {
			operand = "<" + prose.Count(len(compare.Value), "byte") + ">"
		}
		shown.If = append(shown.If, fmt.Sprintf("%s(%s) %s %s",
			[...]string{"version", "create", "mod", "value", "lease"}[compare.Target],
			v.policy.KeyText(compare.Key), [...]string{"=", ">", "<", "!="}[compare.Relation], operand))
	}
	for i := range op.Success {
		shown.Then = append(shown.Then, v.operation(&op.Success[i]))
	}
	for i := range op.Failure {
		shown.Else = append(shown.Else, v.operation(&op.Failure[i]))
	}
	return shown
}

// Text words the whole request.
func (r Request) Text() string {
	if r.Operation != nil {
		return r.Operation.text()
	}
	if r.Detail != "" {
		return r.Detail
	}
	return r.Type
}

// Brief is Text, with a transaction reduced to its first write.
func (r Request) Brief() string {
	if r.Operation == nil || r.Operation.Op != "txn" {
		return r.Text()
	}
	writes := r.Operation.Writes()
	switch len(writes) {
	case 0:
		return "txn without writes"
	case 1:
		return "txn: " + writes[0].text()
	}
	return fmt.Sprintf("txn: %s, or %d more", writes[0].text(), len(writes)-1)
}

// Writes returns the puts and deletes of all branches.
func (o *Operation) Writes() []*Operation {
	if o.Op == "put" || o.Op == "delete" {
		return []*Operation{o}
	}
	var writes []*Operation
	for _, branch := range [][]Operation{o.Then, o.Else} {
		for i := range branch {
			writes = append(writes, branch[i].Writes()...)
		}
	}
	return writes
}

func (o *Operation) text() string {
	if o.Op == "txn" {
		text := "txn"
		if len(o.If) > 0 {
			text += " if " + strings.Join(o.If, " and ")
		}
		branches := branchText(" then ", o.Then) + branchText(" else ", o.Else)
		// Kubernetes names one long key three times in every update.
		writes := o.Writes()
		if len(o.If) == 1 && len(writes) == 1 && strings.Contains(o.If[0], "("+writes[0].Key.Text()+")") {
			branches = strings.TrimSpace(strings.ReplaceAll(branches+" ", " "+writes[0].Key.Text()+" ", " it "))
			return text + " " + branches
		}
		return text + branches
	}
	text := o.Op + " " + o.Key.Text()
	if o.RangeEnd != nil {
		text += " up to " + o.RangeEnd.Text()
	}
	if o.Lease != nil {
		text += " (lease " + *o.Lease + ")"
	}
	if o.Revision != 0 {
		text += fmt.Sprintf(" at revision %d", o.Revision)
	}
	return text
}

func branchText(word string, branch []Operation) string {
	if len(branch) == 0 {
		return ""
	}
	texts := make([]string, len(branch))
	for i := range branch {
		texts[i] = branch[i].text()
		if branch[i].Op == "txn" {
			texts[i] = "(" + texts[i] + ")"
		}
	}
	return word + strings.Join(texts, ", ")
}

// outcomeOf words what a committed entry did on a member.
func outcomeOf(m *incident.Member, index uint64) string {
	outcome := m.Alignment().Outcome(index)
	if outcome == model.NotKnown && index == m.Best().SkippedEntry() {
		outcome = model.Skipped
	}
	if outcome == model.NotKnown && m.HasState() && index > m.Applied() {
		return "not applied yet"
	}
	return outcome.String()
}

// outcomeText is outcomeOf, with the revision in place of "wrote".
func outcomeText(m *incident.Member, index uint64) string {
	revision := query.RevisionOf(m, index)
	if revision == 0 {
		return outcomeOf(m, index)
	}
	if last := m.Alignment().Revision(index); last > revision {
		return fmt.Sprintf("rev %d, then up to %d", revision, last)
	}
	return fmt.Sprintf("rev %d", revision)
}
