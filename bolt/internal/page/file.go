package page

import (
	"encoding/binary"
	"hash/fnv"
	"io"

	"github.com/etcd-forensics/etcd-forensics/internal/base/readahead"
)

// Every page opens with a header. Pages 0 and 1 hold a meta after it:
//
//	header  | id u64 | flags u16 | count u16 | overflow u32 |
//	meta    | magic u32 | version u32 | page size u32 | flags u32 | root u64 | sequence u64 |
//	        | freelist u64 | high water u64 | txid u64 | FNV-1a of all that u64 |
const (
	headerSize = 16
	metaSize   = 64
	magic      = 0xED0CDAED

	branchFlag   = 0x01
	leafFlag     = 0x02
	freelistFlag = 0x10

	smallestPage = 512
	largestPage  = 16 << 20
	noFreelist   = ^uint64(0)
)

var byteOrders = []binary.ByteOrder{binary.LittleEndian, binary.BigEndian}

// Meta is one decoded meta page.
type Meta struct {
	Valid                           bool
	Root, Freelist, HighWater, TxID uint64
}

// File is a bbolt file of known geometry.
type File struct {
	Source   io.ReaderAt
	Size     int64
	PageSize int64 // 0 if no page can be recognised
	Metas    [2]Meta
	order    binary.ByteOrder
}

// Open finds the page size and byte order: from a meta page, or else from page headers.
func Open(source io.ReaderAt, size int64) *File {
	f := &File{Source: source, Size: size, order: binary.LittleEndian}
	if !f.findMetas() {
		f.guessGeometry()
	}
	return f
}

// Current returns the meta that bbolt would use.
func (f *File) Current() Meta {
	first, second := f.Metas[0], f.Metas[1]
	if !first.Valid || second.Valid && second.TxID > first.TxID {
		return second
	}
	return first
}

// WithRoot returns the file as if a meta page named another root.
func (f *File) WithRoot(root uint64) *File {
	other := *f
	other.Metas = [2]Meta{{Valid: true, Root: root, Freelist: noFreelist, HighWater: f.Pages()}}
	return &other
}

// Pages is the number of whole pages in the file.
func (f *File) Pages() uint64 {
	if f.PageSize == 0 {
		return 0
	}
	return uint64(f.Size / f.PageSize)
}

func (f *File) findMetas() bool {
	for _, order := range byteOrders {
		first, pageSize := f.readMeta(0, order)
		for guess := int64(smallestPage); pageSize == 0 && guess <= largestPage; guess *= 2 {
			if _, stated := f.readMeta(guess, order); stated == guess {
				pageSize = guess
			}
		}
		if pageSize != 0 {
			second, _ := f.readMeta(pageSize, order)
			f.Metas, f.PageSize, f.order = [2]Meta{first, second}, pageSize, order
			return true
		}
	}
	return false
}

func (f *File) readMeta(offset int64, order binary.ByteOrder) (Meta, int64) {
	var raw [metaSize]byte
	if n, _ := f.Source.ReadAt(raw[:], offset+headerSize); n < len(raw) {
		return Meta{}, 0
	}
	sum := fnv.New64a()
	sum.Write(raw[:56])
	pageSize := int64(order.Uint32(raw[8:]))
	isMeta := order.Uint32(raw[:]) == magic && order.Uint32(raw[4:]) == 2 && order.Uint64(raw[56:]) == sum.Sum64()
	if !isMeta || pageSize < smallestPage || pageSize > largestPage {
		return Meta{}, 0
	}
	return Meta{
		Valid: true, Root: order.Uint64(raw[16:]), Freelist: order.Uint64(raw[32:]),
		HighWater: order.Uint64(raw[40:]), TxID: order.Uint64(raw[48:]),
	}, pageSize
}

// guessGeometry picks the page size under which most early pages state their own position.
func (f *File) guessGeometry() {
	const probes, enough = 32, 2
	best := enough - 1
	var header [headerSize]byte
	for pageSize := int64(1024); pageSize <= 64<<10; pageSize *= 2 {
		for _, order := range byteOrders {
			hits := 0
			for id := int64(2); id < probes; id++ {
				if n, _ := f.Source.ReadAt(header[:], id*pageSize); n < len(header) {
					break
				}
				flags := order.Uint16(header[8:])
				knownType := flags == leafFlag || flags == branchFlag || flags == freelistFlag
				if knownType && order.Uint64(header[:]) == uint64(id) {
					hits++
				}
			}
			if hits > best {
				best, f.PageSize, f.order = hits, pageSize, order
			}
		}
	}
}

// FreelistFault describes a stored freelist page that is not one. etcd 3.3 and later store none
// on Linux.
func (f *File) FreelistFault() (Fault, bool) {
	id := f.Current().Freelist
	if id == noFreelist || id >= f.Pages() {
		return Fault{}, false
	}
	header, err := readahead.New(f.Source, f.Size).Slice(int64(id)*f.PageSize, headerSize)
	if err == nil && f.order.Uint64(header) == id && f.order.Uint16(header[8:]) == freelistFlag {
		return Fault{}, false
	}
	return Fault{Page: id, Reason: "should be the freelist and is not"}, true
}
