//go:build unix

package testcluster

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

// Ports come in blocks from below the range that kernels hand out, so that no
// outgoing connection takes one while its node is down. Listening on a block's
// first port reserves the whole block against every other test process.
const (
	firstPort  = 20000
	blocks     = 500
	blockPorts = 8
)

// reservePorts returns count (under blockPorts) free loopback addresses that are the test's until it ends.
func reservePorts(t TB, count int) []string {
	t.Helper()
	for _, block := range rand.Perm(blocks) {
		addresses := make([]string, 1+count)
		for i := range addresses {
			addresses[i] = "127.0.0.1:" + strconv.Itoa(firstPort+block*blockPorts+i)
		}
		guard, err := net.Listen("tcp", addresses[0])
		if err != nil {
			continue
		}
		if checkFree(addresses[1:]) == nil {
			t.Cleanup(func() { _ = guard.Close() })
			return addresses[1:]
		}
		_ = guard.Close()
	}
	t.Fatalf("no block of ports from %d is free", firstPort)
	return nil
}

func checkFree(addresses []string) error {
	for _, address := range addresses {
		tcp, err := net.Listen("tcp", address)
		if err != nil {
			return err
		}
		udp, err := net.ListenPacket("udp", address)
		if err == nil {
			err = udp.Close()
		}
		if err := errors.Join(err, tcp.Close()); err != nil {
			return err
		}
	}
	return nil
}
