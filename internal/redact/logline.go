package redact

import (
	"regexp"
	"strings"
)

var (
	quotedText = regexp.MustCompile(`"(?:[^"\\]|\\.)*(?:"|$)|\{.*(?:\}|$)|<.*(?:>|$)`)
	credential = regexp.MustCompile(`(?i)((?:password|passwd|token|secret|\bvalue|\bval)\w*\s*[:= ]\s*)\S+`)
	// A plain word has no digit and no capital after its first letter, unless it is a short acronym or a Go name.
	harmless = regexp.MustCompile(`^(?:[A-Z]?[a-z]{1,16}|[A-Z]{1,5}|v\d|\d{1,12}|[0-9a-f]{15,16}|(?:[a-z]{2,10}|[A-Z][a-z]{2,10})(?:[A-Z][a-z]{2,10}){1,2})$`)
	word     = regexp.MustCompile(`[^\s.,:;?!=()\[\]'/-]+`)
	// URLs can hold passwords, and keys names that no alias would cover.
	address = regexp.MustCompile(`\S*(?:://|@)\S*`)
)

// LogLine returns a line of etcd's log as printable text. Such a line can quote a request or a flag, so unless
// secrets are shown only its plain words and numbers are. No alias can be trusted to cover free text, so with
// aliases it is hidden whole.
func (p *Policy) LogLine(text string) string {
	const gap = "..."
	switch {
	case p.Anonymize:
		return "(hidden, as it may hold names)"
	case p.ShowSecrets:
		return Defuse(text)
	}
	text = address.ReplaceAllString(quotedText.ReplaceAllString(text, gap), gap)
	fields := strings.Fields(credential.ReplaceAllString(text, "${1}"+gap))
	for i, field := range fields {
		isSuspect := false
		for _, part := range word.FindAllString(field, -1) {
			isSuspect = isSuspect || !harmless.MatchString(part)
		}
		if isSuspect {
			fields[i] = gap
		}
	}
	return strings.Join(fields, " ")
}
