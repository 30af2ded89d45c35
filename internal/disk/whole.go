package disk

import (
	"errors"
	"io"
	"path/filepath"
)

// ScratchSuffix ends the name of a file that is being written to replace another.
const ScratchSuffix = ".new"

// ReadFile reads a whole file, from the device if the system agrees to drop its cached copy.
func ReadFile(files FS, path string) ([]byte, error) {
	file, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	file.Uncache()
	data := make([]byte, size)
	n, err := file.ReadAt(data, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data[:n], nil
}

// Rewrite writes a stretch of a file again as it reads now, so that the next Sync covers it even if an earlier
// one has failed. It stops at the file's end. A power cut meanwhile harms nothing that was durable.
func Rewrite(file File, from, to int64) error {
	const pieceBytes = 256 << 10
	buffer := make([]byte, min(max(to-from, 0), pieceBytes))
	for offset := from; offset < to; offset += pieceBytes {
		n, err := file.ReadAt(buffer[:min(to-offset, pieceBytes)], offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if n == 0 {
			break
		}
		if _, err := file.WriteAt(buffer[:n], offset); err != nil {
			return err
		}
	}
	return nil
}

// ReplaceFile gives a file new content, durably. A power cut leaves either the old content or the new.
func ReplaceFile(files FS, path string, data []byte) error {
	file, err := files.Create(path + ScratchSuffix)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, 0)
	if err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := files.Rename(path+ScratchSuffix, path); err != nil {
		return err
	}
	return files.SyncDir(filepath.Dir(path))
}
