//go:build !linux

package main

func slackenTimers() error { return nil }
