//go:build linux

package network

import (
	"encoding/binary"
	"fmt"
	"net"
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// dialler returns which of the processes holds the far end of a loopback connection, or -1.
func dialler(c *net.TCPConn, pids []int) int {
	inode, ok := socketInode(c.RemoteAddr().(*net.TCPAddr), c.LocalAddr().(*net.TCPAddr))
	if !ok {
		return -1
	}
	return slices.IndexFunc(pids, func(pid int) bool {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return false
		}
		files, _ := process.FileDescriptorTargets()
		return slices.Contains(files, fmt.Sprintf("socket:[%d]", inode))
	})
}

// socketID is the kernel's inet_diag_sockid.
type socketID struct {
	LocalPort, RemotePort [2]byte
	Local, Remote         [16]byte
	Interface             uint32
	Cookie                uint64
}

// socketInode asks the kernel for one socket, as sock_diag(7) describes. Reading /proc/net/tcp would walk
// all sockets of the machine, which takes longer than the failover that is under test.
func socketInode(local, remote *net.TCPAddr) (inode uint32, ok bool) {
	request := struct {
		Header                        unix.NlMsghdr
		Family, Protocol, Extended, _ uint8
		States                        uint32
		ID                            socketID
	}{Family: unix.AF_INET, Protocol: unix.IPPROTO_TCP, States: ^uint32(0), ID: socketID{Cookie: ^uint64(0)}}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	binary.BigEndian.PutUint16(request.ID.LocalPort[:], uint16(local.Port))
	binary.BigEndian.PutUint16(request.ID.RemotePort[:], uint16(remote.Port))
	copy(request.ID.Local[:], local.IP.To4())
	copy(request.ID.Remote[:], remote.IP.To4())

	kernel, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0, false
	}
	defer unix.Close(kernel)
	buffer := make([]byte, 1024)
	size, _ := binary.Encode(buffer, binary.NativeEndian, request)
	if _, err := unix.Write(kernel, buffer[:size]); err != nil {
		return 0, false
	}
	if size, err = unix.Read(kernel, buffer); err != nil {
		return 0, false
	}
	var response struct {
		Header unix.NlMsghdr
		_      [4]uint8
		_      socketID
		_      [4]uint32
		Inode  uint32
	}
	_, err = binary.Decode(buffer[:size], binary.NativeEndian, &response)
	return response.Inode, err == nil && response.Header.Type == unix.SOCK_DIAG_BY_FAMILY
}
