package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/metadata"

	"github.com/etcd-forensics/etcd-forensics/fixtures/lab"
)

var (
	planReleases = flag.String("plan-releases", "", "the etcd releases on which to follow plans, with commas")
	early36      = flag.String("early-3.6", "", "releases from 3.6.0 to 3.6.4, to restore the first of -plan-releases")
)

const canary = "a value that a bad disk will alter"

// stage is one kind of plan. The cluster is set up, takes traffic, meets its trouble while it runs, and
// is stopped. Then the members in altered get a flipped bit.
type stage struct {
	members        int
	setUp, trouble func(*site)
	altered        string
	flags          string
	// headline is how the plan must begin.
	headline string
}

const (
	replaceM2   = "keep m1 and m3. Rebuild m2."
	restoreNone = "none of these dbs can be kept as it is. Restore every member"
)

var stages = map[string]stage{
	"replace one":         {members: 3, altered: "m2", headline: replaceM2},
	"replace two of five": {members: 5, altered: "m2 m4", headline: "keep m1, m3 and m5. Rebuild m2 and m4."},
	"replace a learner":   {members: 4, setUp: withLearner, altered: "m4", headline: "keep m1, m2 and m3. Rebuild m4."},
	"replace beside a learner": {
		members: 4, setUp: withLearner, altered: "m2", headline: "keep m1, m3 and m4. Rebuild m2.",
	},
	"replace a removed member":   {members: 3, trouble: removeM2, headline: "keep m1 and m3. m2 was removed"},
	"replace a wiped member":     {members: 3, trouble: wipeM2, headline: replaceM2},
	"replace one without a WAL":  {members: 3, trouble: loseWALOfM2, headline: replaceM2},
	"replace with separate WALs": {members: 3, setUp: withSeparateWALs, altered: "m2", headline: replaceM2},
	"replace with auth":          {members: 3, setUp: withAuth, altered: "m2", headline: replaceM2},
	"replace under CORRUPT":      {members: 3, setUp: withAuth, trouble: raiseCorrupt, altered: "m2", headline: replaceM2},
	"replace under NOSPACE":      {members: 3, setUp: withSmallQuota, trouble: fill, altered: "m2", headline: replaceM2},
	"disarm NOSPACE": {
		members: 3, setUp: withSmallQuota, trouble: fill, headline: "keep m1, m2 and m3. Nothing that was examined",
	},
	"restore one":                {members: 1, altered: "m1", headline: restoreNone},
	"restore three":              {members: 3, altered: "m2 m3", headline: "keep the history of m1, up to revision 12, and restore"},
	"restore with a learner":     {members: 4, setUp: withLearner, altered: "m1 m2 m3 m4", headline: restoreNone},
	"restore with separate WALs": {members: 3, setUp: withSeparateWALs, altered: "m1 m2 m3", headline: restoreNone},
	"restore with auth":          {members: 1, setUp: withAuth, altered: "m1", headline: restoreNone},
	"restore under CORRUPT":      {members: 1, trouble: raiseCorrupt, altered: "m1", headline: restoreNone},
	"restore under NOSPACE":      {members: 1, setUp: withSmallQuota, trouble: fill, altered: "m1", headline: restoreNone},
	"restore under NOSPACE, bumped by etcdutl": {
		members: 1, setUp: withSmallQuota, trouble: fill, altered: "m1", flags: "--output out.db", headline: restoreNone,
	},
	"go back": {
		members: 3, trouble: deleteAll, flags: "--to-revision 8 --output=-before.db", headline: "restore every member",
	},
	"go back with --bump": {
		members: 1, trouble: deleteAll, flags: "--to-revision 8 --output out.db --bump", headline: "restore every member",
	},
	"bump a second time":     {members: 1, trouble: restoreBumped, flags: "--output out.db --bump", headline: "keep the history"},
	"bump again, by etcdutl": {members: 1, trouble: restoreBumped, flags: "--output out.db", headline: "keep the history"},
}

