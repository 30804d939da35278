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
		"evidence on stdin":  `tar -Sczf h.tgz h && cp h.tgz before && ! etcd-forensics compare - --output h.tgz <h.tgz && cmp h.tgz before`,
		"evidence in a pipe": `tar -Scf p.tar h && cp p.tar piped && ! cat p.tar | etcd-forensics compare - --output p.tar && cmp p.tar piped`,
		"hard links":         `cp -al h again && tar -Scf l.tar h/m1 again/m1 && etcd-forensics verify l.tar | grep -q 'again'`,
		"a lost link":        `mkdir some && cp -R h/m1 h/m2 some && ln -s gone some/m3 && { etcd-forensics compare some; test $? = 3; }`,
		"an empty data dir":  `mkdir -p few/c/member/snap && cp -R h/m1 h/m2 few && { etcd-forensics compare few; test $? = 3; }`,
		"a dash":             `etcd-forensics compare h --output - | grep -q CONSISTENT && test ! -e ./-`,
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
