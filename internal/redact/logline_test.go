package redact

import "testing"

func TestLogLinesKeepOnlyPlainWords(t *testing.T) {
	for _, text := range []string{
		"failed to recover v3 backend from snapshot: failed to find database snapshot file (snap: snapshot file doesn't exist)",
		"panic: tocommit(212) is out of range [lastIndex(3)]. Was the raft log corrupted, truncated, or lost?",
		"member 2e1259d415f2a040 has already been bootstrapped", "failed to unmarshal mvccpb.KeyValue: proto: KeyValue: illegal tag 0",
	} {
		if got := new(Policy).LogLine(text); got != text {
			t.Errorf("got %q", got)
		}
	}
	for text, want := range map[string]string{
		`cannot apply put:<key:"a" value:"plain words">`:   "cannot apply put:...",
		"discovery failed: https://root:letmein@host/path": "discovery failed: ...",
		"bad flag password=letmein here":                   "bad flag password=... here",
		"panic: CANARY-59ad c2VjcmV0 \x1b[2J":              "panic: ... ... ...",
	} {
		if got := new(Policy).LogLine(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
