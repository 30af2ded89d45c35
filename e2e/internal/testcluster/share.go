//go:build unix

package testcluster

import (
	"fmt"
	"os"
	"runtime"
	"slices"
)

// Share starts a cluster for a whole run of tests, from within Main. It returns
// run's exit status, or 1 if a node misbehaved.
func Share(size int, run func(*Cluster) int, options ...Option) int {
	var s suite
	done := make(chan struct{})
	go func() { // a goroutine of its own, for Fatalf to end
		defer close(done)
		if run(Start(&s, size, options...)) != 0 {
			s.failed = true
		}
	}()
	<-done
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	if s.failed {
		return 1
	}
	return 0
}

// suite stands in for a test where TestMain has none.
type suite struct {
	failed   bool
	cleanups []func()
}

func (s *suite) Helper()          {}
func (s *suite) Failed() bool     { return s.failed }
func (s *suite) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *suite) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *suite) Errorf(format string, args ...any) {
	s.Logf("FAIL: "+format, args...)
	s.failed = true
}

func (s *suite) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}
