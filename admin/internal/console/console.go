// Package console serves the web console: static files that call the HTTP API from the browser.
//
// The files in assets are served as they are written, so building Warren needs no Node.js.
// Those in assets/third_party come from npm, by way of bundle.js.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"sync"
	"time"
)

//go:embed assets
var assets embed.FS

// policy lets a page load only these files and call only its own node. With Trusted Types required and
// none allowed, the browser refuses to turn any string into markup or script, whatever a message holds.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes do not come from package mime, which lets the host's settings make a script plain text.
// A file of another kind is for the type checker, and is not served.
var contentTypes = map[string]string{
	".html":  "text/html; charset=utf-8",
	".js":    "text/javascript; charset=utf-8",
	".css":   "text/css; charset=utf-8",
	".txt":   "text/plain; charset=utf-8",
	".svg":   "image/svg+xml",
	".woff2": "font/woff2",
}

type file struct {
	content           []byte
	contentType, etag string
}

// files are by URL path. A node whose console nobody opens never reads them.
var files = sync.OnceValue(func() map[string]file {
	all := map[string]file{}
	err := fs.WalkDir(assets, "assets", func(name string, _ fs.DirEntry, err error) error {
		contentType, served := contentTypes[path.Ext(name)]
		if err != nil || !served {
			return err
		}
		content, err := assets.ReadFile(name)
		all[name[len("assets"):]] = file{content, contentType, fmt.Sprintf(`"%.12x"`, sha256.Sum256(content))}
		return err
	})
	if err != nil {
		panic(err) // they are part of the program
	}
	all["/"] = all["/index.html"]
	return all
})

// Handler serves the console at /. Views are told apart by the URL's fragment, and all
// references are relative, so it also works below a path that a proxy strips.
func Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		f, found := files()[r.URL.Path]
		if !found {
			http.NotFound(w, r)
			return
		}
		header.Set("Content-Type", f.contentType)
		header.Set("Cache-Control", "no-cache") // checked at each use, so that an upgrade shows at once
		header.Set("ETag", f.etag)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(f.content))
	})
}
