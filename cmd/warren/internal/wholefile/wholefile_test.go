package wholefile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestAnEarlierFileOutlastsAllButAWholeReplacement(t *testing.T) {
	dir := t.TempDir()
	name, broken := filepath.Join(dir, "file"), errors.New("broken off")
	step := func(replace bool, meanwhile func() error, wantErr error, want string) {
		t.Helper()
		err := Write(name, replace, func(w io.Writer) error {
			_, err := io.WriteString(w, "new")
			return errors.Join(err, meanwhile())
		})
		got, _ := os.ReadFile(name)
		files, _ := os.ReadDir(dir)
		if !errors.Is(err, wantErr) || string(got) != want || len(files) != 1 {
			t.Errorf("got %v, %q and %d files; want %v, %q and one", err, got, len(files), wantErr, want)
		}
	}
	step(false, func() error { return os.WriteFile(name, []byte("another's"), 0o644) }, fs.ErrExist, "another's")
	step(false, func() error { return broken }, fs.ErrExist, "another's")
	step(true, func() error { return broken }, broken, "another's")
	step(true, func() error { return nil }, nil, "new")
}

func TestALesserFileTakesOnlyAFreeName(t *testing.T) {
	name := filepath.Join(t.TempDir(), "file")
	for i, want := range []string{name, name + ".lesser", name + ".lesser"} {
		content := []byte{byte('0' + i)}
		used, err := WriteBeside(name, true, func(w io.Writer) (string, error) {
			_, err := w.Write(content)
			return ".lesser", err
		})
		first, _ := os.ReadFile(name)
		latest, _ := os.ReadFile(want)
		if err != nil || filepath.Base(used) != filepath.Base(want) || string(first) != "0" || string(latest) != string(content) {
			t.Errorf("write %d went to %s with %v, and left %q and %q", i, used, err, first, latest)
		}
	}
}
