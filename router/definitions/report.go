package definitions

import (
	"log/slog"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/router"
)

// maxIncidents keeps one import from evicting all that clients were refused. The log has every difference.
const maxIncidents = 50

// Report tells where the cluster is unlike a file that it has imported: in the log, and among the node's recent errors.
func Report(plan *router.Plan, logger *slog.Logger, incidents *incident.Log, by incident.Client) {
	for _, note := range plan.Ignored {
		logger.Warn("ignored a part of the definitions", "object", note.Object.String(), "reason", note.Reason)
	}
	for _, link := range plan.Paused {
		logger.Warn("an imported link is paused: start it with warren ctl start_link, once no other broker runs it", "object", link.String())
	}
	for i, d := range plan.Differences {
		logger.Warn("a definition differs from what exists", "object", d.Object.String(), "reason", d.Reason)
		if i < maxIncidents {
			conflict := &incident.Conflict{Refusal: fault.Errorf(fault.PreconditionFailed, "%s", d), Differences: d.Settings}
			incidents.Note(incident.Definitions, d.Vhost, by, conflict, time.Now())
		}
	}
}
