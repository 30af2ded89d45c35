//go:build deploy

package deploy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// patience bounds every wait. A kubelet on a busy machine takes its time.
const patience = 4 * time.Minute

func TestMain(m *testing.M) {
	if os.Getenv("RIG") == "" {
		log.Fatal("these tests delete containers and volumes: run them by make test-compose or make test-kubernetes")
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// step runs a subtest that the later ones depend on.
func step(t *testing.T, name string, f func(*testing.T)) {
	if !t.Run(name, f) {
		t.FailNow()
	}
}

// try runs a command line as a user would type it, and returns its standard output.
func try(format string, args ...any) (string, error) {
	line := fmt.Sprintf(format, args...)
	var stderr bytes.Buffer
	cmd := exec.Command("sh", "-ec", line)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", line, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func run(t *testing.T, format string, args ...any) string {
	t.Helper()
	out, err := try(format, args...)
	must(t, err)
	return out
}

// logOnFailure adds a command's output to the report of a test that has failed.
func logOnFailure(t *testing.T, line string) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(try("%s", line))
		}
	})
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Second) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// awaitOutput waits until a command prints want, give or take white space.
func awaitOutput(t *testing.T, want, line string) {
	t.Helper()
	eventually(t, func() error {
		out, err := try("%s", line)
		if err == nil && !strings.Contains(strings.Join(strings.Fields(out), " "), want) {
			err = fmt.Errorf("%s does not print %q, but:\n%s", line, want, out)
		}
		return err
	})
}

// runningNodes counts the processes of warren serve. The rig sees no others than its own.
func runningNodes() (count int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is sound
	for _, path := range paths {
		if line, err := os.ReadFile(path); err == nil && string(line) == "warren\x00serve\x00" {
			count++
		}
	}
	return count
}

// keepRunning fails the test if, at any time before its end, fewer nodes run.
func keepRunning(t *testing.T, least int) {
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for ; t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			if count := runningNodes(); count < least {
				t.Errorf("only %d nodes run", count)
				return
			}
		}
	}()
}

func getJSON[T any](url string) (value T, err error) {
	client := http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return value, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return value, err
	}
	if response.StatusCode != http.StatusOK {
		return value, fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return value, json.Unmarshal(body, &value)
}
