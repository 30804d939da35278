package main

import (
	"fmt"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// Work that ends sooner than this shows no progress at all.
const progressDelay = 300 * time.Millisecond

// whileWaiting runs display if the work takes long and someone is watching. The returned
// function tells it that the work is done, and waits for it to clear the screen.
func (s *invocation) whileWaiting(display func(done <-chan struct{})) (stop func()) {
	if !isTerminal(s.err) || s.flags.Bool("quiet") {
		return func() {}
	}
	done, cleared := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(cleared)
		select {
		case <-done:
		case <-time.After(progressDelay):
			display(done)
		}
	}()
	return func() { close(done); <-cleared }
}

func (s *invocation) announce(text string) (stop func()) {
	return s.announceEach(func() string { return text })
}

// announceEach keeps a line up to date.
func (s *invocation) announceEach(text func() string) (stop func()) {
	const erase = "\r\x1b[K"
	return s.whileWaiting(func(done <-chan struct{}) {
		defer func() { _, _ = fmt.Fprint(s.err, erase) }()
		for shown := ""; ; {
			if now := text(); now != shown {
				_, _ = fmt.Fprint(s.err, erase+now)
				shown = now
			}
			select {
			case <-done:
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	})
}

// showProgress draws one bar per member.
func (s *invocation) showProgress() (stop func()) {
	started := time.Now()
	return s.whileWaiting(func(done <-chan struct{}) {
		display := mpb.New(mpb.WithOutput(s.err), mpb.WithWidth(30))
		bars := map[*evidence.Files]*mpb.Bar{}
		for _, m := range s.set.Members {
			_, total := progressOf(m)
			bars[m] = display.AddBar(total+1,
				mpb.PrependDecorators(decor.Name(redact.Printable(m.Name)+" ", decor.WCSyncWidthR)),
				mpb.AppendDecorators(decor.Percentage(decor.WCSyncSpace),
					decor.NewAverageSpeed(decor.SizeB1024(0), "% .0f", started, decor.WCSyncSpace),
					decor.NewAverageETA(decor.ET_STYLE_GO, started, nil, decor.WCSyncSpace), decor.Name(" left")))
		}
		for waiting := true; waiting; {
			for m, bar := range bars {
				read, total := progressOf(m)
				bar.SetCurrent(min(read, total))
			}
			select {
			case <-done:
				waiting = false
			case <-time.After(100 * time.Millisecond):
			}
		}
		for _, bar := range bars {
			bar.Abort(true)
		}
		display.Wait()
	})
}

func progressOf(m *evidence.Files) (read, total int64) {
	for _, file := range m.All() {
		read, total = read+min(file.BytesRead(), file.Size), total+file.Size
	}
	return read, total
}
