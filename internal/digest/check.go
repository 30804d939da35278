package digest

import (
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

func (w *writer) storeCheck(r *logcheck.Result) *v1Check {
	if r == nil {
		return nil
	}
	return &v1Check{
		r.Seeded, r.Matched, r.Assumed, uint16(r.Variants), uint16(r.OlderBehaviour), r.KeysChecked, r.Limits, r.Unrelated,
		convert(r.Faults, func(f logcheck.Fault) v1Fault {
			return v1Fault{string(f.Kind), f.Index, f.Revision, f.Exact, f.Count, f.Reproduced, uint8(f.Request), f.Term,
				w.policy.Key(f.Key), f.IsDelete, f.Anonymous, f.AuthRevision}
		}),
		r.FaultCount, r.AfterForcedCluster, r.ErasedPuts, r.LostLeases, r.ExtraLeases, r.AuthRevision, r.AuthDiffers,
	}
}

func (c *v1Check) restore(timeline logcheck.Alignment) *logcheck.Result {
	if c == nil {
		return nil
	}
	return &logcheck.Result{
		Alignment: timeline, Seeded: c.Seeded, Matched: c.Matched, Assumed: c.Assumed, Variants: model.Variant(c.Variants),
		OlderBehaviour: model.Variant(c.Flipped), KeysChecked: c.KeysChecked, Limits: c.Limits, Unrelated: c.Unrelated,
		Faults: convert(c.Faults, func(f v1Fault) logcheck.Fault {
			return logcheck.Fault{Kind: logcheck.FaultKind(f.Kind), Index: f.Index, Revision: f.Revision, Exact: f.Exact, Count: f.Count,
				Reproduced: f.Reproduced, Request: wal.Kind(f.Request), Term: f.Term, Key: f.Key, IsDelete: f.IsDelete,
				Anonymous: f.Anonymous, AuthRevision: f.AuthRevision}
		}),
		FaultCount: c.FaultCount, AfterForcedCluster: c.AfterForcedCluster, ErasedPuts: c.ErasedPuts,
		LostLeases: c.LostLeases, ExtraLeases: c.ExtraLeases, AuthRevision: c.AuthRevision, AuthDiffers: c.AuthDiffers,
	}
}
