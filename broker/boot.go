package broker

import "errors"

var errBooting = errors.New("starting: setting up users and definitions")

// booted reports whether the cluster has its first users and the definitions file is imported.
func (b *Broker) booted() bool {
	select {
	case <-b.boot:
		return true
	default:
		return false
	}
}

func (b *Broker) setUp() { close(b.boot) }
