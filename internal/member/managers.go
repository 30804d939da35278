package member

import (
	"bytes"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/kube"
)

// ManagerSeparator lies between the owners of an object that has several. No manager has it in its name.
const ManagerSeparator = "\x00"

// Managers holds the Kubernetes field managers of a list of records. The zero value is an empty list.
type Managers struct {
	names   []string
	numbers map[string]uint32 // counted from 1
	records []struct{ owners, last uint32 }
	read    kube.Managers
}

// Add appends those of the next record.
func (m *Managers) Add(value []byte) {
	m.read.Read(value)
	var owners []byte
	if all := m.read.Owners; len(all) == 1 {
		owners = all[0]
	} else {
		slices.SortFunc(all, bytes.Compare)
		owners = bytes.Join(slices.CompactFunc(all, bytes.Equal), []byte(ManagerSeparator))
	}
	m.records = append(m.records, struct{ owners, last uint32 }{m.number(owners), m.number(m.read.Last)})
}

func (m *Managers) number(name []byte) uint32 {
	number, isKnown := m.numbers[string(name)]
	if len(name) == 0 || isKnown {
		return number
	}
	if m.numbers == nil {
		m.numbers = map[string]uint32{}
	}
	m.names = append(m.names, string(name))
	m.numbers[string(name)] = uint32(len(m.names))
	return uint32(len(m.names))
}

// Len is the number of records.
func (m *Managers) Len() int { return len(m.records) }

// At returns the numbers of a record's managers. See kube.Managers.
func (m *Managers) At(position int) (owners, last uint32) {
	return m.records[position].owners, m.records[position].last
}

// Name returns "" for 0, which stands for none.
func (m *Managers) Name(number uint32) string {
	if number == 0 {
		return ""
	}
	return m.names[number-1]
}
