package recovery

import (
	"context"
	"encoding/binary"
	"path/filepath"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery/dbfile"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery/distribution"
)

// Action is what has to be done to the cluster.
type Action string

// The actions, from the least to the most destructive.
const (
	Choose  Action = "choose" // nothing, until the user names a side
	Leave   Action = "none"
	Mend    Action = "mend" // get a member with sound data to start
	Disarm  Action = "disarm"
	Replace Action = "replace"
	Restore Action = "restore"
)

// Request is what the user asks of a plan.
type Request struct {
	// Snapshot is set if one is to be written, which calls for a restore even where none is needed.
	Snapshot bool
	Target   Target
	// Bump asks for the revision bump inside the snapshot.
	Bump         bool
	Distribution distribution.Found
}

// Course is a plan in the terms of the cluster: who stays, who goes, and what else must be seen to.
type Course struct {
	*Plan
	Request
	Action Action
	// Stay are the peers that run on, or that found the restored cluster. Join are added to them, empty.
	Stay, Join []Peer
	Release    release.Line
	HasAuth    bool
	// HasSeparateWAL is set if some member's WAL was found outside its data dir.
	HasSeparateWAL bool
	// IsCorrupt and IsFull are the alarms that stand, or that will stand after the restore.
	IsCorrupt, IsFull bool
	// CompactTo is the revision up to which history can be given up to make room, or 0 if there is none.
	CompactTo int64
	// Served is the highest revision that a member can have shown to a client, and BumpTo lies far above it.
	Served, BumpTo int64
	// IsServedUnknown is set if Served leaves out the revision at which a restored cluster began.
	IsServedUnknown bool

	// State is what a restore brings back. If it is nil there, Refusal says why.
	State   *State
	Refusal error
}

// NewCourse works out the action, and for a restore the state.
func NewCourse(ctx context.Context, in *incident.Incident, plan *Plan, request Request) (*Course, error) {
	c := &Course{Plan: plan, Request: request, Action: Choose}
	if plan.Base == nil {
		return c, nil
	}
	c.Release, c.HasSeparateWAL = plan.newest.Release(), slices.ContainsFunc(in.Members, hasSeparateWAL)
	c.IsServedUnknown = hidesItsRevision(in)
	c.noteServed(highestServed(in))
	c.noteRunningState()
	c.Action = c.action()
	c.Stay, c.Join = c.peers(in)
	if c.Action != Restore {
		return c, nil
	}
	findBest := bestState
	if slices.ContainsFunc(in.Members, (*incident.Member).HasDeltas) {
		findBest = bestWithChains
	}
	state, plan, err := findBest(ctx, in, plan, request.Target)
	switch {
	case err == nil:
		// The log may have given keys that no db shows.
		c.Plan, c.Distribution = plan, c.Distribution.Again(in, state.Keys)
		c.Plan = c.keeping(in, state.Source)
		c.noteRestoredState(state)
		state.Order = byteOrder(in)
	case request.Snapshot || ctx.Err() != nil:
		return nil, err
	default:
		c.Refusal = err
	}
	return c, nil
}

func (c *Course) action() Action {
	quorum := c.Quorum()
	isUnharmed := len(c.Bad) == 0 && len(c.Good) > 0
	switch {
	case c.Snapshot:
		return Restore
	case isUnharmed && (c.IsCorrupt || c.IsFull):
		return Disarm
	case isUnharmed && len(c.Stuck) > 0:
		return Mend
	case isUnharmed:
		return Leave
	case quorum != nil && quorum.Holds:
		return Replace
	}
	return Restore
}

// MayBeNeedless reports whether the plan restores only for want of members that were not examined.
func (c *Course) MayBeNeedless() bool {
	quorum := c.Quorum()
	return c.Action == Restore && !c.Snapshot && (quorum == nil || quorum.MayHold)
}

// HasOnlyBadBackups reports whether no member was given, and no backup that can be restored as it is.
func (c *Course) HasOnlyBadBackups() bool {
	return len(c.Good)+len(c.Bad) == 0 && c.State != nil && len(c.State.Shortfalls) > 0 && c.Base.Log == nil
}

// RestoresRemains reports whether the state is made of a bad member's files, whichever backup agrees with them.
func (c *Course) RestoresRemains() bool {
	return c.State != nil && (c.State.Source.Kind == Rescued || c.State.Source.Kind == Remains && slices.Contains(c.Bad, c.State.Source.Member))
}

// GoesBack reports whether the restore is to an earlier point that the user chose.
func (c *Course) GoesBack() bool { return c.Target != Target{} }

// noteRunningState takes auth and alarms from the db, and from the entries that it has yet to apply.
func (c *Course) noteRunningState() {
	m := c.newest
	var alarms []bolt.Alarm
	if m.HasKeys() {
		alarms, c.HasAuth = slices.Clone(m.DB.State.Alarms), m.DB.State.Auth.Enabled
		if keys := m.DB.History; keys.Compacted < keys.Head {
			c.CompactTo = keys.Head
		}
	}
	for _, event := range m.Events {
		switch alarm := (bolt.Alarm{Member: event.Member.ID, Type: event.Alarm}); {
		case event.Index <= m.Applied():
		case event.Kind == member.AlarmRaised:
			alarms = append(alarms, alarm)
		case event.Kind == member.AlarmCleared:
			alarms = slices.DeleteFunc(alarms, func(raised bolt.Alarm) bool { return raised == alarm })
		}
	}
	c.noteAlarms(alarms)
}

func (c *Course) noteRestoredState(state *State) {
	c.State, c.HasAuth, c.CompactTo = state, state.Auth.Enabled, 0
	if c.noteServed(state.Keys.Head); c.Bump {
		state.Bump = c.BumpTo
	}
	if c.Distribution.Name.RestoresByItself() {
		// Such a restore has to write before it leaves the user a chance to disarm anything.
		state.Alarms = nil
	}
	c.noteAlarms(state.Alarms)
}

func (c *Course) noteAlarms(alarms []bolt.Alarm) {
	has := func(name string) bool {
		return slices.ContainsFunc(alarms, func(alarm bolt.Alarm) bool { return member.AlarmName(alarm.Type) == name })
	}
	c.IsCorrupt, c.IsFull = has("CORRUPT"), has("NOSPACE")
}

// byteOrder is that of the first db that shows one, or nil.
func byteOrder(in *incident.Incident) (order binary.AppendByteOrder) {
	for _, m := range in.Members {
		if order == nil && m.HasValues() && m.Files.DB != nil {
			order = dbfile.OrderOf(m.Files.DB, m.DB.PageSize)
		}
	}
	return order
}

func hasSeparateWAL(m *incident.Member) bool {
	f := m.Files
	if f == nil || len(f.WAL) == 0 || f.DB == nil && len(f.Snaps) == 0 {
		return false
	}
	return filepath.Dir(f.WAL[0].Path) != filepath.Join(filepath.Dir(f.Path), "wal")
}
