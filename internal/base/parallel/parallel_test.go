package parallel_test

import (
	"context"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
)

func TestAPanicInTheBackgroundBecomesAnErrorAndCancelsTheRest(t *testing.T) {
	err := parallel.Both(t.Context(), func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}, func(context.Context) error {
		var task parallel.Task
		task.Start(func() { panic("out of range") })
		task.Wait()
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "out of range") {
		t.Errorf("got %v", err)
	}
}
