package folder

import (
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func encoded(t *testing.T, version int) string {
	identity := Identity{Version: version, Node: 5, Incarnation: 3, Cluster: 9, Founders: []Founder{{5, "a"}}}
	data, err := json.Marshal(storedIdentity{identity, identity.checksum()})
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// openWith opens a used folder that has these two copies of its identity.
func openWith(t *testing.T, copies [2]string) (*Folder, error) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, metadataDir), 0o700); err != nil {
		t.Fatal(err)
	}
	for i, name := range identityFiles {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(copies[i]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	f, err := Open(dir, slog.New(slog.DiscardHandler))
	if err == nil {
		t.Cleanup(func() { f.Close() })
	}
	return f, err
}

func TestOpenUpgradesBothCopiesOfTheIdentity(t *testing.T) {
	old, current := encoded(t, 1), encoded(t, 2)
	for name, test := range map[string]struct {
		copies  [2]string
		damaged uint64
	}{
		"version 1":                    {[2]string{old, old}, 0},
		"a power cut between the two":  {[2]string{current, old}, 0},
		"a flipped bit in the version": {[2]string{strings.Replace(old, `"version":1`, `"version":9`, 1), old}, 1},
	} {
		f, err := openWith(t, test.copies)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		for _, file := range identityFiles {
			got, err := f.readCopy(file)
			if err != nil || got.Version != 2 || got.Node != 5 || got.Incarnation != 4 || got.Cluster != 9 || f.Damaged() != test.damaged {
				t.Errorf("%s: %s holds %+v, %v; damaged %d times", name, file, got, err, f.Damaged())
			}
		}
	}
}

func TestOpenRefusesAnIdentityThatItDoesNotKnow(t *testing.T) {
	current := encoded(t, 2)
	twice := func(text string) [2]string { return [2]string{text, text} }
	for want, copies := range map[string][2]string{
		"has format version 0":       twice(encoded(t, 0)),
		"has format version 3":       {encoded(t, 3), current},
		"has format version 4":       {"", encoded(t, 4)},
		"has format version 5":       twice(`{"version": 5, "region": "north"}`),
		`unknown field "region"`:     twice(strings.Replace(current, "{", `{"region":"north",`, 1)),
		`unknown field "weight"`:     twice(strings.Replace(current, `"name"`, `"weight":1,"name"`, 1)),
		"goes on after the identity": twice(current + "{}"),
	} {
		if _, err := openWith(t, copies); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
