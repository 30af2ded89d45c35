package rabbitconf

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"golang.org/x/text/encoding/unicode"
)

// read writes files into a new folder, which DIR stands for in them, in the variables and in the result.
func read(t testing.TB, files, variables map[string]string, own []string) string {
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(text, "DIR/", dir+"/")), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	getenv := func(name string) string { return strings.ReplaceAll(variables[name], "DIR", dir) }
	var shared []string
	for variable, flag := range map[string]string{"RABBITMQ_DEFAULT_USER": "default-user", "RABBITMQ_DEFAULT_PASS": "default-pass"} {
		if variables[variable] != "" {
			shared = append(shared, flag)
		}
	}
	setup := Read(Options{
		Dir: dir, Getenv: getenv, Hostname: "mq1", Own: append(shared, own...), Shared: shared,
		RPCPort: "7672", GossipPort: "8672", CookieFiles: []string{filepath.Join(dir, ".erlang.cookie")},
	})
	var out strings.Builder
	if len(setup.Faults) == 0 {
		for _, s := range setup.Settings {
			fmt.Fprintf(&out, "%s = %s\n", s.Flag, s.Value)
		}
	}
	for i, notes := range [][]Note{setup.Ignored, setup.Warnings, setup.Faults} {
		for _, n := range notes {
			fmt.Fprintf(&out, "%s %v\n", []string{"ignored", "warning", "FAULT"}[i], n)
		}
	}
	return strings.ReplaceAll(out.String(), dir+"/", "")
}

// Each case is a rabbitmq.conf. In it "> NAME" begins another file, and "$ NAME=value" sets a variable.
func TestSetups(t *testing.T) {
	datadriven.Walk(t, "testdata/setups", func(t *testing.T, path string) {
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			files, variables, name := map[string]string{}, map[string]string{}, "rabbitmq.conf"
			for line := range strings.SplitSeq(d.Input, "\n") {
				if next, ok := strings.CutPrefix(line, "> "); ok {
					name = next
				} else if assignment, ok := strings.CutPrefix(line, "$ "); ok {
					variable, value, _ := strings.Cut(assignment, "=")
					variables[variable] = value
				} else {
					files[name] += line + "\n"
				}
			}
			var own []string
			for _, argument := range d.CmdArgs { // own=(flag,flag)
				own = argument.Vals
			}
			return read(t, files, variables, own)
		})
	})
}

const sample = "# Größe\nlisteners.tcp.default = 5673\ndefault_user = 节点\ndefault_pass = 'a #b '\n\nheartbeat = 30 # seconds\n"

func TestAFileAsEverySystemSavesIt(t *testing.T) {
	const want = "amqp-addr = :5673\ndefault-user = 节点\ndefault-pass = a #b \nheartbeat = 30s\n"
	windows := strings.ReplaceAll(sample, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		sample, windows, "\ufeff" + windows, wide, strings.ReplaceAll(sample, "\n", "\r"), strings.TrimSpace(sample),
		strings.ReplaceAll(sample, "\n", " \t\n\t"), strings.ReplaceAll(sample, " = ", "="), strings.Replace(sample, "öß", "\xf6\xdf", 1),
	} {
		if got := read(t, map[string]string{"rabbitmq.conf": text}, nil, nil); got != want {
			t.Errorf("%q gave\n%s", text, got)
		}
	}
	for text, want := range map[string]string{
		"default_pass = Gr\xf6\xdfe":  "rabbitmq.conf:1: default_pass: it is not UTF-8",
		"default_pass = secret\u00a0": "rabbitmq.conf:1: default_pass: it holds an invisible character",
		"\nheartbeat\u00a0= 1":        "rabbitmq.conf:2: it holds an invisible character",
		"h\x00e\x00":                  "rabbitmq.conf:1: it is not UTF-8",
	} {
		if got := read(t, map[string]string{"rabbitmq.conf": text}, nil, nil); !strings.Contains(got, want) {
			t.Errorf("%q gave %s", text, got)
		}
	}
}

func TestNoNoteHoldsAValue(t *testing.T) {
	const secret = "hunter2"
	probe := &translation{Options: Options{Getenv: func(string) string { return "" }}}
	for _, section := range sections {
		section(probe)
	}
	keys := probe.asked
	for _, r := range rows {
		keys = append(keys, strings.Fields(strings.ReplaceAll(r.keys, "*", "x"))...)
	}
	for _, key := range append(keys, "unknown") {
		for _, value := range []string{secret, `"` + secret + `"`, "$(" + secret + ")", "'" + secret + "' x", "x#" + secret} {
			tr := &translation{Options: probe.Options, entries: map[string]*entry{}}
			tr.readStatements("f", key+" = "+value, nil)
			tr.expandReferences()
			tr.translate()
			if notes := fmt.Sprint(tr.Ignored, tr.Warnings, tr.Faults); strings.Contains(notes, secret) {
				t.Errorf("%s = %s gave %s", key, value, notes)
			}
		}
	}
}

func TestReferencesCannotMultiplyWithoutBound(t *testing.T) {
	text := "product.a0 = " + strings.Repeat("x", 1000) + "\n"
	for i := 1; i < 8; i++ {
		text += fmt.Sprintf("product.a%d = %s\n", i, strings.Repeat(fmt.Sprintf("$(product.a%d)", i-1), 1000))
	}
	if got := read(t, map[string]string{"rabbitmq.conf": text}, nil, nil); !strings.Contains(got, "product.a1: a value may have") {
		t.Error(got)
	}
}

// A line that is read can be written again in quotes, and then means the same.
func FuzzLine(f *testing.F) {
	for line := range strings.SplitSeq(sample+"include conf.d/*.conf\na\\.b.c='x'#\nk = 'open", "\n") {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		s, err := parseLine(line)
		if err != nil || s.key == "" || strings.Contains(s.value, "'") {
			return
		}
		again, err := parseLine(" " + s.key + "='" + s.value + "' # comment")
		if err != nil || again != (statement{key: s.key, value: s.value}) || !strings.Contains(line, s.value) {
			t.Errorf("%q gave %+v, and then %+v, %v", line, s, again, err)
		}
	})
}

// Whatever a set-up holds, it gives the same result twice, and one that turns plain AMQP off does not turn it on.
func FuzzSetup(f *testing.F) {
	cases, _ := filepath.Glob("testdata/setups/*")
	for _, path := range cases {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		for block := range strings.SplitSeq(string(text), "\nread\n") {
			input, _, _ := strings.Cut(block, "----")
			f.Add(input, `+S 2 -rabbit log [{a, b}] heartbeat 5 -setcookie "c"`)
		}
	}
	f.Fuzz(func(t *testing.T, text, arguments string) {
		if strings.Contains(text, "include") || strings.Contains(text, "<") || strings.Contains(text, "password") {
			t.Skip("it would open a file of this machine")
		}
		translate := func() Setup {
			variables := map[string]string{"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": arguments, "RABBITMQ_NODE_PORT": "5673"}
			tr := &translation{Options: Options{Getenv: func(name string) string { return variables[name] }}, entries: map[string]*entry{}}
			tr.readContent("f", text, nil)
			tr.readStatements("g", "listeners.tcp = none", nil)
			tr.expandReferences()
			tr.readErlangArguments()
			tr.translate()
			return tr.Setup
		}
		setup := translate()
		if !reflect.DeepEqual(setup, translate()) {
			t.Error("two readings differ")
		}
		if s := setup.Settings; len(setup.Faults) == 0 && (s[0].Flag != "amqp-addr" || s[0].Value != none) {
			t.Errorf("got %v", s)
		}
	})
}