func withLearner(s *site) {
	founders := &lab.Cluster{Members: s.Members[:3]}
	for _, m := range founders.Members {
		s.flags[m] = []string{"--initial-cluster=" + founders.InitialCluster()}
	}
	check(s.t, s.start(founders.Members...))
	s.learner = s.Members[3]
	s.must(s.Members[0], "member add m4 --learner --peer-urls="+s.learner.PeerURL)
	s.flags[s.learner] = []string{"--initial-cluster-state=existing"}
}

func withSeparateWALs(s *site) {
	for _, m := range s.Members {
		s.walDirs[m] = m.Dir + "-wal"
	}
}

func withAuth(s *site) {
	check(s.t, s.start(s.Members...))
	for _, request := range []string{"user add root:" + lab.Password, "role add root", "user grant-role root root", "auth enable"} {
		s.must(s.Members[0], request)
	}
	s.hasAuth = true
}

func withSmallQuota(s *site) { s.Flags = append(s.Flags, "--quota-backend-bytes=2000000") }

// fill uses up the quota with the history of one key, which lies outside the keys that are compared.
func fill(s *site) {
	for range 200 {
		_, err := s.etcdctl(s.Members[0], "put filler "+strings.Repeat("x", 100_000))
		if err != nil && strings.Contains(err.Error(), "database space exceeded") {
			_, s.served, err = s.contents(s.Members[0], "")
			check(s.t, err)
			return
		}
	}
	s.t.Fatal("the quota was never reached")
}

func raiseCorrupt(s *site) {
	ctx, conn := s.t.Context(), s.Members[0].Conn
	if s.hasAuth {
		login, err := pb.NewAuthClient(conn).Authenticate(ctx, &pb.AuthenticateRequest{Name: "root", Password: lab.Password})
		check(s.t, err)
		ctx = metadata.AppendToOutgoingContext(ctx, "token", login.Token)
	}
	_, err := pb.NewMaintenanceClient(conn).Alarm(ctx,
		&pb.AlarmRequest{Action: pb.AlarmRequest_ACTIVATE, MemberID: 1, Alarm: pb.AlarmType_CORRUPT})
	check(s.t, err)
}

func removeM2(s *site) {
	s.Members[1].Stop()
	id := regexp.MustCompile(`(\w+), started, m2`).FindStringSubmatch(s.must(s.Members[0], "member list"))[1]
	s.must(s.Members[0], "member remove "+id)
}

// wipeM2 has it found the cluster anew, out of reach of its peers.
func wipeM2(s *site) {
	s.Stop()
	m := s.Members[1]
	check(s.t, os.RemoveAll(m.Dir))
	check(s.t, m.Launch())
	check(s.t, eventually(func() error {
		if result := invoke(s.t, "wal", m.Dir, "--from-index", "3"); !strings.Contains(result.out, "member") {
			return fmt.Errorf("m2 has no founding entries: %+v", result)
		}
		return nil
	}))
	time.Sleep(time.Second)
	m.Kill()
}

func loseWALOfM2(s *site) {
	s.Members[1].Stop()
	check(s.t, os.RemoveAll(s.Members[1].WAL()))
}

func deleteAll(s *site) {
	var err error
	s.want, _, err = s.contents(s.Members[0], "--rev 8")
	check(s.t, err)
	s.must(s.Members[0], "del --prefix /")
	s.served++
}

// restoreBumped leaves a cluster that stands far above its last record.
func restoreBumped(s *site) {
	m := s.Members[0]
	s.must(m, "snapshot save first.db")
	m.Stop()
	check(s.t, os.RemoveAll(m.Dir))
	_, err := s.run(fmt.Sprintf("etcdutl snapshot restore first.db --name m1 --data-dir %s --initial-cluster %s "+
		"--initial-advertise-peer-urls %s --bump-revision 5000000000 --mark-compacted", m.Dir, s.InitialCluster(), m.PeerURL))
	check(s.t, err)
	check(s.t, s.start(m))
	s.served += 5_000_000_000
}

