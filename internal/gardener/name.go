package gardener

import (
	"cmp"
	"regexp"
	"strconv"
	"time"
)

// Name is what a file's name says. A full snapshot can be newer than its Last.
type Name struct {
	IsFull      bool
	First, Last int64
	// Created is when the sidecar had all of the content.
	Created time.Time
	// IsLZW is set for the one compression that has no magic number.
	IsLZW bool
}

var fileName = regexp.MustCompile(`^(Full|Incr)-(\d{8,18})-(\d{8,18})-(\d{1,11})(\.gz|\.zlib|\.Z)?(\.final)?$`)

// ParseName reports false for a name that is not Gardener's.
func ParseName(name string) (Name, bool) {
	parts := fileName.FindStringSubmatch(name)
	if parts == nil {
		return Name{}, false
	}
	number := func(part int) int64 {
		n, _ := strconv.ParseInt(parts[part], 10, 64)
		return n
	}
	return Name{
		IsFull: parts[1] == "Full", First: number(2), Last: number(3),
		Created: time.Unix(number(4), 0).UTC(), IsLZW: parts[5] == ".Z",
	}, number(2) <= number(3)
}

// Compare orders files as Gardener does. A delta belongs to the last full snapshot before it.
func Compare(a, b Name) int {
	// A delta that ends where a full snapshot does adds nothing to it, and so comes first.
	return cmp.Or(cmp.Compare(a.Last, b.Last), cmp.Compare(b.First, a.First), a.Created.Compare(b.Created))
}
