package parallel

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"

	"golang.org/x/sync/errgroup"
)

const few = 8

// Guard runs work and turns a panic into an error, so that it cannot pass for a verdict.
func Guard(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error, please report it: %v\n%s", cause, debug.Stack())
		}
	}()
	return work()
}

// For runs work for 0 to count-1, a few at a time and starting in that order. The first error
// cancels the rest.
func For(ctx context.Context, count int, work func(context.Context, int) error) error {
	return forAtMost(ctx, few, count, work)
}

// OnCores is For with no more at a time than there are cores, for pieces that never wait for each other.
func OnCores(ctx context.Context, count int, work func(context.Context, int) error) error {
	return forAtMost(ctx, min(few, runtime.GOMAXPROCS(0)), count, work)
}

func forAtMost(ctx context.Context, atOnce, count int, work func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := range count {
		group.Go(func() error { return Guard(func() error { return work(ctx, i) }) })
	}
	return group.Wait()
}

// Both runs two pieces of work side by side.
func Both(ctx context.Context, first, second func(context.Context) error) error {
	work := []func(context.Context) error{first, second}
	return For(ctx, len(work), func(ctx context.Context, i int) error { return work[i](ctx) })
}

// Task is background work that cannot fail. The zero value is idle.
type Task struct {
	running sync.WaitGroup
	failure error
}

// Start must not be called again before Wait.
func (t *Task) Start(work func()) {
	t.running.Go(func() { t.failure = Guard(func() error { work(); return nil }) })
}

// Wait panics if the work did.
func (t *Task) Wait() {
	t.running.Wait()
	if t.failure != nil {
		panic(t.failure)
	}
}
