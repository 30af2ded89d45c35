//go:build !linux

package container

import "errors"

var errNotLinux = errors.New(imageVariable + " is only for the image, which runs on Linux")

func chooseUser(_ string, usual account, _ []string) account { return usual }
func handOver(string, account) error                         { return errNotLinux }
func become(account) error                                   { return errNotLinux }
