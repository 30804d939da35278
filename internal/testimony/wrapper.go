package testimony

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// line is what a program wrote, and what its wrapper adds.
type line struct {
	text []byte
	// stream tells apart the programs that write to one file.
	stream []byte
	// stamp is the wrapper's time, as written.
	stamp []byte
	// isFragment is set if the text goes on in the next line.
	isFragment bool
}

var (
	// "Sep 26 11:01:23 HOST UNIT[PID]: ", also with a translated month, and with the time as in RFC 3339.
	syslogHeader = regexp.MustCompile(`^(\S+ +\d\d? \d\d:\d\d:\d\d\S*|\d{4}-\d\d-\d\dT\S+) (\S+ [^\s:\[]+)(?:\[\d+\])?: `)
	// What `docker compose logs` and `kubectl logs --prefix` put first.
	sourceHeader = regexp.MustCompile(`^(?:([\w.-]+) +\| |\[(pod/\S+)\] )`)
)

// longestHeader bounds what a pattern must look at.
const longestHeader = 200

func unwrap(raw []byte) line {
	if raw[0] == '{' {
		return unwrapJSON(raw)
	}
	l := line{text: raw}
	if parts := sourceHeader.FindSubmatch(l.head()); parts != nil {
		l.stream, l.text = bytes.TrimSpace(parts[0]), l.text[len(parts[0]):]
	}
	stamp, rest, _ := bytes.Cut(l.text, []byte(" "))
	isStamp := len(stamp) >= len("2006-01-02T15:04:05Z") && stamp[4] == '-' && stamp[10] == 'T'
	isCRI := bytes.HasPrefix(rest, []byte("stderr ")) || bytes.HasPrefix(rest, []byte("stdout "))
	if isStamp && isCRI {
		tag, text, _ := bytes.Cut(rest[len("stderr "):], []byte(" "))
		l.stamp, l.text, l.isFragment = stamp, text, bytes.HasPrefix(tag, []byte("P"))
	} else if parts := syslogHeader.FindSubmatch(l.head()); parts != nil {
		l.stamp, l.stream, l.text = parts[1], parts[2], l.text[len(parts[0]):]
	} else if isStamp {
		l.stamp, l.text = stamp, rest // as from `kubectl logs --timestamps`
	}
	return l
}

func (l line) head() []byte { return l.text[:min(len(l.text), longestHeader)] }

func unwrapJSON(raw []byte) line {
	var docker struct{ Log, Time string }
	if bytes.HasPrefix(raw, []byte(`{"log":`)) && json.Unmarshal(raw, &docker) == nil {
		return line{text: []byte(docker.Log), stamp: []byte(docker.Time), isFragment: !strings.HasSuffix(docker.Log, "\n")}
	}
	var journal struct {
		Message    string `json:"MESSAGE"`
		Micros     string `json:"__REALTIME_TIMESTAMP"`
		Host       string `json:"_HOSTNAME"`
		Identifier string `json:"SYSLOG_IDENTIFIER"`
		Command    string `json:"_COMM"`
	}
	if !bytes.Contains(raw, []byte(`"__REALTIME_TIMESTAMP"`)) || json.Unmarshal(raw, &journal) != nil {
		return line{text: raw}
	}
	l := line{text: []byte(journal.Message), stream: []byte(journal.Host + " " + cmp.Or(journal.Identifier, journal.Command))}
	if micros, err := strconv.ParseInt(journal.Micros, 10, 64); err == nil {
		l.stamp = time.UnixMicro(micros).UTC().AppendFormat(nil, time.RFC3339Nano)
	}
	return l
}

// timeOf prefers a time with a zone, and then the program's own to its wrapper's. It is zero if there is none.
func (r *Reader) timeOf(l line, own string) time.Time {
	r.isLocalTime = false
	for _, stamp := range []string{own, string(l.stamp)} {
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
			if at, err := time.Parse(layout, stamp); err == nil {
				return plausible(at)
			}
		}
	}
	if seconds, err := strconv.ParseFloat(own, 64); err == nil && seconds > 0 && seconds < 1e10 {
		return plausible(time.UnixMicro(int64(seconds * 1e6)))
	}
	at, err := time.ParseInLocation(time.DateTime, strings.ReplaceAll(own, "/", "-"), r.zone)
	if err != nil {
		at, err = r.inLatestYear(string(l.stamp))
	}
	r.isLocalTime = err == nil
	return plausible(at)
}

// inLatestYear reads a syslog time as the last such one before the file was changed.
func (r *Reader) inLatestYear(stamp string) (time.Time, error) {
	inYear := func(year int) (time.Time, error) {
		return time.ParseInLocation("2006 "+time.Stamp, strconv.Itoa(year)+" "+stamp, r.zone)
	}
	latest := r.modified.Add(24 * time.Hour) // the zone may be wrong
	if at, err := inYear(latest.Year()); err == nil && at.Before(latest) {
		return at, nil
	}
	return inYear(latest.Year() - 1)
}

// plausible returns zero for a time at which no etcd ran, or that arithmetic could overflow on.
func plausible(at time.Time) time.Time {
	if at.Year() < 2014 || at.Year() > 2200 {
		return time.Time{}
	}
	return at.UTC()
}

// peek returns the first string of a name in JSON, up to any escape. It saves decoding most lines.
func peek(text []byte, quotedName string) []byte {
	_, rest, _ := bytes.Cut(text, []byte(quotedName))
	value, isString := bytes.CutPrefix(bytes.TrimLeft(rest, ": "), []byte(`"`))
	if end := bytes.IndexAny(value, `"\`); isString && end >= 0 {
		return value[:end]
	}
	return nil
}
