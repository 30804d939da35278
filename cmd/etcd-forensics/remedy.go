package main

import (
	"errors"

	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
)

// secretsHint follows every mention of a hidden Secret.
const secretsHint = "see --show-secrets"

var limitFlags = map[evidence.LimitKind]string{
	evidence.DBLimit:     "--max-db-size",
	evidence.WALLimit:    "--max-wal-size",
	evidence.EntryLimit:  "--max-entry-size",
	evidence.UnpackLimit: "--max-unpack-size",
}

// withRemedy words an error, and adds the flag that would avoid it if there is one.
func withRemedy(err error) string {
	if limit, ok := errors.AsType[*evidence.LimitError](err); ok {
		return err.Error() + "; raise it with " + limitFlags[limit.Kind]
	}
	if _, ok := errors.AsType[*incident.KeyNeededError](err); ok {
		return err.Error() + " with --key-file"
	}
	if _, ok := errors.AsType[*query.CompactedError](err); ok {
		return err.Error() + "; timeline --key also reads the log"
	}
	scratch, ok := errors.AsType[*evidence.ScratchError](err)
	switch {
	case !ok:
		return err.Error()
	case scratch.Err == nil:
		return err.Error() + "; choose another with --tmp-dir"
	}
	return err.Error() + "; choose another place with --tmp-dir"
}
