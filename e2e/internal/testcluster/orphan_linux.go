package testcluster

import "syscall"

// dieWithParent has the kernel kill the process even if the test binary panics or is killed.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
