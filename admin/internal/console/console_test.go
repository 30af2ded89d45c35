package console

import (
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
)

func request(method, target, etag string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, target, nil)
	if etag != "" {
		r.Header.Set("If-None-Match", etag)
	}
	Handler().ServeHTTP(w, r)
	return w
}

func TestAnswers(t *testing.T) {
	for _, c := range []struct {
		method, target string
		status         int
		contentType    string
	}{
		{"GET", "/", 200, "text/html"},
		{"HEAD", "/main.js", 200, "text/javascript"},
		{"GET", "/third_party/inter.woff2", 200, "font/woff2"},
		{"GET", "/third_party/", 404, "text/plain"},
		{"GET", "/core/types.d.ts", 404, "text/plain"},
		{"GET", "/../console.go", 404, "text/plain"},
	} {
		w := request(c.method, c.target, "")
		if got := w.Header().Get("Content-Type"); w.Code != c.status || !strings.HasPrefix(got, c.contentType) {
			t.Errorf("%s %s: %d, %s", c.method, c.target, w.Code, got)
		}
		if csp := w.Header().Get("Content-Security-Policy"); !strings.Contains(csp, "default-src 'none'") || strings.Contains(csp, "unsafe") {
			t.Errorf("%s %s has the policy %q", c.method, c.target, csp)
		}
	}
}

func TestOnlyAChangedFileIsSentAgain(t *testing.T) {
	etag := request("GET", "/main.js", "").Header().Get("ETag")
	if w := request("GET", "/main.js", etag); w.Code != http.StatusNotModified {
		t.Errorf("with its own tag: %d", w.Code)
	}
	if w := request("GET", "/", etag); w.Code != http.StatusOK {
		t.Errorf("with another file's tag: %d", w.Code)
	}
}

// A file that embedding has skipped, or one on another host, would leave the page blank.
func TestEveryFileIsReachedFromThePageAndEmbedded(t *testing.T) {
	references := map[string]*regexp.Regexp{
		".html": regexp.MustCompile(`(?:src|href)="([^"]+)"`),
		".js":   regexp.MustCompile(`(?m)^(?:import|}).* from "([^"]+)";$`),
		".css":  regexp.MustCompile(`url\("([^"]+)"\)`),
	}
	reached := map[string]bool{"/": true, "/third_party/licenses.txt": true}
	var visit func(name string)
	visit = func(name string) {
		f, embedded := files()[name]
		if !embedded {
			t.Errorf("%s is referred to, and missing", name)
		}
		pattern, seen := references[path.Ext(name)], reached[name]
		reached[name] = true
		if seen || pattern == nil {
			return
		}
		for _, match := range pattern.FindAllSubmatch(f.content, -1) {
			visit(path.Join(path.Dir(name), string(match[1])))
		}
	}
	visit("/index.html")
	visit("/js/oidc-oauth/login-callback.html")
	for name := range files() {
		if !reached[name] {
			t.Errorf("nothing refers to %s", name)
		}
	}
}
