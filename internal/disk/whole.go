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
