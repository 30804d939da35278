package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcd-forensics/etcd-forensics/fixtures/lab"
)

var binaries = flag.String("binaries", "", "the folder that fixtures/get-etcd has filled")

// site is a real cluster, with a shell in which its release's etcdctl and etcdutl are installed.
type site struct {
	*lab.Cluster
	t *testing.T
	// folder is the shell's working folder.
	folder, tools string
	// flags are those that each member is started with, besides the cluster's.
	flags   map[*lab.Member][]string
	walDirs map[*lab.Member]string
	learner *lab.Member
	hasAuth bool

	// want is the keys that the mended cluster must hold, and served the highest revision that a client saw.
	want   string
	served int64
}

func newSite(t *testing.T, version string, members int) *site {
	cluster, err := lab.New(lab.Config{
		Dir: t.TempDir(), Members: members, Heartbeat: 100 * time.Millisecond, Flags: []string{"--bcrypt-cost=4"},
	})
	check(t, err)
	t.Cleanup(func() {
		for _, m := range cluster.Members {
			m.Kill()
		}
	})
	s := &site{
		Cluster: cluster, t: t, folder: t.TempDir(),
		flags: map[*lab.Member][]string{}, walDirs: map[*lab.Member]string{},
	}
	s.install(version)
	return s
}

func (s *site) install(version string) {
	s.Binary, s.tools = filepath.Join(*binaries, "etcd-"+version), s.t.TempDir()
	for _, tool := range []string{"etcdctl", "etcdutl"} {
		check(s.t, os.Symlink(filepath.Join(*binaries, tool+"-"+version), filepath.Join(s.tools, tool)))
	}
}

// run gives a line to the shell, and types the password if it is asked for.
func (s *site) run(line string) (string, error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, "sh", "-c", line)
	command.Dir, command.WaitDelay = s.folder, time.Second
	command.Env = []string{"PATH=" + s.tools + ":" + os.Getenv("PATH")}
	command.Stdin = strings.NewReader(strings.Repeat(lab.Password+"\n", 10))
	var complaints strings.Builder
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s%s", line, err, output, &complaints)
	}
	return string(output), err
}

// etcdctl is the test's own client, as opposed to the commands of a plan.
func (s *site) etcdctl(m *lab.Member, arguments string) (string, error) {
	line := "etcdctl --endpoints " + m.ClientURL
	if s.hasAuth {
		line += " --user root:" + lab.Password
	}
	return s.run(line + " " + arguments)
}

// must repeats a request, since a busy machine makes leaders change.
func (s *site) must(m *lab.Member, arguments string) (output string) {
	s.t.Helper()
	check(s.t, eventually(func() (err error) { output, err = s.etcdctl(m, arguments); return err }))
	return output
}

func eventually(attempt func() error) (err error) {
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(200 * time.Millisecond) {
		if err = attempt(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// start starts those of the members that are stopped, and waits until all of them serve.
func (s *site) start(members ...*lab.Member) error {
	for _, m := range members {
		flags := s.flags[m]
		if s.walDirs[m] != "" {
			flags = append(slices.Clone(flags), "--wal-dir="+s.walDirs[m])
		}
		if m.Conn == nil {
			check(s.t, m.Launch(flags...))
		}
	}
	for _, m := range members {
		err := eventually(func() error {
			if m == s.learner {
				_, err := s.etcdctl(m, "get ready --consistency=s")
				return err
			}
			_, err := s.etcdctl(m, "alarm list") // it goes through the log, and no alarm refuses it
			return err
		})
		if err != nil {
			log := string(read(s.t, m.Dir+".log"))
			return fmt.Errorf("%s does not serve: %w\n%s", m.Name, err, log[max(0, len(log)-2000):])
		}
	}
	return nil
}

// contents returns a member's keys, with their revisions and leases, and the revision of the store.
func (s *site) contents(m *lab.Member, flags string) (string, int64, error) {
	var reply struct {
		Header struct{ Revision int64 }
		KVs    json.RawMessage
	}
	output, err := s.etcdctl(m, "get --prefix / -w json "+flags)
	if err == nil {
		err = json.Unmarshal([]byte(output), &reply)
	}
	return string(reply.KVs), reply.Header.Revision, err
}

func (s *site) voters() []*lab.Member {
	return slices.DeleteFunc(slices.Clone(s.Members), func(m *lab.Member) bool { return m == s.learner })
}

// verify holds the mended cluster to what a plan promises.
func (s *site) verify(isRestored bool) error {
	first := s.Members[0]
	listed, err := s.etcdctl(first, "member list")
	if err != nil {
		return err
	}
	learners := len(s.Members) - len(s.voters())
	if strings.Count(listed, ", started, ") != len(s.Members) || strings.Count(listed, "\n") != len(s.Members) ||
		strings.Count(listed, ", true\n") != learners {
		return fmt.Errorf("the members are:\n%s", listed)
	}
	if alarms, err := s.etcdctl(first, "alarm list"); alarms != "" || err != nil {
		return errors.Join(err, fmt.Errorf("alarms stand: %s", alarms))
	}
	if _, err := s.run("etcdctl get / --endpoints " + first.ClientURL); (err != nil) != s.hasAuth {
		return errors.Join(err, errors.New("auth is not as it was"))
	}
	if isRestored {
		if err := s.verifyBump(); err != nil {
			return err
		}
	}
	for _, m := range s.voters() {
		for _, request := range []string{"endpoint health", "put mended " + m.Name} {
			if err := eventually(func() error { _, err := s.etcdctl(m, request); return err }); err != nil {
				return err
			}
		}
	}
	return eventually(s.verifyAlike)
}

func (s *site) verifyBump() error {
	_, revision, err := s.contents(s.Members[0], "")
	if err != nil || revision <= s.served {
		return errors.Join(err, fmt.Errorf("the revision is %d, and %d was served before", revision, s.served))
	}
	// A watch that is not refused never ends by itself.
	said, _ := s.etcdctl(s.Members[0], fmt.Sprintf("watch / --prefix --rev %d 2>&1 & sleep 3; kill $!", s.served))
	if !strings.Contains(said, "compacted") {
		return fmt.Errorf("a watch from revision %d is told %q", s.served, said)
	}
	return nil
}

func (s *site) verifyAlike() error {
	hashes := map[string]bool{}
	for _, m := range s.Members {
		got, revision, err := s.contents(m, "--consistency=s")
		if err != nil || got != s.want {
			return cmp.Or(err, fmt.Errorf("%s holds\n%s\nand not\n%s", m.Name, got, s.want))
		}
		if m == s.learner {
			continue
		}
		hash, err := s.etcdctl(m, "endpoint hashkv")
		if err != nil {
			return err
		}
		hashes[fmt.Sprint(revision, strings.TrimPrefix(hash, m.ClientURL))] = true
	}
	if len(hashes) != 1 {
		return fmt.Errorf("the revisions and hashes are %v", hashes)
	}
	return nil
}
