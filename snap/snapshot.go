package snap

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
)

// A .snap file is two nested protobuf messages:
//
//	file  {1 CRC-32C of data, 2 data}
//	data  {1 the v2 store as JSON, 2 {1 {1 voters, 2 learners}, 2 index, 3 term}}
//
// The v2 store keeps members under /0/members/ID and user keys under /1.
const largestFile = 1 << 30

// ErrCorrupt is wrapped by every error that the file's content causes.
var ErrCorrupt = errors.New("corrupt snap file")

var errUndecodable = fmt.Errorf("%w: it cannot be decoded", ErrCorrupt)

// Snapshot is the content of a .snap file.
type Snapshot struct {
	Index, Term      uint64
	Voters, Learners []uint64 // raft's view
	Members          []Member // the v2 store's view, by ID
	ClusterVersion   string
	V2Keys           int // user keys of the v2 API
	// HasV2Content is set if the v2 store holds what etcd 3.6 refuses: a key or directory that is not
	// hidden, a user or a role. HasV2Auth is set if v2 auth was ever set up.
	HasV2Content, HasV2Auth bool
}

// Member is a member as the v2 store records it.
type Member struct {
	ID         uint64   `json:"id"`
	Name       string   `json:"name"`
	PeerURLs   []string `json:"peerURLs"`
	ClientURLs []string `json:"clientURLs"`
	IsLearner  bool     `json:"isLearner"`
}

// Read decodes a .snap file and verifies its checksum. A file whose framing does not fit its size is not read
// any further.
func Read(file io.ReaderAt, size int64) (*Snapshot, error) {
	if size <= 0 || size > largestFile {
		return nil, fmt.Errorf("%w: it is %d bytes long", ErrCorrupt, size)
	}
	if isFramed, err := wire.FillsFile(file, size); err != nil {
		return nil, err
	} else if !isFramed {
		return nil, errUndecodable
	}
	content := make([]byte, size)
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, size), content); err != nil {
		return nil, err
	}
	data := wire.Find(content, 2)
	if len(data) == 0 {
		return nil, errUndecodable
	}
	if uint64(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))) != wire.FindInt(content, 1) {
		return nil, fmt.Errorf("%w: it fails its checksum", ErrCorrupt)
	}
	var stored raftpb.Snapshot
	if proto.Unmarshal(data, &stored) != nil {
		return nil, fmt.Errorf("%w: it holds no raft snapshot", ErrCorrupt)
	}
	meta := stored.GetMetadata()
	snapshot := &Snapshot{
		Index: meta.GetIndex(), Term: meta.GetTerm(),
		Voters: meta.GetConfState().GetVoters(), Learners: meta.GetConfState().GetLearners(),
	}
	if len(stored.GetData()) > 0 && !snapshot.readV2Store(stored.GetData()) {
		return nil, fmt.Errorf("%w: its v2 store cannot be decoded", ErrCorrupt)
	}
	return snapshot, nil
}

type v2Node struct {
	Value    string
	Children map[string]v2Node // nil for a key
}

func (s *Snapshot) readV2Store(data []byte) bool {
	var store struct{ Root v2Node }
	if json.Unmarshal(data, &store) != nil {
		return false
	}
	cluster := store.Root.Children["0"].Children
	s.ClusterVersion = cluster["version"].Value
	for _, child := range store.Root.Children["1"].Children {
		s.V2Keys += child.countKeys()
	}
	for name := range store.Root.Children["1"].Children {
		s.HasV2Content = s.HasV2Content || !strings.HasPrefix(name, "_")
	}
	for _, child := range store.Root.Children["2"].Children {
		s.HasV2Content, s.HasV2Auth = s.HasV2Content || len(child.Children) > 0, true
	}
	for name, node := range cluster["members"].Children {
		var member Member
		for _, part := range []string{"raftAttributes", "attributes"} {
			if value := node.Children[part].Value; value != "" && json.Unmarshal([]byte(value), &member) != nil {
				return false
			}
		}
		var err error
		if member.ID, err = strconv.ParseUint(path.Base(name), 16, 64); err != nil {
			return false
		}
		s.Members = append(s.Members, member)
	}
	slices.SortFunc(s.Members, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	return true
}

func (n v2Node) countKeys() int {
	if n.Children == nil {
		return 1
	}
	count := 0
	for _, child := range n.Children {
		count += child.countKeys()
	}
	return count
}
