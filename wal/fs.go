package wal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
)

// OpenFS is [Open] for the .wal files at the top of a file system, such as os.DirFS("member/wal").
// They must implement [io.ReaderAt], and stay open until [Log.Close]. If there is none, the error
// wraps [fs.ErrNotExist].
func OpenFS(ctx context.Context, folder fs.FS, options Options) (*Log, error) {
	listing, err := fs.ReadDir(folder, ".")
	if err != nil {
		return nil, err
	}
	opened := &Log{}
	for _, item := range listing {
		if item.IsDir() || !isSegmentName(item.Name()) {
			continue
		}
		if err := opened.addFile(folder, item.Name()); err != nil {
			return nil, errors.Join(err, opened.Close())
		}
	}
	if len(opened.Segments) == 0 {
		return nil, fmt.Errorf("no .wal file in the folder: %w", fs.ErrNotExist)
	}
	log, err := Open(ctx, opened.Segments, options)
	if err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	log.owned = opened.owned
	return log, nil
}

// isSegmentName leaves out hidden files, such as the ._NAME.wal that macOS adds to a copy.
func isSegmentName(name string) bool {
	return strings.HasSuffix(name, ".wal") && !strings.HasPrefix(name, ".")
}

func (l *Log) addFile(folder fs.FS, name string) error {
	file, err := folder.Open(name)
	if err != nil {
		return err
	}
	l.owned = append(l.owned, file)
	info, err := file.Stat()
	if err != nil {
		return err
	}
	content, ok := file.(io.ReaderAt)
	if !ok {
		return fmt.Errorf("%s cannot be read at an offset: %w", name, errors.ErrUnsupported)
	}
	l.Segments = append(l.Segments, Segment{Name: name, File: content, Size: info.Size()})
	return nil
}

// Close closes the files that [OpenFS] opened, after which no payload can be read. It leaves alone
// the files that a caller gave to [Open].
func (l *Log) Close() error {
	var err error
	for _, file := range l.owned {
		err = errors.Join(err, file.Close())
	}
	l.owned = nil
	return err
}
