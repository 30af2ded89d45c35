package admin

import (
	"io"
	"log/slog"
	"mime"
	"net/http"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/definitions"
)

// definitionHandlers export and import definitions.
type definitionHandlers struct {
	router    *router.Router
	planner   *quorum.Planner
	logger    *slog.Logger
	version   string
	node      *cluster.Node
	incidents *incident.Log
}

func newDefinitionHandlers(config Config, parts Parts) definitionHandlers {
	return definitionHandlers{
		router: parts.Router, planner: parts.Queues.Planner, logger: config.Logger, version: parts.Version,
		node: parts.Node, incidents: parts.Clients.Incidents(),
	}
}

func (h definitionHandlers) get(c *call) error {
	if c.stale { // a backup must not lack changes unnoticed
		return unavailable("this node is out of touch with a majority of the cluster: export from another")
	}
	clusterName := overviewHandlers{router: h.router, node: h.node}.clusterName()
	file, err := definitions.Source{ClusterName: clusterName, Version: h.version, ForBackup: c.flag("for_backup")}.Export(c.view, c.vhost())
	if err != nil {
		return err
	}
	if name := c.query.Get("download"); name != "" {
		c.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	}
	sendJSON(c.w, http.StatusOK, file)
	return nil
}

// definitionsFile is the body, or the field "file" of a form, as `curl -F` sends it.
func definitionsFile(c *call) ([]byte, error) {
	form, err := c.r.MultipartReader()
	if err != nil {
		return c.body()
	}
	for {
		part, err := form.NextPart()
		if err == io.EOF {
			return nil, missing("file")
		} else if err != nil {
			return nil, unreadable(err)
		}
		if part.FormName() == "file" {
			file, err := io.ReadAll(part)
			return file, unreadable(err)
		}
	}
}

func (h definitionHandlers) post(c *call) error {
	for _, name := range []string{"dry_run", "strict"} { // a mistyped one must not import
		if value := c.query.Get(name); c.query.Has(name) && value != "true" && value != "false" {
			return badRequest("%s must be true or false, not %.40q", name, value)
		}
	}
	file, err := definitionsFile(c)
	if err != nil {
		return err
	}
	defs, err := definitions.Parse(file, c.vhost())
	if err != nil {
		return err
	}
	defs.Strict = c.flag("strict")
	if c.flag("dry_run") {
		plan, err := h.router.PlanImport(c.ctx, defs)
		if err != nil {
			return err
		}
		return send(c, plan)
	}

	plan, err := h.router.Import(c.ctx, defs, h.planner.Place)
	if err != nil && plan != nil {
		return sendConflicts(c, err, plan)
	} else if err != nil {
		return err
	}
	definitions.Report(plan, h.logger, h.incidents, c.asClient(c.user.Owner()))
	if c.flag("report") || len(plan.Differences) > 0 {
		return send(c, plan)
	}
	return c.done(nil)
}

// sendConflicts is an error's usual form, with the whole list beside it.
func sendConflicts(c *call, err error, plan *router.Plan) error {
	f := asFailure(err)
	return sendAs(c, f.status, struct {
		failure
		Conflicts []router.Note `json:"conflicts"`
	}{f, plan.Conflicts})
}
