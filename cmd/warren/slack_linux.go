package main

import (
	"os"
	"syscall"
	"time"
)

// timerSlack is how late the kernel may wake a sleeping thread. Its own default is 50 µs.
const timerSlack = 250 * time.Microsecond

// setTimerSlack calms the Go runtime's monitor thread, which naps for 20 µs at a time while any goroutine
// runs or waits for a sync. Under light load that is a quarter of a node's context switches, and on few
// cores confirms queue behind them. The scheduler's other naps grow too, but on balance confirms come sooner.
func setTimerSlack() error {
	if _, _, errno := syscall.AllThreadsSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(timerSlack), 0); errno != 0 {
		return os.NewSyscallError("prctl", errno) // as in every build with cgo
	}
	return nil
}
