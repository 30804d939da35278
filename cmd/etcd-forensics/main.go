// Command etcd-forensics examines copied etcd volumes offline. See README.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// The exit codes.
const (
	exitOK           = 0
	exitFound        = 1
	exitCannotRun    = 2
	exitInconclusive = 3
	exitInterrupted  = 130
)

// streams are a run's link to the outside.
type streams struct {
	in       io.Reader
	out, err io.Writer
}

func main() {
	// The heap is a few large arrays without pointers, so collecting early costs little.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(30)
	}
	endings := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		endings = append(endings, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), endings...)
	p := &program{streams: streams{os.Stdin, os.Stdout, os.Stderr}}
	code := p.run(ctx, p.parse(ctx, os.Args[1:]))
	stop()
	os.Exit(code)
}

// run is the only place where errors become exit codes.
func (p *program) run(ctx context.Context, work func() error) int {
	done := make(chan error, 1)
	go func() { done <- parallel.Guard(work) }()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		// A read from a pipe or a dead network disk cannot be cancelled.
		select {
		case err = <-done:
		case <-time.After(300 * time.Millisecond):
		}
	}
	p.cleanUp()
	switch {
	case ctx.Err() != nil:
		_, _ = fmt.Fprintln(p.err, "etcd-forensics: interrupted")
		return exitInterrupted
	case errors.Is(err, syscall.EPIPE):
		return p.exitCode
	case err != nil:
		_, _ = fmt.Fprintln(p.err, "etcd-forensics:", redact.Defuse(withRemedy(err)))
		return exitCannotRun
	}
	return p.exitCode
}
