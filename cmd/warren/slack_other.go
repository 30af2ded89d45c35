//go:build !linux

package main

func setTimerSlack() error { return nil }