// staged returns the plan for a stage, with the members running that an operator would find running.
func staged(t *testing.T, version string, c stage) (*site, string) {
	s := newSite(t, version, c.members)
	if c.setUp != nil {
		c.setUp(s)
	}
	check(t, s.start(s.Members...))
	first := s.Members[0]
	s.must(first, "put /canary '"+canary+"'")
	s.must(first, "put /leased x --lease "+strings.Fields(s.must(first, "lease grant 3600"))[1])
	for i := range 8 {
		s.must(first, fmt.Sprintf("put /key-%d %d", i%5, i))
	}
	s.must(first, "del /key-1")
	var err error
	s.want, s.served, err = s.contents(first, "")
	check(t, err)
	check(t, eventually(s.verifyAlike))
	if c.trouble != nil {
		c.trouble(s)
	}
	s.Stop()
	for _, m := range s.named(c.altered) {
		check(t, m.AlterValue([]byte(canary)))
	}
	page := s.plan(c.flags)
	if !strings.HasPrefix(page, "PLAN: "+c.headline) || strings.Contains(page, "snapshot restore") &&
		(strings.Contains(page, "needs rebuilding") || strings.Contains(page, "no restore is needed")) {
		t.Fatalf("want a plan that begins %q and keeps to it:\n%s", c.headline, page)
	}
	if !strings.Contains(page, ". Stop ") {
		check(t, s.start(s.Members...))
	}
	return s, page
}

func releasesFor(t *testing.T, list string) []string {
	if list == "" {
		t.Skip("it needs etcd binaries; run make plans")
	}
	return strings.Split(list, ",")
}

func TestPlansWorkWhenFollowed(t *testing.T) {
	for _, version := range releasesFor(t, *planReleases) {
		for name, c := range stages {
			t.Run(version+"/"+name, func(t *testing.T) {
				t.Parallel()
				s, page := staged(t, version, c)
				if err := s.follow(page); err != nil {
					t.Errorf("%v\n%s", err, page)
				}
			})
		}
	}
}

// Each of these is a mistake that a plan could make.
func TestPlansFailWhenSpoilt(t *testing.T) {
	version := releasesFor(t, *planReleases)[0]
	for name, c := range map[string]struct{ stage, pattern, replacement, complaint string }{
		"no disarm":      {"restore under CORRUPT", `etcdctl (alarm disarm|endpoint \w+)`, "true", "alarms stand"},
		"no credentials": {"replace with auth", `--user root`, "", "user name is empty"},
		"small bump":     {"bump again, by etcdutl", `--bump-revision \d+`, "--bump-revision 1000000000", "was served before"},
		"no bump":        {"go back", `--bump-revision \d+\s+(\\\s+)?--mark-compacted`, "", "was served before"},
		"nothing done":   {"replace one", `(?s)1\. Keep.*`, "1. Stop none. Have all members running.\n", "m2 holds"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, page := staged(t, version, stages[c.stage])
			err := s.follow(regexp.MustCompile(c.pattern).ReplaceAllString(page, c.replacement))
			if err == nil || !strings.Contains(err.Error(), c.complaint) {
				t.Errorf("want a failure with %q, got %v", c.complaint, err)
			}
		})
	}
}

// These releases need the db's confState to tell which release wrote it.
func TestPlansRestoreOnEarly36(t *testing.T) {
	for _, version := range releasesFor(t, *early36) {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			s, page := staged(t, releasesFor(t, *planReleases)[0], stages["restore one"])
			s.install(version)
			check(t, s.follow(page))
			check(t, eventually(func() error {
				if status := s.must(s.Members[0], "endpoint status -w json"); !strings.Contains(status, `"storageVersion":"3.6.0"`) {
					return fmt.Errorf("the storage version is not set: %s", status)
				}
				return nil
			}))
		})
	}
}
