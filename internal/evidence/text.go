package evidence

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text is a file that is not one of etcd's own, such as a log.
type Text struct {
	// Reader gives UTF-8 without a byte-order mark.
	io.Reader
	Path     string
	Modified time.Time
}

// EachText passes to visit every such file at a path: a file, a folder or an archive. Nothing is unpacked to
// disk but a zip within another archive. An error of visit counts as the file's. The problems are not the
// Set's, since they decide no verdict.
func (s *Set) EachText(ctx context.Context, path string, visit func(Text) error) ([]Problem, error) {
	if _, err := os.Stat(path); err != nil && path != stdinPath {
		return nil, fmt.Errorf("cannot read %s: %s", path, Cause(err))
	}
	ofMembers := s.Problems
	defer func() { s.Problems = ofMembers }()
	s.Problems = nil
	err := (&searcher{set: s, ctx: ctx, onText: visit}).search(path)
	return s.Problems, err
}

func (w *searcher) readText(source io.Reader, from origin) {
	err := w.onText(Text{Reader: asUTF8(source), Path: from.path, Modified: from.modified})
	if err != nil && w.ctx.Err() == nil {
		w.set.Problems = append(w.set.Problems, Problem{Path: from.path, Cause: Cause(err)})
	}
}

func asUTF8(source io.Reader) io.Reader {
	return transform.NewReader(source, unicode.BOMOverride(transform.Nop))
}

// ReadSmallText returns the text of a file such as a configuration.
func ReadSmallText(path string) ([]byte, error) {
	const largest = 4 << 20
	file, err := openReadOnly(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %s", path, Cause(err))
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(asUTF8(file), largest+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read %s: %s", path, Cause(err))
	case len(text) > largest:
		return nil, fmt.Errorf("cannot use %s: it is larger than 4 MiB", path)
	}
	return text, nil
}
