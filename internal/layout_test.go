// Package internal_test holds the source tree to what docs/architecture.md says of it.
package internal_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/warrenmq/warren/"

var root = os.DirFS("..")

// sources parses the head of every Go file, by its path from the root.
func sources(t *testing.T) map[string]*ast.File {
	t.Helper()
	files := map[string]*ast.File{}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "node_modules"):
			return fs.SkipDir
		case path.Ext(name) != ".go":
			return nil
		}
		text, err := fs.ReadFile(root, name)
		if err == nil {
			files[name], err = parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly|parser.ParseComments)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// A package's tests may import what stands above it, to run it within a whole node.
func TestImportsPointDownTheListOfPackages(t *testing.T) {
	page, err := fs.ReadFile(root, "docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	rows := regexp.MustCompile("(?m)^\\| `([a-z0-9/]+)` \\|").FindAllStringSubmatch(string(page), -1)
	rank := func(name string) int {
		return slices.IndexFunc(rows, func(row []string) bool { return strings.HasPrefix(name+"/", row[1]+"/") })
	}
	for name, file := range sources(t) {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		if rank(name) < 0 {
			t.Errorf("%s is in no folder that docs/architecture.md lists", name)
		}
		for _, spec := range file.Imports {
			if imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module); ours && rank(imported) < rank(name) {
				t.Errorf("%s imports %s, which stands above it in docs/architecture.md", name, imported)
			}
		}
	}
}

// A wire protocol reaches queues and peers only through package session, and other protocols only by their messages.
func TestWireProtocolsImportNeitherQuorumNorClusterNorEachOther(t *testing.T) {
	edges := []string{"amqp", "amqp10", "mqtt", "stomp"}
	within := func(name string, folders ...string) bool {
		first, _, _ := strings.Cut(name, "/")
		return slices.Contains(folders, first)
	}
	for name, file := range sources(t) {
		if !within(name, edges...) || strings.HasSuffix(name, "_test.go") {
			continue
		}
		barred := slices.DeleteFunc(slices.Concat(edges, []string{"quorum", "cluster"}), func(folder string) bool { return within(name, folder) })
		for _, spec := range file.Imports {
			if imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module); ours && within(imported, barred...) {
				t.Errorf("%s imports %s, and should call session", name, imported)
			}
		}
	}
}

func TestEveryPackageOpensWithAComment(t *testing.T) {
	commented := map[string]bool{}
	for name, file := range sources(t) {
		if dir := path.Dir(name); !ast.IsGenerated(file) {
			commented[dir] = commented[dir] || file.Doc != nil
		}
	}
	for dir, has := range commented {
		if !has {
			t.Errorf("%s has no package comment", dir)
		}
	}
}
