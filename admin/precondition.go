package admin

import (
	"net/http"

	"github.com/warrenmq/warren/router"
)

// conditional makes the handler of a PUT heed If-Match: * and If-None-Match: *. The handler must make one change.
func conditional(handle func(*call) error) func(*call) error {
	return func(c *call) error {
		var wanted router.Precondition
		switch match, mustBeNew := c.r.Header.Get("If-Match"), c.r.Header.Get("If-None-Match") == "*"; {
		case match != "" && (match != "*" || mustBeNew):
			return fail(http.StatusPreconditionFailed, "objects have no entity tags: send either If-Match: * or If-None-Match: *")
		case match != "":
			wanted = router.MustExist
		case mustBeNew:
			wanted = router.MustBeNew
		default:
			return handle(c)
		}
		c.ctx = router.WithPrecondition(c.ctx, wanted)
		err := handle(c)
		if wanted.Refused(err) {
			return fail(http.StatusPreconditionFailed, "%s", asFailure(err).Reason)
		}
		return err
	}
}
