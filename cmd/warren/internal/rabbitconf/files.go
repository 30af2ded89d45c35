package rabbitconf

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/settings"
)

const (
	maxFiles   = 200
	maxEntries = 5000
	// maxValueBytes and maxReferenceDepth bound what $(NAME) can make of a value.
	maxValueBytes     = 64 << 10
	maxReferenceDepth = 8
)

// Folder returns the folder to read, given the setting rabbitmq-dir and a main file, either of which may be "".
func Folder(dir, file string) (folder string, read bool) {
	switch {
	case dir != "" && dir != none:
		return dir, true
	case file != "":
		return filepath.Dir(file), true
	}
	return DefaultDir, dir == ""
}

// readConfigFiles reads in RabbitMQ's order, in which a later value replaces an earlier one.
func (t *translation) readConfigFiles() {
	switch named := t.variable("CONFIG_FILE"); {
	case t.File != "":
		t.readConfig(t.File, nil)
	case named == nil:
		t.readMainFile(filepath.Join(t.Dir, "rabbitmq"))
	case !t.readMainFile(named.value):
		t.refuse(named, "it names no file that exists, with or without .conf")
	}
	t.readMoreFiles()
	if advanced := t.pathOf("ADVANCED_CONFIG_FILE", "advanced.config"); exists(advanced) {
		t.readConfig(advanced, nil)
	} else if exists(advanced + ".config") {
		t.readConfig(advanced+".config", nil)
	}
	t.expandReferences()
}

// readMainFile takes a name with or without its extension, and reports whether there is such a file.
func (t *translation) readMainFile(name string) (found bool) {
	paths := []string{name + ".config", name + ".conf"}
	if info, err := os.Stat(name); err == nil && (!info.IsDir() || filepath.Ext(name) != "") {
		paths = []string{name}
	}
	for _, path := range paths {
		if exists(path) {
			t.readConfig(path, nil)
			found = true
		}
	}
	return found
}

// readMoreFiles reads conf.d, or the folder or pattern that takes its place.
func (t *translation) readMoreFiles() {
	pattern := filepath.Join(t.Dir, "conf.d", "*.conf")
	if named := t.variable("CONFIG_FILES"); named != nil {
		pattern = named.value
		if info, err := os.Stat(pattern); err == nil && info.IsDir() {
			pattern = filepath.Join(pattern, "*")
		}
	} else {
		for _, path := range t.glob(filepath.Join(t.Dir, "conf.d", "*")) {
			if filepath.Ext(path) != ".conf" {
				note(&t.Ignored, Source{Place: path}, "only files whose names end in .conf are read there, as in RabbitMQ")
			}
		}
	}
	for _, path := range t.glob(pattern) {
		t.readConfig(path, nil)
	}
}

// glob passes over hidden files, such as the links in a Kubernetes volume. A folder that cannot be listed is a fault.
func (t *translation) glob(pattern string) []string {
	dir := filepath.Dir(pattern)
	if _, err := os.ReadDir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.unreadable(dir, err)
	}
	paths, err := filepath.Glob(pattern)
	if err != nil {
		t.unreadable(dir, err)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") })
}

// pathOf returns the path in a variable, or else that of a file in the folder.
func (t *translation) pathOf(variable, name string) string {
	if named := t.variable(variable); named != nil {
		return named.value
	}
	return filepath.Join(t.Dir, name)
}

// exists is true if in doubt, and for a broken link, so that reading the file tells the cause.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// readText reads a file that the node must not start without.
func (t *translation) readText(path string) (text string, ok bool) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		note(&t.Faults, Source{Place: path}, "it is a folder (Docker mounts an empty one in place of a file that is missing)")
		return "", false
	}
	text, err := settings.ReadText(path)
	if err != nil {
		t.unreadable(path, err)
		return "", false
	}
	t.Files = append(t.Files, path)
	return text, true
}

func (t *translation) unreadable(path string, err error) {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	note(&t.Faults, Source{Place: path}, "cannot read it: %v (--rabbitmq-dir none leaves RabbitMQ's files alone)", err)
}

