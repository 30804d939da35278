package release

import (
	"fmt"
	"strconv"
	"strings"
)

// Line is a minor release of etcd 3: 5 stands for every 3.5.x.
type Line int

// Unknown is the line of a cluster that has recorded no version.
const Unknown Line = 0

// Parse returns the line of a version such as "3.5.0", or Unknown if it is not one of etcd 3.
func Parse(version string) Line {
	rest, ok := strings.CutPrefix(version, "3.")
	digits, _, _ := strings.Cut(rest, ".")
	minor, err := strconv.Atoi(digits)
	if !ok || err != nil || minor < 0 {
		return Unknown
	}
	return Line(minor)
}

// String returns "3.5".
func (l Line) String() string { return fmt.Sprintf("3.%d", int(l)) }

// Next is the line that a member may already run while the cluster version is still l.
func (l Line) Next() Line {
	if l == Unknown {
		return Unknown
	}
	return l + 1
}

// patch returns a full version such as "3.5.3".
func (l Line) patch(number int) string { return fmt.Sprintf("%s.%d", l, number) }
