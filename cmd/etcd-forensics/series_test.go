package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
)

func TestManyBackupsCompareBriefly(t *testing.T) {
	incident, folder := fixtures.Unpack(t, "kubernetes-aged"), t.TempDir()
	for number := 1; number <= 8; number++ {
		for copies := range 6 {
			check(t, os.Link(fmt.Sprintf("%s/backups/snap-%d.db", incident, number), fmt.Sprintf("%s/%d-%d.db", folder, number, copies)))
		}
	}
	// Backups 6 and 8 are of the wrong member.
	alone := comparison(t, folder)
	good := slices.IndexFunc(alone.Groups, func(names []string) bool { return slices.Contains(names, "7-0.db") })
	if len(alone.Groups) != 2 || !slices.Contains(alone.Groups[good], "7-5.db") || len(alone.Suspects) > 0 ||
		slices.ContainsFunc(alone.Groups[good], func(name string) bool { return name[0] == '6' || name[0] == '8' }) {
		t.Errorf("the groups are %v, and the suspects %v", alone.Groups, alone.Suspects)
	}
	if between := comparison(t, folder, incident+"/m1").BetweenBackups; !slices.Equal(between, []string{"5-5.db", "6-0.db"}) {
		t.Errorf("the fault lies between %v", between)
	}
	for _, arguments := range [][]string{{"compare", folder}, {"compare", folder, incident + "/m1"}, {"verify", folder}} {
		if page := invoke(t, arguments...).out; strings.Count(page, "\n") > 80 {
			t.Errorf("%v is too long:\n%s", arguments, page)
		}
	}
}
