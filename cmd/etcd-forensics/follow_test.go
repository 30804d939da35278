package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/etcd-forensics/etcd-forensics/fixtures/lab"
)

// printedStep is a step as a user reads it off the screen.
type printedStep struct {
	text  string
	lines []string // commands, or flags to start etcd with
}

var stepNumber = regexp.MustCompile(`^\d+\. `)

func stepsIn(page string) (steps []printedStep) {
	for line := range strings.Lines(strings.ReplaceAll(page, "\\\n", "\\\r")) {
		line = strings.TrimSuffix(line, "\n")
		switch last := len(steps) - 1; {
		case stepNumber.MatchString(line):
			steps = append(steps, printedStep{text: stepNumber.ReplaceAllString(line, "")})
		case last < 0:
		case line == "":
			return steps
		case strings.HasPrefix(line, "     "):
			steps[last].lines = append(steps[last].lines, strings.ReplaceAll(line[5:], "\r", "\n"))
		default:
			steps[last].text += " " + strings.TrimSpace(line)
		}
	}
	return steps
}

// The instructions that an operator has to carry out without a command. A step that fits none, and has
// no command, fails the test.
var (
	saysRunAgain  = regexp.MustCompile(`run this command again with (--output .*)\.$`)
	saysStop      = regexp.MustCompile(`^Stop (.*?)(, so that|\.)`)
	saysHave      = regexp.MustCompile(`Have (.*?) running`)
	saysMove      = regexp.MustCompile(`Move the data dir (and the WAL dir )?of (\S+) aside`)
	saysJoin      = regexp.MustCompile(`^Start (\S+) with these flags changed`)
	saysStartNew  = regexp.MustCompile(`^Start (.*?), each with --data-dir set to its NAME(\S+?),? and (?:without any --wal-dir|--wal-dir to its NAME(\S+)):`)
	saysNoCommand = regexp.MustCompile(`^Keep these copies|^Restart every client|^Upgrade etcd if`)
)

// plan runs recover on the stopped members, and again as long as it says to.
func (s *site) plan(flags string) string {
	s.t.Helper()
	line := "etcd-forensics recover " + flags
	for _, m := range s.Members {
		line += " " + strings.TrimSuffix(m.Name+"="+m.Dir+","+s.walDirs[m], ",")
	}
	page, err := s.run(line)
	check(s.t, err)
	for _, step := range stepsIn(page) {
		if said := saysRunAgain.FindStringSubmatch(step.text); said != nil {
			return s.plan(flags + " " + said[1])
		}
	}
	return page
}

func (s *site) named(names string) []*lab.Member {
	words := strings.Fields(strings.ReplaceAll(names, ",", ""))
	return slices.DeleteFunc(slices.Clone(s.Members), func(m *lab.Member) bool {
		return names != "all members" && !slices.Contains(words, m.Name)
	})
}

// follow does what a plan says and nothing else, and then verifies the cluster.
func (s *site) follow(page string) error {
	for _, step := range stepsIn(page) {
		if err := s.take(step); err != nil {
			return fmt.Errorf("%s\n%w", step.text, err)
		}
	}
	return s.verify(strings.Contains(page, "snapshot restore"))
}

func (s *site) take(step printedStep) error {
	if said := saysStop.FindStringSubmatch(step.text); said != nil {
		for _, m := range s.named(said[1]) {
			m.Stop()
		}
		if said = saysHave.FindStringSubmatch(step.text); said != nil {
			return s.start(s.named(said[1])...)
		}
		return nil
	}
	if said := saysJoin.FindStringSubmatch(step.text); said != nil {
		m := s.named(said[1])[0]
		s.flags[m] = step.lines
		return s.start(m)
	}
	if said := saysStartNew.FindStringSubmatch(step.text); said != nil {
		for _, m := range s.named(said[1]) {
			m.Dir = filepath.Join(s.folder, m.Name+said[2])
			if s.walDirs[m] = ""; said[3] != "" {
				s.walDirs[m] = filepath.Join(s.folder, m.Name+said[3])
			}
		}
		return s.start(s.named(said[1])...)
	}
	if said := saysMove.FindStringSubmatch(step.text); said != nil {
		m := s.named(said[2])[0]
		check(s.t, os.Rename(m.Dir, m.Dir+".aside"))
		if said[1] != "" {
			check(s.t, os.Rename(s.walDirs[m], s.walDirs[m]+".aside"))
		}
	}
	if len(step.lines) == 0 && !saysNoCommand.MatchString(step.text) {
		return errors.New("the test does not know how to do this")
	}
	for _, command := range step.lines {
		if err := s.paste(command, strings.Contains(step.text, `"unhealthy cluster", wait five seconds`)); err != nil {
			return err
		}
	}
	return nil
}

func (s *site) paste(command string, mayRepeat bool) error {
	_, err := s.run(command)
	for range 3 {
		if mayRepeat && err != nil && strings.Contains(err.Error(), "unhealthy cluster") {
			time.Sleep(5 * time.Second)
			_, err = s.run(command)
		}
	}
	return err
}
