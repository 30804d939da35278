package gardener

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"time"
)

// SizeAtCut is the default size at which the sidecar ends a delta before its period is over.
const SizeAtCut = 10 << 20

// Event is one put or deletion.
type Event struct {
	Change struct {
		Type int `json:"type"`
		KV   KV  `json:"kv"`
	} `json:"etcdEvent"`
	// Time is when the sidecar got it, which is late while the watch catches up.
	Time time.Time `json:"time"`
}

// KV is a key as an event leaves it. A deletion has only Key and Revision.
type KV struct {
	Key      []byte `json:"key"`
	Value    []byte `json:"value"`
	Create   int64  `json:"create_revision"`
	Revision int64  `json:"mod_revision"`
	Version  int64  `json:"version"`
	Lease    int64  `json:"lease"`
}

const put, deletion = 0, 1

// IsDeletion reports whether the event deletes its key.
func (e *Event) IsDeletion() bool { return e.Change.Type == deletion }

// Decode takes a delta that has been decompressed. An error is a clause that quotes none of it.
//
//	| JSON array of events | SHA-256 of that, 32 bytes |
func Decode(delta []byte) ([]Event, error) {
	if len(delta) == 0 {
		return nil, errors.New("it is empty")
	}
	end := max(len(delta)-sha256.Size, 0)
	if sum := sha256.Sum256(delta[:end]); !bytes.Equal(sum[:], delta[end:]) {
		return nil, errors.New("it does not end with its SHA-256")
	}
	var events []Event
	if json.Unmarshal(delta[:end], &events) != nil || len(events) == 0 {
		return nil, errors.New("it holds no list of events")
	}
	last := int64(2)
	for _, event := range events {
		kv := event.Change.KV
		isKnownType := event.Change.Type == put || event.IsDeletion()
		if !isKnownType || len(kv.Key) == 0 || kv.Revision < last || kv.Revision > 1<<61 {
			return nil, errors.New("its events are not those of one watch")
		}
		last = kv.Revision
	}
	return events, nil
}
