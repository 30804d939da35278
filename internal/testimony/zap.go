package testimony

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// zapLine has the fields that any of the known messages needs.
type zapLine struct {
	Time                         json.RawMessage `json:"ts"`
	Level, Msg, Error, Caller    string
	Name, Path, Took, Request    string
	Detail, Duration, Stacktrace string
	Revision                     uint64
	Version                      string `json:"etcd-version"`
	Member                       string `json:"local-member-id"`
	Cluster                      string `json:"cluster-id"`
	Exceeded                     string `json:"exceeded-duration"`
	Commit                       uint64 `json:"commit-index"`
	Applied                      uint64 `json:"local-member-applied-index"`
	Quota                        int64  `json:"quota-size-bytes"`
	Incoming                     uint64 `json:"incoming-leader-snapshot-index"`
}

const (
	removedMessage   = "the member has been permanently removed from the cluster"
	heartbeatMessage = "leader failed to send out heartbeat on time; took too long, leader is overloaded likely from slow disk"
)

var zapMessages = map[string]func(*statement, *zapLine){
	"starting an etcd server":                       func(s *statement, z *zapLine) { s.start(z.Version, z.Name) },
	"starting local member":                         func(*statement, *zapLine) {},
	"restarting local member":                       func(s *statement, z *zapLine) { s.restart(z.Commit) },
	"ready to serve client requests":                func(s *statement, _ *zapLine) { s.run.isStarting = false },
	"received signal; shutting down":                func(s *statement, _ *zapLine) { s.stop() },
	"closing etcd server":                           func(s *statement, _ *zapLine) { s.stop() },
	"triggering snapshot":                           func(s *statement, z *zapLine) { s.reach(AtIndex, z.Applied, "", true) },
	"compact tree index":                            func(s *statement, z *zapLine) { s.reach(AtCompaction, z.Revision, "", true) },
	"created a new WAL segment":                     func(s *statement, z *zapLine) { s.cutSegment(z.Path) },
	"apply request took too long":                   func(s *statement, z *zapLine) { s.applied(z.Request, z.Took) },
	"slow fdatasync":                                func(s *statement, z *zapLine) { s.slowDisk(z.Took) },
	heartbeatMessage:                                func(s *statement, z *zapLine) { s.slowDisk(z.Exceeded) },
	"enabled backend quota":                         noteQuota,
	"enabled backend quota with default value":      noteQuota,
	"message exceeded backend quota; raising alarm": noteQuota,
	"disabled backend quota":                        noteQuota,
	"applying snapshot": func(s *statement, z *zapLine) {
		s.catchUp()
		s.reach(AtIndex, z.Incoming, "", false)
	},
	"server error": func(s *statement, z *zapLine) {
		if z.Error == removedMessage {
			s.die(z.Error)
		}
	},
}

func noteQuota(s *statement, z *zapLine) { s.run.Quota = z.Quota }

var (
	traceMessage  = regexp.MustCompile(`^trace\[\d+\] (put|transaction|range|delete_range)$`)
	traceRevision = regexp.MustCompile(`response_revision:(\d+)`)
	etcdCaller    = regexp.MustCompile(`^(etcd\w*|embed|mvcc|backend|wal|snap|raft\w*|membership|schema|storage|v3@[^/]*)/`)
)

func (r *Reader) takeZap(l line) bool {
	message := peek(l.text, `"msg"`)
	handle, isTrace := zapMessages[string(message)], traceMessage.Match(message)
	isFatal := slices.Contains([]string{"fatal", "panic", "dpanic"}, string(peek(l.text, `"level"`)))
	isRaft := handle == nil && ruleFor(raftRules, message) != nil
	isNews := handle != nil || isTrace || isFatal || isRaft
	if run := r.streams[string(l.stream)]; !isNews && run != nil && run.MemberID != 0 {
		return false
	}
	var z zapLine
	if !isNews && !bytes.Contains(l.text, []byte(`"local-member-id"`)) || json.Unmarshal(l.text, &z) != nil {
		return false
	}
	s := r.statement(l, strings.Trim(string(z.Time), `"`))
	switch {
	case isFatal:
		s.die(strings.TrimSuffix(z.Msg+": "+z.Error, ": "))
	case handle != nil:
		handle(s, &z)
	case isRaft:
		s.follow(raftRules, []byte(z.Msg))
	case isTrace:
		// Only a put is sure to have made the revision that it answers with.
		if parts := traceRevision.FindStringSubmatch(z.Detail); parts != nil {
			s.reach(AtRevision, decimal(parts[1]), z.Duration, strings.HasSuffix(z.Msg, " put"))
		}
	}
	s.run.isEtcd = s.run.isEtcd || !isFatal || etcdCaller.MatchString(z.Caller) || strings.Contains(z.Stacktrace, "go.etcd.io/")
	s.identify(z.Member, z.Cluster)
	return true
}
