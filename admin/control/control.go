// Package control opens the Unix socket in a node's data folder, on which the
// node serves its HTTP API with no login. Only the folder's owner can connect.
package control

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
)

const (
	socketName = "control.sock"
	// stageName is a private folder in which the socket is made, so that nobody
	// can connect before it has its permissions.
	stageName = "control.new"
	// maxPathBytes fits sun_path on every system: Linux has 108 bytes, macOS 104.
	maxPathBytes = 103
)

// Dial connects to the node that runs on a data folder.
func Dial(ctx context.Context, dataDir string) (conn net.Conn, err error) {
	err = withShortPath(dataDir, func(path string) (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return err
	})
	return conn, err
}

// Listen makes the socket, in place of any that an earlier run left. The caller
// must hold the data folder's lock until it has closed the listener.
func Listen(dataDir string) (net.Listener, error) {
	stage := filepath.Join(dataDir, stageName)
	if err := errors.Join(os.RemoveAll(stage), os.Mkdir(stage, 0o700)); err != nil {
		return nil, err
	}
	defer os.RemoveAll(stage)

	l := &listener{path: filepath.Join(dataDir, socketName)}
	err := withShortPath(stage, func(path string) (err error) {
		l.UnixListener, err = net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
		return err
	})
	if err != nil {
		return nil, err
	}
	l.SetUnlinkOnClose(false)
	staged := filepath.Join(stage, socketName)
	err = os.Chmod(staged, 0o600)
	if err == nil {
		err = os.Rename(staged, l.path)
	}
	if err != nil {
		_ = l.UnixListener.Close()
		return nil, err
	}
	return l, nil
}

type listener struct {
	*net.UnixListener
	path string
}

func (l *listener) Close() error {
	if err := l.UnixListener.Close(); err != nil {
		return err
	}
	_ = os.Remove(l.path) // if the socket stays, the next start replaces it
	return nil
}

// withShortPath calls use with a path to the socket in dir that fits a socket
// address. A deep folder is reached through a link that lasts for the call.
func withShortPath(dir string, use func(path string) error) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if path := filepath.Join(dir, socketName); len(path) <= maxPathBytes {
		return use(path)
	}
	temporary, err := os.MkdirTemp("", "warren")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temporary)
	link := filepath.Join(temporary, "d")
	if err := os.Symlink(dir, link); err != nil {
		return err
	}
	return use(filepath.Join(link, socketName))
}
