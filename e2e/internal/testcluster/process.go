//go:build unix

package testcluster

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/warrenmq/warren/internal/work"
)

const (
	// waitTimeout bounds the wait for a process to do something, with the race detector on and the machine busy.
	waitTimeout = 90 * time.Second
	poll        = 20 * time.Millisecond
	// shownBytes is how much of a log a failed test prints.
	shownBytes = 3000
)

var crash = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: )|http: panic serving`)

// Command describes a run of the binary.
type Command struct {
	Args []string
	// Env is added to the test's environment, from which WARREN_* and RABBITMQ_* are removed.
	// The machine's /etc/rabbitmq is not read.
	Env []string
	// Dir is the working folder. Default: an empty one.
	Dir   string
	Stdin string
	// Binary is the path of another warren than the one under test.
	Binary string

	label string // names the process in a test's output
}

// Process is a run of the binary.
type Process struct {
	t      TB
	label  string
	dir    string // holds the files stdout and stderr
	cmd    *exec.Cmd
	exited chan struct{}
	ended  bool // the test has asked for the exit, or waited for it
}

// Start runs the command until it exits or the test ends.
func (c Command) Start(t TB) *Process {
	t.Helper()
	path, err := binary()
	must(t, err)
	dir, err := os.MkdirTemp("", "warren-log-")
	must(t, err)
	stdout, err := os.Create(filepath.Join(dir, "stdout"))
	must(t, err)
	defer stdout.Close()
	stderr, err := os.Create(filepath.Join(dir, "stderr"))
	must(t, err)
	defer stderr.Close()

	cmd := exec.Command(cmp.Or(c.Binary, path), c.Args...)
	cmd.Dir = cmp.Or(c.Dir, dir)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.Stdin), stdout, stderr
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "WARREN_") || strings.HasPrefix(v, "RABBITMQ_") })
	cmd.Env = slices.Concat(inherited, []string{"GORACE=atexit_sleep_ms=0", "WARREN_RABBITMQ_DIR=none"}, c.Env)
	cmd.SysProcAttr = dieWithParent()

	p := &Process{t: t, label: cmp.Or(c.label, "warren "+strings.Join(c.Args, " ")), dir: dir, cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go p.run(started)
	must(t, <-started)
	t.Cleanup(p.finish)
	return p
}

func (p *Process) run(started chan<- error) {
	// The parent that dieWithParent watches is this thread, so nothing else may end it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(p.exited)
	err := p.cmd.Start()
	started <- err
	if err == nil {
		_ = p.cmd.Wait() // Wait reads the status from ProcessState
	}
}

// Stdout is what the process has written there so far.
func (p *Process) Stdout() string { return p.read("stdout") }

// Stderr is the process's log so far.
func (p *Process) Stderr() string { return p.read("stderr") }

func (p *Process) read(name string) string {
	text, err := os.ReadFile(filepath.Join(p.dir, name))
	if err != nil {
		p.t.Errorf("%v", err)
	}
	return string(text)
}

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool { return !work.Closed(p.exited) }

// Await polls until check returns nil. The test ends if the process exits first.
func (p *Process) Await(what string, check func() error) {
	p.t.Helper()
	for deadline := time.Now().Add(waitTimeout); ; time.Sleep(poll) {
		running := p.Running()
		err := check()
		if err == nil {
			return
		}
		if !running || time.Now().After(deadline) {
			p.t.Fatalf("%s: gave up waiting until %s: %v", p.label, what, err)
		}
	}
}

// AwaitOutput waits until either output holds text.
func (p *Process) AwaitOutput(text string) {
	p.t.Helper()
	p.Await(fmt.Sprintf("it prints %q", text), func() error {
		if !strings.Contains(p.Stdout()+p.Stderr(), text) {
			return errors.New("it has not")
		}
		return nil
	})
}

// Wait waits for the process to exit and returns its status, which is -1 if a signal killed it.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(waitTimeout):
		p.signal(syscall.SIGQUIT) // puts the stacks in the log
		<-p.exited
		p.t.Errorf("%s did not exit", p.label)
	}
	p.ended = true
	return p.cmd.ProcessState.ExitCode()
}

func (p *Process) signal(s syscall.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(s); err != nil {
		p.t.Errorf("%s has exited by itself: %v", p.label, err)
	}
}

// Stop sends s and expects a clean exit.
func (p *Process) Stop(s syscall.Signal) {
	p.t.Helper()
	p.signal(s)
	if status := p.Wait(); status != 0 {
		p.t.Errorf("%s: exit status %d after %v", p.label, status, s)
	}
}

// Kill is kill -9. It returns when the process is gone.
func (p *Process) Kill() {
	p.t.Helper()
	p.signal(syscall.SIGKILL)
	p.Wait()
}

// Freeze stops the process, with its sockets open.
func (p *Process) Freeze() { p.signal(syscall.SIGSTOP) }

// Thaw lets a frozen process go on.
func (p *Process) Thaw() { p.signal(syscall.SIGCONT) }

// finish ends the process and judges its log.
func (p *Process) finish() {
	if !p.ended {
		p.Kill()
	}
	log := p.Stderr()
	shown := log[max(0, len(log)-shownBytes):]
	if at := crash.FindStringIndex(log); at != nil {
		p.t.Errorf("%s raced or crashed", p.label)
		shown = log[at[0]:min(len(log), at[0]+shownBytes)]
	}
	if p.t.Failed() {
		p.t.Logf("%s: its output is kept in %s\n%s", p.label, p.dir, shown)
	} else if err := os.RemoveAll(p.dir); err != nil {
		p.t.Errorf("%v", err)
	}
}
