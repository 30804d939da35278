package query

import (
	"slices"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/clock"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/testimony"
)

// Match is how well a line of the audit log fits a write. JSON reports spell it like this.
type Match string

// The matches.
const (
	// Exact means that the line has the write's revision, or is the only creation or deletion of that object then.
	Exact Match = "exact"
	// Likely means that only one user's requests fit the object and the time. The true one may not be logged.
	Likely Match = "likely"
	// Ambiguous means that those of several users fit, and the nearest in time was taken.
	Ambiguous Match = "ambiguous"
)

// Author is who made a write to a Kubernetes object. What is not known is empty.
type Author struct {
	// Manager is the field manager, which is the client's own claim.
	Manager string
	User    string
	Match   Match
}

// Write is one put or deletion.
type Write struct {
	// The Value of a deletion is the one that it removed, if that is known.
	Key, Value      []byte
	IsDelete, IsNew bool
	Revision        int64 // 0 if it is not known
	When            clock.Bounds
}

// slack allows for times in whole seconds, and for an API server's clock that is a little off.
const slack = time.Second

// AuthorOf reads the object's own record of its managers, and the audit log.
func AuthorOf(in *incident.Incident, w Write) (author Author) {
	stamps := kube.StampsOf(w.Value)
	// An object keeps its times until the fields that they belong to change.
	isFresh := func(at time.Time) bool { return !at.IsZero() && !at.Add(3*slack).Before(w.When.Earliest) }
	switch {
	case w.IsDelete && !stamps.DeletionAsked.IsZero():
		return DeleterOf(in, w.Key, AskedAt(stamps))
	case w.IsDelete:
		// If finalizers held the object, the request that counts came earlier.
		if author = DeleterOf(in, w.Key, w.When); author.Match == Exact && w.Value == nil {
			author.Match = Likely
		}
		return author
	case isFresh(stamps.DeletionAsked) && !stamps.DeletionAsked.Before(stamps.Managed):
		// A controller may have been so quick to answer that this is its write.
		if author = DeleterOf(in, w.Key, AskedAt(stamps)); author.Match == Exact {
			author.Match = Likely
		}
		return author
	case w.IsNew || isFresh(stamps.Managed):
		author.Manager = stamps.Manager
	}
	requests := slices.DeleteFunc(requestsFor(in, w.Key, w.When), func(r testimony.Request) bool {
		fitsVerb := r.Verb == testimony.Update || r.Verb == testimony.Create && w.IsNew
		isOtherRevision := r.Revision != 0 && w.Revision != 0 && r.Revision != w.Revision
		return !fitsVerb || isOtherRevision || author.Manager != "" && !r.MayBeOf(author.Manager)
	})
	// An update that changes nothing answers with the revision of the one before it.
	if at := slices.IndexFunc(requests, func(r testimony.Request) bool { return r.Revision != 0 && r.Revision == w.Revision }); at >= 0 {
		author.User, author.Match = requests[at].User, Exact
		return author
	}
	author.User, author.Match = choose(requests, w.When)
	return author
}

// AskedAt is when the deletion of an object began, which must have.
func AskedAt(stamps kube.Stamps) clock.Bounds {
	return clock.Bounds{Earliest: stamps.DeletionAsked, Latest: stamps.DeletionAsked.Add(time.Second)}
}

// DeleterOf finds who asked for the deletion of a key at some time.
func DeleterOf(in *incident.Incident, key []byte, when clock.Bounds) (author Author) {
	author.User, author.Match = choose(slices.DeleteFunc(requestsFor(in, key, when), func(r testimony.Request) bool {
		return r.Verb != testimony.Delete && r.Verb != testimony.DeleteCollection
	}), when)
	return author
}

func requestsFor(in *incident.Incident, key []byte, when clock.Bounds) []testimony.Request {
	if in.Logs.Audit.Len() == 0 || !when.IsKnown() {
		return nil
	}
	ref, isObject := kube.ParseKey(key)
	if !isObject {
		return nil
	}
	return in.Logs.Audit.During(ref, when.Earliest.Add(-slack), when.Latest.Add(slack))
}

// choose prefers requests that name the object to those for its collection.
func choose(requests []testimony.Request, when clock.Bounds) (user string, match Match) {
	if slices.ContainsFunc(requests, func(r testimony.Request) bool { return r.IsNamed }) {
		requests = slices.DeleteFunc(requests, func(r testimony.Request) bool { return !r.IsNamed })
	}
	if len(requests) == 0 {
		return "", ""
	}
	distance := func(r testimony.Request) time.Duration { return r.Received.Sub(when.Time()).Abs() }
	nearest := slices.MinFunc(requests, func(a, b testimony.Request) int { return int((distance(a) - distance(b)).Milliseconds()) })
	switch {
	case slices.ContainsFunc(requests, func(r testimony.Request) bool { return r.User != nearest.User }):
		return nearest.User, Ambiguous
	case nearest.IsNamed && nearest.Verb != testimony.Update && when.Error() < time.Minute:
		return nearest.User, Exact
	}
	return nearest.User, Likely
}
