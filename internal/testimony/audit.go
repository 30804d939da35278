package testimony

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/etcd-forensics/etcd-forensics/internal/kube"
)

// Verb is what a Request asked for.
type Verb uint8

// The verbs. A patch counts as an Update, and an eviction as a Delete.
const (
	Create Verb = iota + 1
	Update
	Delete
	DeleteCollection
)

var verbs = map[string]Verb{
	"create": Create, "update": Update, "patch": Update, "delete": Delete, "deletecollection": DeleteCollection,
}

// Request is a write that an API server accepted. Refused ones and dry runs are never kept.
type Request struct {
	User string
	Verb Verb
	// Received and Answered are by the API server's clock.
	Received, Answered time.Time
	// Revision is the resourceVersion of the answer, or 0 if that was not logged.
	Revision int64
	// IsNamed is false if the log does not say which object of the collection it concerned.
	IsNamed bool
	manager uint16
}

// MayBeOf reports whether a field manager of that name would stand for the request.
func (r Request) MayBeOf(manager string) bool {
	return r.manager == 0 || r.manager == managerHash(manager)
}

func managerHash(name string) uint16 { return uint16(xxh3.HashString(name)) | 1 }

// packed is a Request in 40 bytes.
type packed struct {
	object, revision uint64
	received         int64 // microseconds
	took, user       uint32
	manager          uint16
	verb             Verb
}

// Audit finds the requests that concern an object.
type Audit struct {
	requests []packed // by object, and then by time
	users    []string
}

// Len is the number of requests.
func (a *Audit) Len() int { return len(a.requests) }

func objectHash(resource, namespace, name string) uint64 {
	return xxh3.HashString(resource + "/" + namespace + "/" + name)
}

func byObject(a, b packed) int {
	return cmp.Or(cmp.Compare(a.object, b.object), cmp.Compare(a.received, b.received))
}

// longestRequest is kube-apiserver's default timeout. Deleting a large collection can outlast it.
const longestRequest = 10 * time.Minute

// During returns the requests for an object or its collection that were under way at any time in a span.
func (a *Audit) During(ref kube.Ref, from, to time.Time) (found []Request) {
	for _, name := range []string{ref.Name, ""} {
		first := packed{object: objectHash(ref.Resource, ref.Namespace, name), received: from.Add(-longestRequest).UnixMicro()}
		at, _ := slices.BinarySearchFunc(a.requests, first, byObject)
		for _, p := range a.requests[at:] {
			if p.object != first.object || p.received > to.UnixMicro() {
				break
			}
			if answered := time.UnixMicro(p.received + int64(p.took)); !answered.Before(from) {
				found = append(found, Request{
					User: a.users[p.user], Verb: p.verb, Received: time.UnixMicro(p.received).UTC(), Answered: answered.UTC(),
					Revision: int64(p.revision), IsNamed: name != "", manager: p.manager,
				})
			}
		}
	}
	return found
}

const (
	mostRequests = 150_000 // of each class
	mostUsers    = 20_000
)

type auditReader struct {
	// Each class has its own room, so that heartbeats cannot crowd out a deletion.
	deletions, churn, others newest[packed]
	users                    []string
	numberOf                 map[string]uint32
}

func newAuditReader() *auditReader {
	class := newest[packed]{most: mostRequests, order: func(a, b packed) int { return cmp.Compare(a.received, b.received) }}
	return &auditReader{deletions: class, churn: class, others: class, numberOf: map[string]uint32{}}
}

func isAuditEvent(text []byte) bool { return bytes.Contains(text, []byte(`"auditID"`)) }

type auditEvent struct {
	Stage, Verb, RequestURI, UserAgent       string
	User, ImpersonatedUser                   struct{ Username string }
	ObjectRef                                struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus                           struct{ Code int }
	RequestReceivedTimestamp, StageTimestamp time.Time
	RequestObject                            json.RawMessage
	ResponseObject                           struct {
		Metadata struct{ Name, ResourceVersion string }
	}
}

var fieldManager = regexp.MustCompile(`[?&]fieldManager=([^&]*)`)

// isWrite reports whether the request is over, and can have changed what is stored.
func (e *auditEvent) isWrite() bool {
	// kubectl delete asks for a dry run in the body, which only some policies log.
	var options struct{ DryRun []string }
	_ = json.Unmarshal(e.RequestObject, &options)
	isDryRun := strings.Contains(e.RequestURI, "dryRun=") || len(options.DryRun) > 0
	isStored := !slices.Contains([]string{"exec", "attach", "portforward", "proxy", "token"}, e.ObjectRef.Subresource)
	isAccepted := e.Stage == "ResponseComplete" && e.ResponseStatus.Code/100 == 2
	return isAccepted && isStored && !isDryRun && verbs[e.Verb] != 0 && e.ObjectRef.Resource != ""
}

func (a *auditReader) take(text []byte) bool {
	var e auditEvent
	isRead := slices.Contains([]string{"get", "list", "watch"}, string(peek(text, `"verb"`)))
	if isRead || json.Unmarshal(text, &e) != nil || !e.isWrite() || plausible(e.RequestReceivedTimestamp).IsZero() {
		return false
	}
	ref, user := e.ObjectRef, e.User.Username
	if as := e.ImpersonatedUser.Username; as != "" {
		user += " as " + as
	}
	number, isKnown := a.numberOf[user]
	if !isKnown && len(a.users) == mostUsers {
		return false
	} else if !isKnown {
		user = shortened(user)
		number, a.numberOf[user], a.users = uint32(len(a.users)), uint32(len(a.users)), append(a.users, user)
	}
	p := packed{
		received: e.RequestReceivedTimestamp.UnixMicro(), user: number, verb: verbs[e.Verb],
		took:    uint32(min(max(e.StageTimestamp.Sub(e.RequestReceivedTimestamp), 0), longestRequest).Microseconds()),
		manager: e.manager(),
	}
	if ref.Resource == "namespaces" {
		ref.Namespace = "" // the log gives a namespace as being in itself
	}
	switch {
	case ref.Subresource == "eviction":
		p.verb = Delete
	case ref.Subresource != "":
		p.verb = Update
	case p.verb == Create:
		ref.Name = cmp.Or(ref.Name, e.ResponseObject.Metadata.Name)
	}
	if p.verb < Delete {
		p.revision = decimal(e.ResponseObject.Metadata.ResourceVersion)
	}
	p.object = objectHash(ref.Resource, ref.Namespace, ref.Name)
	switch {
	case ref.Resource == "leases" || ref.Resource == "events":
		a.churn.add(p)
	case p.verb >= Delete:
		a.deletions.add(p)
	default:
		a.others.add(p)
	}
	return true
}

// manager is named in the request, or else after the client's program.
func (e *auditEvent) manager() uint16 {
	name, _, _ := strings.Cut(e.UserAgent, "/")
	if parts := fieldManager.FindStringSubmatch(e.RequestURI); parts != nil {
		name = parts[1]
	}
	if name == "" || strings.ContainsAny(name, "%+") {
		return 0
	}
	return managerHash(name)
}

func (a *auditReader) dropped() int { return a.deletions.dropped + a.churn.dropped + a.others.dropped }

func (a *auditReader) finish() Audit {
	requests := slices.Concat(a.deletions.items, a.churn.items, a.others.items)
	slices.SortStableFunc(requests, byObject)
	return Audit{requests: requests, users: a.users}
}
