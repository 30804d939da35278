//go:build !linux

package evidence

import "os"

func openReadOnly(path string) (*os.File, error) { return os.Open(path) }
