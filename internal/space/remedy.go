package space

import (
	"cmp"
	"slices"
)

// Quota is the size at which etcd refuses writes.
type Quota struct {
	// Bytes is 0 if it is not known, or turned off.
	Bytes  int64
	Source QuotaSource
}

// QuotaSource is how a Quota is known. JSON reports spell it like this.
type QuotaSource string

// The sources. No file of etcd's records the quota.
const (
	Given     QuotaSource = "flag"
	FromLog   QuotaSource = "log"
	FromAlarm QuotaSource = "alarm" // a guess: a db stops growing at about its quota
)

func (a *Account) findQuota(given int64) Quota {
	if given > 0 {
		return Quota{given, Given}
	}
	for _, run := range slices.Backward(a.Member.Runs) {
		if run.Quota != 0 {
			return Quota{max(run.Quota, 0), FromLog}
		}
	}
	if a.IsRefusing {
		return Quota{Source: FromAlarm}
	}
	return Quota{}
}

// Action is what a Remedy does. Each includes those before it. JSON reports spell it like this.
type Action string

// The actions.
const (
	Defragment Action = "defragment"
	Compact    Action = "compact"
	Delete     Action = "delete"
)

// Remedy is something to do, and the size that it would leave.
type Remedy struct {
	Action Action
	Size   int64
	// Target is what to delete. Its Namespace is empty if IsEverywhere is set.
	Target       *Group
	IsEverywhere bool
}

// Remedy returns nil for an action that does not apply.
func (a *Account) Remedy(action Action) *Remedy {
	if at := slices.IndexFunc(a.Remedies, func(r *Remedy) bool { return r.Action == action }); at >= 0 {
		return a.Remedies[at]
	}
	return nil
}

// Limit is the quota, or a guess at it, or 0.
func (a *Account) Limit() int64 {
	if a.Quota.Source == FromAlarm {
		return a.Size - a.Size/6 // the last commits take a db beyond its quota
	}
	return a.Quota.Bytes
}

// IsTight reports whether a size leaves less than a fifth of the Limit.
func (a *Account) IsTight(size int64) bool { return a.Limit() > 0 && size > a.Limit()-a.Limit()/5 }

func (a *Account) findRemedies() {
	a.Remedies = []*Remedy{
		{Action: Defragment, Size: a.sizeWith(func(int) bool { return true })},
		{Action: Compact, Size: a.sizeWith(func(i int) bool { return a.isLive[i] })},
	}
	if deletion, covers := a.deletion(); deletion != nil {
		deletion.Size = a.sizeWith(func(i int) bool { return a.isLive[i] && !covers(a.groupOf[i]) })
		a.Remedies = append(a.Remedies, deletion)
	}
	compacted := a.Remedies[1]
	switch {
	case !a.IsTight(a.Size):
		// Without need, advise only what costs no data and makes a real difference.
		const leastGain = 16 << 20
		if compacted.Size*2 > a.Size || a.Size-compacted.Size < leastGain {
			return
		}
	case a.IsTight(compacted.Size):
		if deletion := a.Remedy(Delete); deletion != nil && !a.IsTight(deletion.Size) {
			a.Advised = deletion
		}
		return
	}
	if a.Advised = compacted; a.Remedies[0].Size <= compacted.Size+a.Size/10 && !a.IsTight(a.Remedies[0].Size) {
		a.Advised = a.Remedies[0]
	}
}

func (a *Account) sizeWith(isKept func(position int) bool) int64 {
	keys, p := a.DB.History, packer{pageSize: a.DB.PageSize}
	for i := range keys.Len() {
		if record := keys.At(i); isKept(i) {
			p.add(rowSize(record, len(keys.KeyOf(record))))
		}
	}
	return p.size(a.DB.State.Bytes)
}

// deletion picks the most live bytes that one command can delete, if they are half of all, or a fifth in a db
// that is tight. A writer that spreads its objects over namespaces counts as one.
func (a *Account) deletion() (remedy *Remedy, covers func(*Group) bool) {
	everywhere := func(o Owner) (Owner, bool) {
		o.Namespace = ""
		return o, o.canBeDeleted()
	}
	sums, total := a.Rollup(everywhere), int64(0)
	for _, g := range a.Groups {
		total += g.Live
	}
	if len(sums) == 0 {
		return nil, nil
	}
	byLive := func(a, b *Group) int { return cmp.Compare(a.Live, b.Live) }
	sum := slices.MaxFunc(sums, byLive)
	if sum.Live == 0 || sum.Live*5 < total || sum.Live*2 < total && !a.IsTight(a.Size) {
		return nil, nil
	}
	isPart := func(g *Group) bool {
		owner, _ := everywhere(g.Owner)
		return owner == sum.Owner
	}
	largest := slices.MaxFunc(slices.DeleteFunc(slices.Clone(a.Groups), func(g *Group) bool { return !isPart(g) }), byLive)
	if largest.Live*5 >= sum.Live*4 {
		return &Remedy{Action: Delete, Target: largest}, func(g *Group) bool { return g == largest }
	}
	return &Remedy{Action: Delete, Target: sum, IsEverywhere: true}, isPart
}

// canBeDeleted is false for what no command names, for what several writers share, and for what takes other objects or the cluster with it.
func (o Owner) canBeDeleted() bool {
	if !o.IsKubernetes() {
		return o.Prefix != "" && !o.IsRest
	}
	isVital := slices.Contains([]string{
		"namespaces", "nodes", "customresourcedefinitions", "persistentvolumes", "persistentvolumeclaims", "apiservices",
	}, o.Resource)
	isInAPI := o.Group != "" || !o.IsCustom()
	return isInAPI && !isVital && o.Manager != "kube-apiserver" && len(o.Managers()) < 2
}
