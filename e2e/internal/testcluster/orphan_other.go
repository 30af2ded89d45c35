//go:build unix && !linux

package testcluster

import "syscall"

// dieWithParent can ask for nothing here: only the test's clean-up ends the process.
func dieWithParent() *syscall.SysProcAttr { return nil }
