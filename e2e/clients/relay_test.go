//go:build unix && clients

package clients

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// window is how many lines are in a relay at any time, and so when the leader dies. It exceeds their prefetch.
	window = 30
	// patience bounds one step, which may include a program's start on a busy machine.
	patience = 90 * time.Second
)

// start runs a program until the test ends, and shows its complaints if the test fails.
func start(t *testing.T, name string, command ...string) (cmd *exec.Cmd, stdin io.WriteCloser, stdout io.Reader) {
	t.Helper()
	var stderr bytes.Buffer
	cmd = exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "PYTHONDONTWRITEBYTECODE=1"), &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // a Celery worker has children
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	stdin, err := cmd.StdinPipe()
	if err == nil {
		stdout, err = cmd.StdoutPipe()
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	t.Cleanup(func() {
		_ = cmd.Wait() // it has been killed, or waited for already
		if t.Failed() && stderr.Len() > 0 {
			t.Logf("%s said:\n%s", name, &stderr)
		}
	})
	return cmd, stdin, stdout
}

// A relay is a running program that is fed numbers, and must print each of them once, in order.
type relay struct {
	t    *testing.T
	name string
	cmd  *exec.Cmd

	begin  chan struct{} // closed when it may go on beyond its first line
	echoed chan struct{} // yields when a line has come out
	stop   chan struct{}
	ended  chan error
}

func startRelay(t *testing.T, name string, command ...string) *relay {
	t.Helper()
	cmd, stdin, stdout := start(t, name, command...)
	r := &relay{t: t, name: name, cmd: cmd, ended: make(chan error, 1)}
	r.begin, r.echoed, r.stop = make(chan struct{}), make(chan struct{}, 1), make(chan struct{})
	go func() { r.ended <- r.feed(stdin, stdout) }()
	return r
}

// feed puts a line in for each that comes out, until it is stopped.
func (r *relay) feed(stdin io.WriteCloser, stdout io.Reader) error {
	sent, received := 0, 0
	for ; sent < window; sent++ {
		fmt.Fprintln(stdin, sent)
	}
	for lines := bufio.NewScanner(stdout); lines.Scan(); received++ {
		if lines.Text() != strconv.Itoa(received) {
			return fmt.Errorf("it printed %q in place of %d", lines.Text(), received)
		}
		select {
		case <-r.stop:
			_ = stdin.Close()
			continue
		case r.echoed <- struct{}{}:
		default:
		}
		select {
		case <-r.begin:
		case <-r.t.Context().Done():
		}
		fmt.Fprintln(stdin, sent)
		sent++
	}
	if received < sent {
		return fmt.Errorf("it ended after %d of %d lines", received, sent)
	}
	return nil
}

// begin lets the relays run once all have started: at full speed, the first would starve the others.
func begin(relays []*relay) {
	awaitAll(relays, 1)
	for _, r := range relays {
		close(r.begin)
	}
}

// advance returns when lines that were put in after the call have come out of every relay.
func advance(relays []*relay) { awaitAll(relays, 2*window) }

func awaitAll(relays []*relay, lines int) {
	var waiting errgroup.Group
	for _, r := range relays {
		waiting.Go(func() error { return r.await(lines) })
	}
	if err := waiting.Wait(); err != nil {
		relays[0].t.Fatal(err)
	}
}

func (r *relay) await(lines int) error {
	deadline := time.After(patience)
	for range lines {
		select {
		case <-r.echoed:
		case err := <-r.ended:
			return fmt.Errorf("%s has ended: %w", r.name, err)
		case <-deadline:
			return fmt.Errorf("%s has come to a stop", r.name)
		}
	}
	return nil
}

// finish ends the input, and expects the rest of the lines and a clean exit.
func (r *relay) finish() {
	r.t.Helper()
	close(r.stop)
	select {
	case err := <-r.ended:
		if err == nil {
			err = r.cmd.Wait()
		}
		if err != nil {
			r.t.Fatalf("%s: %v", r.name, err)
		}
	case <-time.After(patience):
		r.t.Fatalf("%s does not finish", r.name)
	}
}
