package admin

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

// Paths move routes, for a proxy or a scraper that expects them elsewhere. The control socket's never move.
type Paths struct {
	// Prefix, such as /mq, comes before the console and the API. The probes and the metrics answer with and without it.
	Prefix string
	// Metrics is a second name for /metrics on the metrics port, and PerObject makes that give /metrics/per-object.
	Metrics   string
	PerObject bool
}

// plainPath matches a path that needs no escapes, so that it reads the same in a request and in a route.
var plainPath = regexp.MustCompile(`^/?([\w~-][\w.~-]*(/|$))*$`)

// Check refuses a path that could not be routed.
func (p Paths) Check() error {
	for _, path := range []string{p.Prefix, p.Metrics} {
		if !plainPath.MatchString(path) {
			return fmt.Errorf("the path %q may hold only letters, digits and . _ ~ - between its slashes", path)
		}
	}
	return nil
}

// rooted returns a path with a slash at its start and none at its end, or "" for the root.
func rooted(path string) string { return strings.TrimSuffix("/"+strings.Trim(path, "/"), "/") }

// isUnder reports whether a path is root or below it.
func isUnder(path, root string) bool { return path == root || strings.HasPrefix(path, root+"/") }

// underPrefix is no ServeMux, which would redirect a path that has a name such as ".." in it.
func (p Paths) underPrefix(routes http.Handler) http.Handler {
	prefix := rooted(p.Prefix)
	if prefix == "" {
		return routes
	}
	stripped := http.StripPrefix(prefix, routes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/" || path == prefix: // the console's links are relative, and need the slash
			http.Redirect(w, r, prefix+"/", http.StatusFound)
		case isUnder(path, prefix):
			stripped.ServeHTTP(w, r)
		case path == "/healthz" || path == "/readyz" || isUnder(path, "/metrics"):
			routes.ServeHTTP(w, r)
		default:
			http.NotFound(w, r)
		}
	})
}

func (p Paths) withMetricsPath(routes http.Handler) http.Handler {
	alias := rooted(p.Metrics)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := r.URL.Path
		if alias != "" && (path == alias || path == alias+"/per-object" || path == alias+"/detailed") {
			path = "/metrics" + strings.TrimPrefix(path, alias)
		}
		if p.PerObject && path == "/metrics" {
			path = "/metrics/per-object"
		}
		if path != r.URL.Path {
			r = r.Clone(r.Context())
			r.URL.Path, r.URL.RawPath = path, ""
		}
		routes.ServeHTTP(w, r)
	})
}
