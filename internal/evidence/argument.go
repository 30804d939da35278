package evidence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

const stdinPath = "-"

// argument is [NAME=]PATH[,PATH].
type argument struct {
	name  string
	paths []string
}

// parseArgument lets the file system decide what "=" and "," mean: a path that exists as typed is
// never split.
func parseArgument(text string) (argument, error) {
	if paths := splitPaths(text); paths != nil {
		return argument{paths: paths}, nil
	}
	missing := text
	if name, rest, ok := strings.Cut(text, "="); ok && name != "" && !strings.ContainsAny(name, `/\`) {
		if paths := splitPaths(rest); paths != nil {
			return argument{name: name, paths: paths}, nil
		}
		missing = rest
	}
	if first, second, ok := strings.Cut(missing, ","); ok && exists(first) {
		missing = second
	} else if ok && exists(second) {
		missing = first
	}
	return argument{}, fmt.Errorf("no such file or directory: %q", missing)
}

func splitPaths(text string) []string {
	if exists(text) {
		return []string{text}
	}
	for at, char := range text {
		if char == ',' && exists(text[:at]) && exists(text[at+1:]) {
			return []string{text[:at], text[at+1:]}
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return path == stdinPath || err == nil || errors.Is(err, fs.ErrPermission)
}
