package testimony

import (
	"bytes"
	"regexp"
	"slices"
)

// rule is one of etcd's messages in words. clue is a part of it that is quick to look for.
type rule struct {
	clue    []byte
	pattern *regexp.Regexp
	apply   func(s *statement, parts []string)
}

func newRule(clue, pattern string, apply func(*statement, []string)) rule {
	return rule{[]byte(clue), regexp.MustCompile(pattern), apply}
}

// raftRules are the messages of raft, which has the same words in every format.
var raftRules = []rule{
	newRule("newRaft ", `^newRaft (\w+) .*commit: (\d+),.*lastindex: (\d+)`, func(s *statement, p []string) {
		s.identify(p[1], "")
		s.run.Commit, s.run.LastIndex, s.run.HasPosition = decimal(p[2]), decimal(p[3]), true
	}),
	newRule(" became leader", `^(\w+) became leader at term (\d+)`, func(s *statement, p []string) {
		s.identify(p[1], "")
		s.reach(AtTerm, decimal(p[2]), "", true)
	}),
	newRule("raft.node: ", `^raft.node: (\w+) (?:elected leader|changed leader from \w+ to) (\w+) at term (\d+)`,
		func(s *statement, p []string) {
			s.identify(p[1], "")
			s.note(Event{Kind: Elected, Leader: hexID(p[2]), Term: decimal(p[3])})
			if p[1] != p[2] {
				s.catchUp()
			}
		}),
}

var capnslogRules = slices.Concat(raftRules, []rule{
	newRule("etcd Version: ", `^etcd Version: (\S+)`, func(s *statement, p []string) { s.start(p[1], "") }),
	newRule("name = ", `^name = (.+)`, func(s *statement, p []string) { s.run.Name = shortened(p[1]) }),
	newRule("starting member ", `^(?:re)?starting member (\w+) in cluster (\w+)(?: at commit index (\d+))?`,
		func(s *statement, p []string) {
			s.identify(p[1], p[2])
			s.restart(decimal(p[3]))
		}),
	newRule("ready to serve", `^ready to serve client requests`, func(s *statement, _ []string) { s.run.isStarting = false }),
	newRule(" signal, ", `^received \w+ signal, shutting down`, func(s *statement, _ []string) { s.stop() }),
	newRule("start to snapshot", `^start to snapshot \(applied: (\d+)`, func(s *statement, p []string) {
		s.reach(AtIndex, decimal(p[1]), "", true)
	}),
	newRule("store.index: ", `^store.index: compact (\d+)`, func(s *statement, p []string) {
		s.reach(AtCompaction, decimal(p[1]), "", true)
	}),
	newRule("segmented wal file", `^segmented wal file (.+) is created`, func(s *statement, p []string) { s.cutSegment(p[1]) }),
	newRule("took too long", `^request "(.{1,60}).* took too long \((\S+)\)`, func(s *statement, p []string) {
		s.applied(p[1], p[2])
	}),
	newRule("applying snapshot", `^applying snapshot at index`, func(s *statement, _ []string) { s.catchUp() }),
	newRule("sync duration", `^sync duration of (\S+), expected`, func(s *statement, p []string) { s.slowDisk(p[1]) }),
	newRule("heartbeat on time", `^failed to send out heartbeat on time \(exceeded the \S+ timeout for ([^\s,)]+)`,
		func(s *statement, p []string) { s.slowDisk(p[1]) }),
	newRule(removedMessage, `^`+removedMessage, func(s *statement, p []string) { s.die(p[0]) }),
})

func ruleFor(rules []rule, message []byte) *rule {
	for i := range rules {
		if bytes.Contains(message, rules[i].clue) && rules[i].pattern.Match(message) {
			return &rules[i]
		}
	}
	return nil
}

func (s *statement) follow(rules []rule, message []byte) {
	if r := ruleFor(rules, message); r != nil {
		r.apply(s, r.pattern.FindStringSubmatch(string(message)))
	}
}

var (
	capnslogHeader = regexp.MustCompile(`^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+) ([CEWNIDT]) \| (?:[\w/]+: )?`)
	raftHeader     = regexp.MustCompile(`^raft(\d{4}/\d\d/\d\d \d\d:\d\d:\d\d) (?:[A-Z]+: )?`)
	goDeath        = regexp.MustCompile(`^(?:panic: |fatal error: |unexpected fault address)`)
)

// takeText reads a line of capnslog, of raft's own logger, or of the Go runtime. To the journal, capnslog
// sends the message alone.
func (r *Reader) takeText(l line) bool {
	message, ownTime, isCritical := l.text, "", false
	if parts := capnslogHeader.FindSubmatch(l.head()); parts != nil {
		message, ownTime, isCritical = l.text[len(parts[0]):], string(parts[1]), parts[2][0] == 'C'
	} else if parts := raftHeader.FindSubmatch(l.head()); parts != nil {
		message, ownTime = l.text[len(parts[0]):], string(parts[1])
	}
	switch run := r.streams[string(l.stream)]; {
	case isCritical || goDeath.Match(message):
		s := r.statement(l, ownTime)
		s.die(string(message))
		s.run.isEtcd = s.run.isEtcd || isCritical
	case ruleFor(capnslogRules, message) != nil:
		s := r.statement(l, ownTime)
		s.follow(capnslogRules, message)
		s.run.isEtcd = true
	case run != nil && !run.isEtcd && bytes.HasPrefix(message, []byte("go.etcd.io/")):
		run.isEtcd = true // a frame of the panic's stack
	default:
		return false
	}
	return true
}