// readConfig reads one file. includers are the files that led to it.
func (t *translation) readConfig(path string, includers []string) {
	switch {
	case slices.Contains(includers, path):
		note(&t.Faults, Source{Place: path}, "it includes itself")
		return
	case len(t.Files) >= maxFiles:
		note(&t.Faults, Source{Place: path}, "a set-up may have %d files", maxFiles)
		return
	}
	if text, ok := t.readText(path); ok {
		t.readContent(path, text, includers)
	}
}

// readContent tells RabbitMQ's two formats apart as it does: by what a file holds, and not by its name.
func (t *translation) readContent(path, text string, includers []string) {
	if !isErlangTerms(text) {
		t.readStatements(path, text, includers)
	} else if !t.readQueryTerms(path, text) {
		t.refuseErlangTerms(path, text)
	}
}

func (t *translation) readStatements(path, text string, includers []string) {
	lines := lineBreak.Split(text, -1)
	for i := 0; i < len(lines); {
		s, count, err := parseStatement(lines[i:])
		source := Source{fmt.Sprintf("%s:%d", path, i+1), s.key}
		i += count
		switch {
		case err != nil:
			note(&t.Faults, source, "%v", err)
		case s.include != "":
			t.include(source, s.include, append(slices.Clip(includers), path))
		case s.key == "":
		case t.count >= maxEntries:
			note(&t.Faults, source, "a set-up may have %d keys", maxEntries)
			return
		default:
			t.add(source, s.value)
			if s.cut {
				note(&t.Warnings, source, "the value ends at the #, as in RabbitMQ: put it in single quotes if that is a part of it")
			}
		}
	}
}

func (t *translation) include(line Source, pattern string, includers []string) {
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(filepath.Dir(includers[len(includers)-1]), pattern)
	}
	if !strings.Contains(pattern, "*") && !exists(pattern) {
		note(&t.Faults, line, "the file to include does not exist")
	}
	for _, path := range t.glob(pattern) {
		t.readConfig(path, includers)
	}
}

var reference = regexp.MustCompile(`\$\(([^)]*)\)`)

// expandReferences replaces $(NAME) by the value of that key or variable, and $(<FILE) by what the file holds.
func (t *translation) expandReferences() {
	expanded := map[*entry]string{}
	for _, e := range t.matching("*") {
		t.expand(e, expanded, 0)
	}
	for e, value := range expanded {
		e.value = value
	}
}

// expand works out each entry once, and does not look for references in a variable or a file.
func (t *translation) expand(e *entry, expanded map[*entry]string, depth int) string {
	if value, done := expanded[e]; done {
		return value
	}
	if depth > maxReferenceDepth {
		t.refuse(e, "its $(...) goes in a circle, or through more than %d keys", maxReferenceDepth)
		expanded[e] = ""
		return ""
	}
	room := maxValueBytes - len(e.value)
	value := reference.ReplaceAllStringFunc(e.value, func(match string) string {
		if room < 0 {
			return ""
		}
		text := t.resolve(e, strings.TrimSpace(match[2:len(match)-1]), expanded, depth)
		room -= len(text)
		return text
	})
	if room < 0 {
		t.refuse(e, "a value may have %d bytes", maxValueBytes)
		value = ""
	}
	expanded[e] = value
	return value
}

func (t *translation) resolve(e *entry, name string, expanded map[*entry]string, depth int) string {
	if other := t.entries[name]; other != nil {
		return t.expand(other, expanded, depth+1)
	}
	if path, isFile := strings.CutPrefix(name, "<"); isFile {
		text, err := settings.ReadText(strings.TrimSpace(path))
		if err != nil {
			t.refuse(e, "the file in its $(<...) cannot be read")
		}
		return strings.TrimSpace(text)
	}
	value := t.getenv(name)
	if value == "" {
		t.refuse(e, "its $(...) names neither a variable that is set nor a key")
	}
	return value
}
