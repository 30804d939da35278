//go:build !linux

package dbfile

import "os"

func startWriteback(*os.File) {}
