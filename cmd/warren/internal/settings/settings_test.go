package settings

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
)

type sample struct {
	Name, Dir, Pass string
	Join            []string
	Expect, Bytes   int
}

func load(args ...string) (s sample, err error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	RegisterFile(flags)
	flags.StringVar(&s.Name, "name", "", "")
	flags.StringVar(&s.Dir, "data-dir", "", "a `folder`")
	flags.StringVar(&s.Pass, "default-pass", "", "")
	flags.StringSliceVar(&s.Join, "join", nil, "")
	flags.IntVar(&s.Expect, "bootstrap-expect", 0, "")
	flags.Var(Size(&s.Bytes), "max-size", "")
	AddFileForm(flags, "default-pass")
	ShareWithRabbit(flags, "default-pass")
	err = errors.Join(flags.Parse(args), CheckVariables(flags), FromVariables(flags), FromFile(flags, flags))
	return s, err
}

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// asSaved lists the forms that editors and PowerShell give a text.
func asSaved(t *testing.T, text string) []string {
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	if err != nil {
		t.Fatal(err)
	}
	return []string{text, windows, "\ufeff" + windows, wide}
}

func TestEveryFormatAsEverySystemSavesIt(t *testing.T) {
	for name, text := range map[string]string{
		"w.yaml": "name: 节点\ndata:\n  dir: data\njoin: [a, b]\nbootstrap_expect: 3\nmax-size: 16MiB\ndefault-pass:\n",
		"w.TOML": "name = '节点'\ndata-dir = 'data'\njoin = 'a,b'\nbootstrap-expect = 3\nmax-size = '16 MiB'\n",
		"w.json": "{\"name\": \"节点\",\n\"data-dir\": \"data\", \"join\": [\"a\", \"b\"], \"bootstrap-expect\": 3, \"max-size\": 16777216}\n",
	} {
		for _, saved := range asSaved(t, text) {
			path := write(t, name, saved)
			want := sample{Name: "节点", Dir: filepath.Join(filepath.Dir(path), "data"), Join: []string{"a", "b"}, Expect: 3, Bytes: 16 << 20}
			if got, err := load("--config", path); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%q gave %+v, %v", saved, got, err)
			}
		}
	}
	for _, saved := range asSaved(t, " pâss word\n") {
		if got, err := load("--default-pass-file", write(t, "pass", saved)); err != nil || got.Pass != " pâss word" {
			t.Errorf("%q gave %q, %v", saved, got.Pass, err)
		}
	}
}

func TestTheFirstSourceWins(t *testing.T) {
	t.Setenv("WARREN_CONFIG", write(t, "w.yaml", "default-pass: file"))
	t.Setenv("RABBITMQ_NAME", "not shared")
	t.Setenv("WARREN_PORT", "tcp://10.0.0.1:5672")
	expect := func(want string, args ...string) {
		t.Helper()
		if got, err := load(args...); err != nil || !reflect.DeepEqual(got, sample{Pass: want}) {
			t.Errorf("got %+v and %v, want the password %q", got, err, want)
		}
	}
	expect("file")
	t.Setenv("RABBITMQ_DEFAULT_PASS", "rabbit\r")
	expect("rabbit")
	t.Setenv("RABBITMQ_DEFAULT_PASS", "")
	t.Setenv("RABBITMQ_DEFAULT_PASS_FILE", write(t, "pass", "rabbit's file"))
	expect("rabbit's file")
	t.Setenv("WARREN_DEFAULT_PASS_FILE", write(t, "pass", "our file"))
	expect("our file")
	expect("flag", "--default-pass", "flag")
}

func TestFaultsNameTheirCause(t *testing.T) {
	expect := func(t *testing.T, want string, args ...string) {
		t.Helper()
		if _, err := load(args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for _, c := range [][3]string{
		{"w.yaml", "jion: a", `unknown key "jion": did you mean "join"?`},
		{"w.yaml", "listeners: {tcp: 1}", `unknown key "listeners.tcp"`},
		{"w.yaml", "data-dir: a\ndata_dir: b", "are the same key"},
		{"w.yaml", "default-pass: 0123", "default-pass: it takes text"},
		{"w.yaml", "name: [a]", "name: it takes one value"},
		{"w.yaml", "bootstrap_expect: three", "bootstrap_expect: invalid"},
		{"w.yaml", "max-size: 1,5GB", "max-size: invalid"},
		{"w.yaml", "default-pass: a\ndefault-pass-file: b", "default-pass is set too"},
		{"w.yaml", "name: a\n\tjoin: b", "line 2"},
		{"w.toml", "name = 'a'\ndata-dir = \"C:\\data\"", "line 2"},
		{"warren.ini", "", "must end in .yaml"},
		{"w.yaml", strings.Repeat("#", maxFileBytes+1), "is over"},
	} {
		expect(t, c[2], "--config", write(t, c[0], c[1]))
	}
	expect(t, "is empty", "--default-pass-file", write(t, "pass", "\n"))
	for _, text := range []string{"secret \r\n", "secret\n  \n", "secret\u00a0"} {
		expect(t, "ends in white space", "--default-pass-file", write(t, "pass", text))
	}
	for _, text := range []string{"Gr\xf6\xdfe\r\n", "p\x00w\x00"} { // Windows-1252, and UTF-16 without its mark
		expect(t, "is not UTF-8", "--default-pass-file", write(t, "pass", text))
	}
	for name, want := range map[string]string{
		"WARREN_BOOTSTRAP_EXPECT":    "WARREN_BOOTSTRAP_EXPECT: invalid",
		"WARREN_DATADIR":             "WARREN_DATADIR: did you mean WARREN_DATA_DIR?",
		"RABBITMQ_DEFAULT_PASS_FILE": "RABBITMQ_DEFAULT_PASS_FILE: invalid",
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, filepath.Join(t.TempDir(), "absent"))
			expect(t, want)
		})
	}
}
