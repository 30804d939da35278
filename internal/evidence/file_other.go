//go:build !linux

package evidence

import (
	"context"
	"os"
)

func openReadOnly(path string) (*os.File, error) { return os.Open(path) }

// ReadAhead does nothing on this system. On Linux it loads the file into the page cache.
func (*Files) ReadAhead(context.Context, *File) (stop func()) { return func() {} }
