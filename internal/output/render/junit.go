package render

import (
	"encoding/xml"
	"io"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/backup"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
}

// junitCase has a failure for what is wrong, and an error for a verdict of "cannot tell".
type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Failure *junitOutcome `xml:"failure"`
	Error   *junitOutcome `xml:"error"`
	Skipped *junitOutcome `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitOutcome struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",chardata"`
}

func verdictCase(verdict diagnose.Verdict, summary string) junitCase {
	c := junitCase{Name: "verdict", Output: summary}
	if outcome := (&junitOutcome{Message: summary, Type: string(verdict)}); verdict == diagnose.Inconclusive {
		c.Error = outcome
	} else if verdict != diagnose.Consistent {
		c.Failure = outcome
	}
	return c
}

// JUnit prints a test case for the verdict, and one for each member. fails tells the findings that count.
func JUnit(out io.Writer, command string, v *report.Verification, fails func(diagnose.Finding) bool) error {
	cases := []junitCase{verdictCase(v.Verdict, prose.Sentences(v.Summary, v.ReachIfUnfaulted()))}
	for _, m := range v.Members {
		c := junitCase{Name: m.Name, Output: "db matches its log: " + walCheckText(m)}
		for _, f := range v.Findings {
			if slices.Contains(f.Members, m.Name) && fails(f) {
				c.fail(f)
			}
		}
		cases = append(cases, c)
	}
	others := junitCase{Name: "other evidence"}
	for _, f := range v.Findings {
		if len(f.Members) == 0 && fails(f) {
			others.fail(f)
		}
	}
	if others.Failure != nil {
		cases = append(cases, others)
	}
	return writeJUnit(out, command, cases)
}

func (c *junitCase) fail(f diagnose.Finding) {
	if c.Failure == nil {
		c.Failure = &junitOutcome{Message: f.Message, Type: string(f.Code)}
	}
	lines := []string{"[" + string(f.Code) + "] " + f.Message}
	for _, row := range findingRows(f) {
		lines = append(lines, row[0]+": "+row[1])
	}
	c.Failure.Text += strings.Join(lines, "\n") + "\n"
}

// JUnitOfBackups prints a test case for the verdict, and one for each backup. One that is unknown is skipped.
func JUnitOfBackups(out io.Writer, doc *report.Backups) error {
	cases := []junitCase{verdictCase(doc.Verdict, doc.Summary)}
	for _, b := range doc.Backups {
		c := junitCase{Name: b.Name, Output: b.Reason}
		switch b.Status {
		case backup.Bad:
			c.Failure = &junitOutcome{Message: b.Reason, Type: string(b.Ground)}
		case backup.Unknown:
			c.Skipped = &junitOutcome{Message: b.Reason}
		}
		cases = append(cases, c)
	}
	return writeJUnit(out, "backups", cases)
}

func writeJUnit(out io.Writer, command string, cases []junitCase) error {
	suite := junitSuite{Name: "etcd-forensics " + command, Tests: len(cases), Cases: cases}
	for i, c := range cases {
		switch cases[i].Class = "etcd-forensics." + command; {
		case c.Failure != nil:
			suite.Failures++
		case c.Error != nil:
			suite.Errors++
		case c.Skipped != nil:
			suite.Skipped++
		}
	}
	encoded, err := xml.MarshalIndent(struct {
		XMLName xml.Name   `xml:"testsuites"`
		Suite   junitSuite `xml:"testsuite"`
	}{Suite: suite}, "", "  ")
	if err == nil {
		_, err = io.WriteString(out, xml.Header+string(encoded)+"\n")
	}
	return err
}
