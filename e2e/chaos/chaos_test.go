//go:build linux

package main

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// asCommand makes the test binary be the chaos command.
const asCommand = "CHAOS_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	os.Exit(testcluster.Main(m.Run))
}

// chaos runs the command, and returns what it printed and whether it passed.
func chaos(t *testing.T, binary string, env []string, args ...string) (output string, ok bool) {
	cmd := exec.Command(os.Args[0], append([]string{"-binary", binary}, args...)...)
	cmd.Env = slices.Concat(os.Environ(), env, []string{asCommand + "=1"})
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	text, err := cmd.CombinedOutput()
	t.Logf("%s", text)
	return string(text), err == nil
}

func survives(t *testing.T, args ...string) {
	binary, err := testcluster.Binary()
	if err != nil {
		t.Fatal(err)
	}
	output, ok := chaos(t, binary, nil, append(args, "-duration", "0")...)
	if !ok {
		t.Fail()
	}
	if idle := regexp.MustCompile(`(?m)^(habits|keys|tx|workers|prepared|decided|rewinds|amqp10|qos 1|qos 2): +0\b`).FindString(output); idle != "" {
		t.Errorf("a workload did nothing: %s", idle)
	}
}

// The short run leaves out full disks, which need a user namespace that not every machine allows.
func TestShortRun(t *testing.T) {
	t.Parallel()
	survives(t, "-seed", "1", "-round", "16s", "-faults", "kill,kill-majority,kill-all,sigterm,freeze,wipe,halves,isolate-leader,bridge,one-way,slow")
}

// With other brokers, flapping links have left a prefetch window unacked for good, held by nobody. Here
// every message must reach a consumer that stays connected, and then no queue or channel may count any.
func TestFlappingLinksStrandNoDelivery(t *testing.T) {
	t.Parallel()
	survives(t, "-seed", "3", "-round", "12s", "-faults", "flapping")
}

// It takes both cores, so it runs before the parallel tests and not beside them.
func TestShortRunUnderHeavyLoad(t *testing.T) {
	survives(t, "-seed", "5", "-round", "10s", "-heavy", "-faults", "freeze,kill,halves,isolate-leader")
}
