//go:build unix

package control

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSocketIsPrivateAtAnyDepth(t *testing.T) {
	for _, dir := range []string{t.TempDir(), filepath.Join(t.TempDir(), strings.Repeat("deep folder/", 20))} {
		socket := filepath.Join(dir, socketName)
		must(t, os.MkdirAll(filepath.Join(dir, stageName), 0o777))
		must(t, os.WriteFile(socket, []byte("left by a crash"), 0o666))

		listener, err := Listen(dir)
		must(t, err)
		info, err := os.Stat(socket)
		must(t, err)
		if info.Mode() != fs.ModeSocket|0o600 {
			t.Errorf("the socket's mode is %v", info.Mode())
		}
		conn, err := Dial(t.Context(), dir)
		must(t, err)
		must(t, conn.Close())

		must(t, listener.Close())
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
		if _, err := Dial(t.Context(), dir); err == nil {
			t.Error("a closed socket took a connection")
		}
	}
}
