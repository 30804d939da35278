//go:build unix

package main

import (
	"context"
	"os/exec"
	"testing"
	"time"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
)

func TestOutputsAsTheyAreAskedFor(t *testing.T) {
	folder := t.TempDir()
	check(t, fixtures.UnpackTo(folder+"/h", "healthy-3.6"))
	check(t, fixtures.UnpackTo(folder+"/k", "kubernetes-healthy"))
	for name, script := range map[string]string{
		"evidence on stdin": `tar -Sczf h.tgz h && cp h.tgz before && ! etcd-forensics compare - --output h.tgz <h.tgz && cmp h.tgz before`,
		"a dash":            `etcd-forensics compare h --output - | grep -q CONSISTENT && test ! -e ./-`,
		"an open file": `echo earlier >said && etcd-forensics compare h --output /dev/stdout >>said &&
			etcd-forensics verify h --output /dev/stderr 2>>said && test $(grep -c -e earlier -e CONSISTENT said) = 3`,
		"a digest in a pipe": `key="--key-file ` + keyFile(t) + `"; etcd-forensics digest h/m1 $key --output - | etcd-forensics compare - h/m2 $key`,
		"no snapshot there":  `etcd-forensics recover h --output - 2>&1 | grep -q 'needs a file' && test ! -e ./-`,
		"YAML documents": `objects=$(etcd-forensics get k/m1 /registry/deployments/ --prefix --count-only) && test $objects -gt 1 &&
			test $(etcd-forensics get k/m1 /registry/deployments/ --prefix --print-value-only | grep -c '^---$') = $((objects - 1))`,
		"a huge file that is no evidence": `cp -R h/m1 v && truncate -s 1200G v/lastlog && tar -Scf v.tar v && etcd-forensics verify v.tar`,
		// The logs are a pipe that nobody writes to, so the run waits with its output begun.
		"a hangup": `mkdir out && mkfifo logs && { etcd-forensics compare h --logs logs --output out/report & } &&
			until test -n "$(ls -A out)"; do sleep 0.1; done; kill -HUP $! && ! wait $! && test -z "$(ls -A out)"`,
	} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		command := exec.CommandContext(ctx, "sh", "-c", script)
		command.Dir, command.WaitDelay = folder, time.Second
		if output, err := command.CombinedOutput(); err != nil {
			t.Errorf("%s: %v: %s", name, err, output)
		}
		cancel()
	}
}
