package render

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/backup"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

// metrics is a file for node_exporter's textfile collector. Every label comes from a fixed list, so the evidence
// can neither add series nor need escaping. No sample depends on the time of the run.
type metrics struct {
	text    strings.Builder
	command string
}

// gauge writes a metric. label is the name of what tells its samples apart, or "" if there is one.
func (m *metrics) gauge(name, help, label string, samples map[string]int64) {
	name = "etcd_forensics_" + name
	if len(samples) > 0 {
		fmt.Fprintf(&m.text, "# HELP %s %s\n# TYPE %[1]s gauge\n", name, help)
	}
	for _, value := range slices.Sorted(maps.Keys(samples)) {
		labels := fmt.Sprintf("command=%q", m.command)
		if label != "" {
			labels += fmt.Sprintf(",%s=%q", label, value)
		}
		fmt.Fprintf(&m.text, "%s{%s} %d\n", name, labels, samples[value])
	}
}

func (m *metrics) single(name, help string, value int64) {
	m.gauge(name, help, "", map[string]int64{"": value})
}

func (m *metrics) verdict(verdict diagnose.Verdict) {
	samples := map[string]int64{}
	for _, other := range diagnose.Verdicts() {
		samples[string(other)] = 0
	}
	samples[string(verdict)] = 1
	m.gauge("verdict", "1 for the verdict of the run, and 0 for the others.", "verdict", samples)
}

// Prometheus prints the metrics of compare or verify. first is nil if no revision differs.
func Prometheus(out io.Writer, command string, v *report.Verification, first *report.Divergence) error {
	m := &metrics{command: command}
	m.verdict(v.Verdict)
	bySeverity := map[string]int64{string(diagnose.Error): 0, string(diagnose.Warning): 0, string(diagnose.Info): 0}
	byCode := map[string]int64{}
	for _, finding := range v.Findings {
		bySeverity[string(finding.Severity)]++
		byCode[string(finding.Code)]++
	}
	var applied, checked int64
	for _, member := range v.Members {
		applied, checked = applied+int64(member.WALCheck.AppliedEntries), checked+int64(member.WALCheck.CheckedEntries())
	}
	m.gauge("findings", "Findings by severity.", "severity", bySeverity)
	m.gauge("finding_codes", "Findings by code, for the codes that occur.", "code", byCode)
	m.single("members", "Members that were examined.", int64(len(v.Members)))
	m.single("suspects", "Members that are proved wrong or damaged.", int64(len(v.Suspects)))
	m.single("applied_entries", "Entries in the members' logs that their dbs have applied.", applied)
	m.single("checked_entries", "Those of the applied entries that a db was checked against.", checked)
	if first != nil {
		m.single("first_divergence_revision", "The first divergent revision, or the bound on it.", first.Revision)
	}
	_, err := io.WriteString(out, m.text.String())
	return err
}

// PrometheusOfBackups prints the metrics of backups.
func PrometheusOfBackups(out io.Writer, doc *report.Backups) error {
	m := &metrics{command: "backups"}
	m.verdict(doc.Verdict)
	byStatus := map[string]int64{string(backup.Good): 0, string(backup.Bad): 0, string(backup.Unknown): 0}
	byGround := map[backup.Ground]int64{}
	var good, sound map[string]int64
	for _, b := range doc.Backups {
		byStatus[string(b.Status)]++
		byGround[b.Ground]++
		if b.Status == backup.Good {
			good = timestampOf(b)
		}
		if b.Status != backup.Bad && b.Revision != nil {
			sound = timestampOf(b)
		}
	}
	m.gauge("backups", "Backups by status.", "status", byStatus)
	m.single("disagreeing_backups", "Backups that disagree with a member or a backup, where no log shows which is wrong.", byGround[backup.Disagrees])
	m.single("unread_backups", "Files that could not be read, and so were not judged.", byGround[backup.Unread])
	m.single("witnesses", "Members whose logs judged the backups.", int64(len(doc.Witnesses)))
	m.gauge("newest_good_backup_timestamp_seconds", "When the newest good backup was taken.", "source", good)
	m.gauge("newest_sound_backup_timestamp_seconds", "When the newest backup that was read and is not bad was taken.", "source", sound)
	_, err := io.WriteString(out, m.text.String())
	return err
}

// timestampOf prefers the content of a busy cluster, which a new copy of an old backup cannot make look fresh.
// Another cluster may have been idle for long.
func timestampOf(b report.Backup) map[string]int64 {
	times, sources := map[string]*string{"content": b.EstimatedTime, "name": b.NamedTime, "file": b.FileTime}, []string{"name", "file", "content"}
	if b.IsBusy {
		sources = []string{"content", "name", "file"}
	}
	for _, source := range sources {
		if text := times[source]; text != nil {
			at, _ := time.Parse(time.RFC3339, *text)
			return map[string]int64{source: at.Unix()}
		}
	}
	return nil
}
