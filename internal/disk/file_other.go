//go:build !linux

package disk

func (f osFile) Allocate(size int64) error { return f.extend(size) }

func (osFile) Uncache() {}
