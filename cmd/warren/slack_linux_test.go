//go:build !cgo

package main

import (
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestSlackReachesThreadsThatAlreadyRun(t *testing.T) {
	slack := make(chan time.Duration)
	go func() {
		runtime.LockOSThread()
		slack <- 0
		<-slack
		nanoseconds, _ := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
		slack <- time.Duration(nanoseconds)
	}()
	<-slack
	if err := setTimerSlack(); err != nil {
		t.Fatal(err)
	}
	slack <- 0
	if got := <-slack; got != timerSlack {
		t.Errorf("another thread has a slack of %v", got)
	}
}
