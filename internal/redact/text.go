package redact

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Printable returns text as it is if that is safe on a terminal and unambiguous, and otherwise in
// double quotes with Go's escapes. Typed undoes it.
func Printable(text string) string {
	printable := utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) })
	ambiguous := text != strings.TrimSpace(text) || strings.HasPrefix(text, `"`)
	if printable && !ambiguous {
		return text
	}
	return strconv.Quote(text)
}

// Typed returns the key that a user means: an argument in double quotes holds escapes.
func Typed(argument string) []byte {
	if key, err := strconv.Unquote(argument); err == nil && argument[0] == '"' {
		return []byte(key)
	}
	return []byte(argument)
}

// Defuse escapes whatever a terminal would act on, except line ends and tabs.
func Defuse(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		isLayout, isBadByte := r == '\n' || r == '\t', r == utf8.RuneError && size == 1
		if isLayout || strconv.IsPrint(r) && !isBadByte {
			out.WriteString(text[:size])
		} else {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}
