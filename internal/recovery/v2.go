package recovery

import (
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// V2Data is what a member has stored through the v2 API. It lies in .snap files and the log, and no
// snapshot carries it.
type V2Data struct {
	Member *incident.Member
	// Keys are in its newest .snap file, and Writes were committed after that.
	Keys, Writes int
}

// noteV2Data counts v2 data as a shortfall if it may be the larger part, and not just a forgotten key.
func (r *rebuild) noteV2Data() error {
	for _, m := range append([]*incident.Member{r.base}, r.in.Members...) {
		found, err := v2DataOf(m)
		if err != nil {
			return err
		}
		if count := found.Keys + found.Writes; count > 0 {
			if r.state.V2 = found; count >= r.state.Keys.CountLive(r.state.Keys.Head) {
				r.fallShort(Shortfall{Kind: MostlyV2})
			}
			break
		}
	}
	return nil
}

func v2DataOf(m *incident.Member) (*V2Data, error) {
	found, since := &V2Data{Member: m}, uint64(0)
	if newest := m.NewestSnap(); newest != nil {
		found.Keys, since = newest.V2Keys, newest.Index
	}
	if m.V2Writes == 0 || !m.HasPayloads() {
		return found, nil
	}
	var cursor raftlog.Cursor
	for entry := range m.Log.Between(since+1, m.Log.CommittedTo, wal.V2) {
		if strings.HasPrefix(cursor.Step(&entry, m.Log).Detail, "v2 P") {
			found.Writes++
		}
	}
	return found, cursor.Err
}
