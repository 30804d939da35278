package incident

import (
	"context"

	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/startup"
)

func (in *Incident) starts(ctx context.Context, question startup.Question) (map[*Member]startup.Outlook, error) {
	starts := map[*Member]startup.Outlook{}
	for _, m := range in.Members {
		if !m.IsIncomplete {
			starts[m] = startup.Foresee(ctx, m.Member, in.Standing(m), question)
		}
	}
	return starts, ctx.Err()
}

// Standing is what the other members' files say of a member's place in its cluster.
func (in *Incident) Standing(m *Member) startup.Standing {
	var others []*member.Member
	for _, other := range in.Members {
		if other != m {
			others = append(others, other.Member)
		}
	}
	return startup.StandingOf(m.Member, others)
}
