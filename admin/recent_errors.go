package admin

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/reply"
)

// recentErrorHandlers list the errors that clients have had lately.
type recentErrorHandlers struct {
	stats clusterStats
}

// maxRecentErrors is the longest list of them.
const maxRecentErrors = 500

type recentError struct {
	Kind        incident.Kind  `json:"kind"`
	Code        reply.Code     `json:"code"`
	CodeName    string         `json:"code_name"`
	Reason      string         `json:"reason"`
	Vhost       string         `json:"vhost"`
	Node        string         `json:"node"`
	Count       uint64         `json:"count"`
	RecentCount uint64         `json:"recent_count"`
	FirstAt     int64          `json:"first_at"`
	LastAt      int64          `json:"last_at"`
	Client      clientIdentity `json:"client"`
	Differences []difference   `json:"differences"`
}

// A clientIdentity is the client behind an error or an unroutable message.
type clientIdentity struct {
	User       string `json:"user"`
	Name       string `json:"client_name"`
	Connection string `json:"connection"`
	Protocol   string `json:"protocol"`
}

func newClientIdentity(c incident.Client) clientIdentity {
	switch {
	case c.Connection != "":
		return clientIdentity{c.User, c.Name, c.Connection, "amqp"}
	case c.File != "":
		return clientIdentity{Name: c.File, Protocol: "file"}
	case c.From.IsValid():
		return clientIdentity{c.User, c.Name, c.From.String(), "http"}
	}
	return clientIdentity{c.User, c.Name, "control socket", "http"}
}

type difference struct {
	Name     string   `json:"name"`
	Received *setting `json:"received"`
	Current  *setting `json:"current"`
	Ignored  bool     `json:"ignored"`
}

type setting struct {
	Value string `json:"value"`
	Type  string `json:"type"`
}

func newDifference(d incident.Difference) difference {
	return difference{d.Name, (*setting)(d.Received), (*setting)(d.Current), d.Ignored}
}

// list shows what has no vhost, as a refused login has none, to monitoring users alone.
func (h recentErrorHandlers) list(c *call) error {
	list, now := []recentError{}, h.stats.now()
	for member, report := range h.stats.collect(c, nodestats.Question{Incidents: true}).Reports() {
		for _, i := range report.Incidents {
			if c.selects("vhost", i.Vhost) && (c.user.Is(auth.Monitoring) || c.may(contentsScope, i.Vhost)) {
				list = append(list, recentError{
					i.Kind, i.Code, i.Code.String(), i.Reason, i.Vhost, member.Name, i.Count, i.CountInWindow(now), i.First.UnixMilli(), i.Last.UnixMilli(),
					newClientIdentity(i.Client), each(i.Differences, newDifference),
				})
			}
		}
	}
	slices.Reverse(list) // within a millisecond, a node's own order counts
	slices.SortStableFunc(list, func(a, b recentError) int { return cmp.Compare(b.LastAt, a.LastAt) })
	return send(c, list[:min(len(list), maxRecentErrors)])
}
