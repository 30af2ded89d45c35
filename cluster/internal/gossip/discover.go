package gossip

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	minDiscoverDelay  = 50 * time.Millisecond
	maxDiscoverDelay  = 2 * time.Second
	secretLogInterval = 10 * time.Minute
)

// ParseSeed splits a seed into its host and its port, which is 0 if it names none.
func ParseSeed(seed string) (host string, port uint16, err error) {
	host, portText, err := net.SplitHostPort(seed)
	if err != nil {
		host = strings.Trim(seed, "[]")
		if _, err := netip.ParseAddr(host); err == nil || host != "" && !strings.Contains(host, ":") {
			return host, 0, nil
		}
	}
	number, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || host == "" || number == 0 {
		return "", 0, fmt.Errorf("cannot join %q: want a host, or host:port", seed)
	}
	return host, uint16(number), nil
}

// discover joins whoever is missing, for ever: memberlist by itself gives up on a
// node after half a minute, so a longer partition would never heal.
func (g *Gossip) discover(ctx context.Context) {
	for delay := minDiscoverDelay; ; delay = min(2*delay, maxDiscoverDelay) {
		// Failures are usual here. Founding reports those that hold it up.
		addresses, _ := g.resolveSeeds(ctx)
		for _, c := range g.peers() {
			addresses = append(addresses, c.Gossip)
		}
		for _, c := range g.Present() {
			if g.config.Mesh.Peer(c.Node).Alive {
				addresses = slices.DeleteFunc(addresses, func(address string) bool { return address == c.Gossip })
			}
		}
		_ = g.join(addresses)
		g.remember()
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return
		}
	}
}

// JoinSeeds succeeds if every address of every seed answers now. Those nodes are then present.
func (g *Gossip) JoinSeeds(ctx context.Context) error {
	addresses, err := g.resolveSeeds(ctx)
	if err != nil {
		return err
	}
	return g.join(addresses)
}

// resolveSeeds returns the addresses that it finds, also beside an error.
func (g *Gossip) resolveSeeds(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	found := make([][]string, len(g.config.Seeds))
	failures := make([]error, len(g.config.Seeds))
	var lookups sync.WaitGroup
	for i, seed := range g.config.Seeds {
		lookups.Go(func() { found[i], failures[i] = g.resolve(ctx, seed) })
	}
	lookups.Wait()
	return slices.Concat(found...), errors.Join(failures...)
}

func (g *Gossip) resolve(ctx context.Context, seed string) ([]string, error) {
	host, port, err := ParseSeed(seed)
	if err != nil {
		return nil, err
	}
	if port == 0 {
		port = g.address.Port()
	}
	// Only the family that this node advertises: "localhost" also names ::1,
	// where nobody would answer, and founding waits for every address.
	network := "ip6"
	if _, err := netip.ParseAddr(host); err == nil {
		network = "ip"
	} else if g.address.Addr().Is4() {
		network = "ip4"
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, network, host)
	var addresses []string
	for _, ip := range ips {
		addresses = append(addresses, netip.AddrPortFrom(ip.Unmap(), port).String())
	}
	return addresses, err
}

// join exchanges state with all addresses at once, so that a silent one delays no other.
func (g *Gossip) join(addresses []string) error {
	slices.Sort(addresses)
	addresses = slices.Compact(addresses)
	failures := make([]error, len(addresses))
	var joins sync.WaitGroup
	for i, address := range addresses {
		joins.Go(func() {
			if _, err := g.list.Join([]string{address}); err != nil {
				failures[i] = g.explain(address, err)
			}
		})
	}
	joins.Wait()
	return errors.Join(failures...)
}

// explain returns the error for a failed join, and logs a wrong secret. memberlist's errors are text only.
func (g *Gossip) explain(address string, err error) error {
	if !strings.Contains(strings.ToLower(err.Error()), "no installed keys could decrypt") {
		return fmt.Errorf("%s does not answer", address)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.secretLogged.IsZero() || time.Since(g.secretLogged) > secretLogInterval {
		g.secretLogged = time.Now()
		own := g.config.Keys.Fingerprints
		g.config.Logger.Error("wrong cluster secret: this node and another do not accept each other's",
			"address", address, "uses", own.Used, "also_accepts", own.Accepted)
	}
	return fmt.Errorf("%s turns this node away", address)
}
