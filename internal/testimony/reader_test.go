package testimony

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/kube"
)

func read(texts ...string) *Testimony {
	r := NewReader(time.UTC)
	for i, text := range texts {
		_ = r.Read(fmt.Sprint("logs/", i), time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC), strings.NewReader(text))
	}
	return r.Finish()
}

// story is what a test can tell from a log without its times.
func story(t *Testimony) (text string) {
	for _, run := range t.Runs {
		text += fmt.Sprintf("run %s %s %x at %d\n", run.Name, run.Version, run.MemberID, run.LastIndex)
		if run.Fatal != nil {
			text += run.Fatal.Text + "\n"
		}
	}
	for _, event := range t.Events {
		text += string(event.Kind) + " "
	}
	return text
}

// Real etcd wrote these. It was killed, started and stopped, and then started without its db.
func realLog(t testing.TB, name string) string {
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEveryWrapperGivesTheSameStory(t *testing.T) {
	const events = "start election crash start election stop start fatal "
	for name, want := range map[string]string{
		"3.4.16.log": "run n1 3.4.16 2e1259d415f2a040 at 0\nrun n1 3.4.16 2e1259d415f2a040 at 11\nrun n1 3.4.16 2e1259d415f2a040 at 0\n" +
			"recovering backend from snapshot error: failed to find database snapshot file (snap: snapshot file doesn't exist)\n" + events,
		"3.5.37.log": "run n1 3.5.37 2e1259d415f2a040 at 0\nrun n1 3.5.37 2e1259d415f2a040 at 11\nrun n1 3.5.37 2e1259d415f2a040 at 0\n" +
			"failed to recover v3 backend from snapshot: failed to find database snapshot file (snap: snapshot file doesn't exist)\n" + events,
	} {
		plain := realLog(t, name)
		quote := func(text string) string { quoted, _ := json.Marshal(text); return string(quoted) }
		for wrapper, wrap := range map[string]func(line string, at time.Time) string{
			"none": func(line string, _ time.Time) string { return line },
			"CRLF": func(line string, _ time.Time) string { return line + "\r" },
			"CRI in two parts": func(line string, at time.Time) string {
				return fmt.Sprintf("%[1]s stderr P %s\n%[1]s stderr F %[3]s", at.Format(time.RFC3339Nano), line[:len(line)/2], line[len(line)/2:])
			},
			"Docker": func(line string, at time.Time) string {
				return fmt.Sprintf(`{"log":%s,"stream":"stderr","time":%q}`, quote(line+"\n"), at.Format(time.RFC3339Nano))
			},
			"compose": func(line string, _ time.Time) string { return "etcd-1  | " + line },
			"kubectl": func(line string, at time.Time) string { return at.Format(time.RFC3339Nano) + " " + line },
			"k3s in syslog": func(line string, at time.Time) string {
				return fmt.Sprintf("%[1]s node k3s[7]: %s\n%[1]s node k3s[7]: I1229 04:07:17.1 7 x.go:1] fine\n%[1]s node other[8]: panic: no",
					at.Format(time.Stamp), line)
			},
			"journal": func(line string, at time.Time) string {
				if _, message, isCapnslog := strings.Cut(line, " I | "); isCapnslog {
					_, line, _ = strings.Cut(message, ": ")
				}
				return fmt.Sprintf(`{"__REALTIME_TIMESTAMP":"%d","_COMM":"etcd","MESSAGE":%s}`, at.UnixMicro(), quote(line))
			},
		} {
			var wrapped strings.Builder
			var at time.Time
			for line := range strings.SplitSeq(strings.TrimSpace(plain), "\n") {
				if start := strings.Index(line, "2026-12-29"); start >= 0 {
					at, _ = time.Parse(time.DateTime, strings.Replace(line[start:start+len("2026-12-29 04:07:17.284970")], "T", " ", 1))
				}
				wrapped.WriteString(wrap(line, at) + "\n")
			}
			got := read(wrapped.String())
			if story(got) != want || len(got.Marks) < 5 || got.Marks[0].Time.Format(time.DateOnly) != "2026-12-29" {
				t.Errorf("%s in %s has %d marks, and tells:\n%s", name, wrapper, len(got.Marks), story(got))
			}
		}
	}
}

func TestEntriesThatAStartReplaysAreNotFresh(t *testing.T) {
	var fresh []bool
	for _, mark := range read(realLog(t, "3.5.37.log")).Marks {
		if mark.Place == AtRequest && mark.Number == 11547408390015135493 {
			fresh = append(fresh, mark.IsFresh)
		}
	}
	if fmt.Sprint(fresh) != "[true false]" {
		t.Errorf("the marks of a request that was applied and replayed are %v", fresh)
	}
}

func TestZapTimesAndSlowDisks(t *testing.T) {
	const line = `{"level":"warn","ts":%s,"msg":"slow fdatasync","took":%q}` + "\n"
	got := read(fmt.Sprintf(line, `"2026-03-09T20:00:00.500+0800"`, "1.5s") + fmt.Sprintf(line, "1773057630.5", "4s") +
		fmt.Sprintf(line, `"2026-03-09T13:00:00.000000Z"`, "2s") + "nonsense\n{\n" + strings.Repeat("x", longestLine+1))
	if len(got.Events) != 2 || got.Skipped != 3 || got.Runs[0].HasLocalTimes {
		t.Fatalf("got %+v", got)
	}
	if e := got.Events[0]; e.Count != 2 || e.Longest != 4*time.Second || e.Until.Sub(e.Time) != 30*time.Second {
		t.Errorf("the first is %+v", e)
	}
}

func auditLine(user, verb, uri, objectRef string, code int, at time.Time) string {
	return fmt.Sprintf(`{"auditID":"1","stage":"ResponseComplete","requestURI":%q,"verb":%q,"user":{"username":%q},"objectRef":{%s},`+
		`"responseStatus":{"code":%d},"requestReceivedTimestamp":%[6]q,"stageTimestamp":%[6]q}`+"\n",
		uri, verb, user, objectRef, code, at.Format(time.RFC3339))
}

func TestOnlyAcceptedWritesCount(t *testing.T) {
	const pod = `"resource":"pods","namespace":"shop","name":"web"`
	at := time.Date(2026, 3, 9, 12, 0, 0, 0, time.UTC)
	got := read(auditLine("refused", "delete", "/", pod, 403, at) + auditLine("dry", "delete", "/?dryRun=All", pod, 200, at) +
		auditLine("reader", "get", "/", pod, 200, at) + auditLine("shell", "create", "/", pod+`,"subresource":"exec"`, 201, at) +
		auditLine("drainer", "create", "/", pod+`,"subresource":"eviction"`, 201, at) +
		auditLine("early", "delete", "/", pod, 200, at.Add(-time.Minute)))
	found := got.Audit.During(kube.Ref{Resource: "pods", Namespace: "shop", Name: "web"}, at, at)
	if len(found) != 1 || found[0].User != "drainer" || found[0].Verb != Delete {
		t.Errorf("found %+v", found)
	}
}

func TestAFullListKeepsTheNewest(t *testing.T) {
	list := newest[int]{most: 4, order: func(a, b int) int { return a - b }}
	for _, item := range []int{9, 1, 8, 2, 7, 3, 6} {
		list.add(item)
	}
	if fmt.Sprint(list.sorted(), list.dropped) != "[6 8 9] 4" {
		t.Errorf("kept %v, and dropped %d", list.sorted(), list.dropped)
	}
}

func FuzzLogs(f *testing.F) {
	for _, name := range []string{"3.4.16.log", "3.5.37.log"} {
		for line := range strings.Lines(realLog(f, name)) {
			if strings.Contains(line, "compact") || strings.Contains(line, "snapshot") {
				f.Add("2026-12-29T04:07:17Z stderr F " + line + line)
			}
		}
	}
	f.Add(auditLine("dara", "delete", "/", `"resource":"pods"`, 200, time.Unix(1773057630, 0)))
	f.Fuzz(func(t *testing.T, text string) {
		got := read(text)
		for _, mark := range got.Marks {
			if plausible(mark.Time).IsZero() || mark.Took < 0 {
				t.Errorf("bad mark %+v", mark)
			}
		}
		if got.Skipped > got.Lines {
			t.Errorf("skipped %d of %d lines", got.Skipped, got.Lines)
		}
	})
}
