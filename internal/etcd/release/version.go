package release

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

// Oldest and Newest bound the lines whose start this table describes.
const (
	Oldest Line = 1
	Newest Line = 7
)

// AnyPatch stands for every patch release of a line.
const AnyPatch = -1

// Version is one release, or with AnyPatch a whole line.
type Version struct {
	Line  Line
	Patch int
}

var versionPattern = regexp.MustCompile(`^v?3\.(\d)(?:\.(\d{1,3}))?$`)

// ParseVersion reads "3.5" or "3.5.21". It reports false unless the line is from Oldest to Newest.
func ParseVersion(text string) (Version, bool) {
	parts := versionPattern.FindStringSubmatch(text)
	if parts == nil {
		return Version{}, false
	}
	v := Version{Line: Line(parts[1][0] - '0'), Patch: AnyPatch}
	if patch, err := strconv.Atoi(parts[2]); err == nil {
		v.Patch = patch
	}
	return v, v.Line >= Oldest && v.Line <= Newest
}

// String returns "3.5" or "3.5.21".
func (v Version) String() string {
	if v.Patch == AnyPatch {
		return v.Line.String()
	}
	return v.Line.patch(v.Patch)
}

// Has reports whether this one release has the trait.
func (v Version) Has(t Trait) bool {
	dropped := t.droppedPatch(v.Line)
	return v.Line.MayHave(t) && (dropped == 0 || v.Patch < dropped)
}

// Variants returns, oldest first, each release of v that starts otherwise than the one before it.
func (v Version) Variants() []Version {
	if v.Patch != AnyPatch {
		return []Version{v}
	}
	patches := []int{0}
	for _, trait := range startTraits {
		patches = append(patches, trait.droppedPatch(v.Line))
	}
	slices.Sort(patches)
	var variants []Version
	for _, patch := range slices.Compact(patches) {
		variants = append(variants, Version{v.Line, patch})
	}
	return variants
}

// Until words the releases from v up to next, which is not among them: "3.5.5 to 3.5.6". If next is zero,
// they are "3.5.7 and later".
func (v Version) Until(next Version) string {
	switch {
	case next.Line == Unknown:
		return fmt.Sprintf("%s and later", v)
	case next.Patch == 0:
		return fmt.Sprintf("%s to the last %s", v, next.Line-1)
	case next.Line == v.Line && next.Patch == v.Patch+1:
		return v.String()
	}
	return fmt.Sprintf("%s to %s", v, next.Line.patch(next.Patch-1))
}
