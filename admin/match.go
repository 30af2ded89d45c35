package admin

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// http.ServeMux cannot route this API: it takes the segment %2F, the default
// vhost, for a trailing slash, and redirects names such as "..".

// segments splits a request's path and then decodes each part, so that a name may hold any bytes.
func segments(u *url.URL) []string {
	path := cmp.Or(u.RawPath, u.EscapedPath())
	parts := strings.Split(strings.TrimSuffix(strings.TrimPrefix(path, "/"), "/"), "/")
	for i, part := range parts {
		if part == "=." || part == "=.." { // a browser takes these names for steps in the path, even if they are encoded
			part = part[1:]
		}
		parts[i], _ = url.PathUnescape(part) // net/http has refused a bad escape
	}
	return parts
}

// params are the names in a path, under the words that its pattern has in braces.
type params map[string]string

// match compares a path with a pattern. A last segment of "..." stands for any rest.
func match(pattern string, path []string) (found params, ok bool) {
	for word := range strings.SplitSeq(pattern, "/") {
		switch {
		case word == "...":
			return found, true
		case len(path) == 0:
			return nil, false
		case strings.HasPrefix(word, "{"):
			if found == nil {
				found = params{}
			}
			found[strings.Trim(word, "{}")] = path[0]
		case word != path[0]:
			return nil, false
		}
		path = path[1:]
	}
	return found, len(path) == 0
}

// find returns the first route for a request. If there is none, it lists the methods that the path has.
func find(routes []route, method string, path []string) (r *route, found params, allowed []string) {
	if method == http.MethodHead {
		method = http.MethodGet
	}
	for i := range routes {
		r = &routes[i]
		found, ok := match(r.pattern, path)
		switch {
		case ok && (r.method == method || r.method == anyMethod):
			return r, found, nil
		case ok && !slices.Contains(allowed, r.method):
			allowed = append(allowed, r.method)
		}
	}
	return nil, nil, allowed
}
