package member

import "github.com/etcd-forensics/etcd-forensics/internal/kube"

// Managers holds the Kubernetes field managers of a list of records. The zero value is an empty list.
type Managers struct {
	names   []string
	numbers map[string]uint32 // counted from 1
	records []struct{ first, last uint32 }
}

// Add appends those of the next record.
func (m *Managers) Add(value []byte) {
	managers := kube.ManagersOf(value)
	m.records = append(m.records, struct{ first, last uint32 }{m.number(managers.First), m.number(managers.Last)})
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
func (m *Managers) At(position int) (first, last uint32) {
	return m.records[position].first, m.records[position].last
}

// Name returns "" for 0, which stands for none.
func (m *Managers) Name(number uint32) string {
	if number == 0 {
		return ""
	}
	return m.names[number-1]
}
