package space

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/kube"
)

// Place is where keys lie: a Kubernetes resource, or else a prefix.
type Place struct {
	// Ref has no Name. It is zero for a prefix.
	kube.Ref
	Prefix string
	// IsRest is set if some keys under Prefix are in places of their own.
	IsRest bool
}

// IsKubernetes reports whether it is a resource.
func (p Place) IsKubernetes() bool { return p.Resource != "" }

func (p Place) compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Resource, other.Resource), cmp.Compare(p.Group, other.Group),
		cmp.Compare(p.Namespace, other.Namespace), cmp.Compare(p.Prefix, other.Prefix))
}

// placer finds the places of keys, which are numbered from 0.
type placer struct {
	key func(number int) []byte
	// sizes is what each key takes. One that takes nothing gets no place.
	sizes []int64
	total int64

	places []Place
	// placeOf is each key's position in places.
	placeOf []int32
}

func placesOf(key func(number int) []byte, sizes []int64) (places []Place, placeOf []int32) {
	p := &placer{key: key, sizes: sizes, placeOf: make([]int32, len(sizes))}
	const noResource = -1
	var plain []int32
	// Keys that differ only after their last slash are in one place, so few have to be parsed.
	byFolder, byRef := map[string]int32{}, map[kube.Ref]int32{}
	for number, size := range sizes {
		if size == 0 {
			continue
		}
		text := key(number)
		folder := text[:bytes.LastIndexByte(text, '/')+1]
		place, isKnown := byFolder[string(folder)]
		if !isKnown {
			place = noResource
			if ref, ok := kube.ParseKey(append(slices.Clip(folder), 'x')); ok {
				ref.Name = ""
				if place, isKnown = byRef[ref]; !isKnown {
					place, p.places = int32(len(p.places)), append(p.places, Place{Ref: ref})
				}
				byRef[ref], byFolder[string(folder)] = place, place
			}
		}
		if p.total, p.placeOf[number] = p.total+size, place; place == noResource {
			plain = append(plain, int32(number))
		}
	}
	if len(plain) > 0 {
		p.divide(nil, plain, 0)
	}
	return p.places, p.placeOf
}

// divide makes a place of a prefix. A longer prefix gets its own if it has several keys and stands out, so that
// neither one place holds all, nor does each of a million IDs become one.
func (p *placer) divide(prefix []byte, keys []int32, depth int) {
	const deepest, leastOfAll, leastOfParent = 8, 100, 5
	type branch struct {
		keys []int32
		size int64
	}
	branches, size := map[string]*branch{}, int64(0)
	var rest []int32
	for _, number := range keys {
		size += p.sizes[number]
		longer := nextLevel(p.key(int(number)), len(prefix))
		if longer == nil || depth == deepest {
			rest = append(rest, number)
			continue
		}
		b := branches[string(longer)]
		if b == nil {
			b = &branch{}
			branches[string(longer)] = b
		}
		b.keys, b.size = append(b.keys, number), b.size+p.sizes[number]
	}
	isDivided := len(prefix) == 0 && len(p.places) > 0
	for longer, b := range branches {
		if (len(b.keys) > 1 || depth == 0) && b.size*leastOfAll >= p.total && (depth == 0 || b.size*leastOfParent >= size) {
			p.divide([]byte(longer), b.keys, depth+1)
			isDivided = true
		} else {
			rest = append(rest, b.keys...)
		}
	}
	for _, number := range rest {
		p.placeOf[number] = int32(len(p.places))
	}
	p.places = append(p.places, Place{Prefix: string(prefix), IsRest: isDivided})
}

// nextLevel returns a key up to its first separator after a prefix of some length, or nil.
func nextLevel(key []byte, length int) []byte {
	separators := "/:"
	if !bytes.ContainsAny(key, separators) {
		separators = "-_."
	}
	from := min(max(length, 1), len(key)) // a leading slash ends no level
	if at := bytes.IndexAny(key[from:], separators); at >= 0 {
		return key[:from+at+1]
	}
	// As in job00017.
	if at := bytes.IndexAny(key, "0123456789"); length == 0 && at > 0 && !bytes.ContainsAny(key, "/:") {
		return key[:at]
	}
	return nil
}
