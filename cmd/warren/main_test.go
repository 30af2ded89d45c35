package main

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker"
)

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		`{"plain": "a\b"} 你好 �`: `{"plain": "a\b"} 你好 �`,
		"\x1b[2J\a\r\n\t\x7f":   `\x1b[2J\a\r\n\t\x7f`,
		"\u009b\u202e\xff\x9b":  `\u009b\u202e\xff\x9b`,
	} {
		if got := escape(text); got != want {
			t.Errorf("escape(%q) = %q, want %q", text, got, want)
		}
	}
	if got := oneLine(errors.Join(errors.New("a"), errors.New("b\x1b"))); got != `a; b\x1b` {
		t.Errorf("oneLine gave %q", got)
	}
}

func TestVariablesFillWhatFlagsLeaveOut(t *testing.T) {
	t.Setenv("WARREN_NAME", "variable")
	t.Setenv("WARREN_JOIN", "a:1,b:2")
	flags := serveCommand().Flags()
	if err := errors.Join(flags.Parse([]string{"--name", "flag"}), applyEnvironment(flags)); err != nil {
		t.Fatal(err)
	}
	name, _ := flags.GetString("name")
	join, _ := flags.GetStringSlice("join")
	if name != "flag" || !slices.Equal(join, []string{"a:1", "b:2"}) {
		t.Errorf("got name %q and join %q", name, join)
	}

	t.Setenv("WARREN_BOOTSTRAP_EXPECT", "three")
	if err := applyEnvironment(serveCommand().Flags()); err == nil || !strings.Contains(err.Error(), "WARREN_BOOTSTRAP_EXPECT") {
		t.Errorf("a bad variable gave %v", err)
	}
}

func TestPeerPortsStayOnLoopbackWithoutPeers(t *testing.T) {
	for _, c := range []struct {
		config      broker.Config
		rpc, gossip string
	}{
		{broker.Config{}, "127.0.0.1:7672", "127.0.0.1:8672"},
		{broker.Config{BootstrapExpect: 1}, "127.0.0.1:7672", "127.0.0.1:8672"},
		{broker.Config{BootstrapExpect: 3}, "0.0.0.0:7672", "0.0.0.0:8672"},
		{broker.Config{ClusterSecret: "for nodes to come"}, "0.0.0.0:7672", "0.0.0.0:8672"},
		{broker.Config{Join: []string{"peer"}, RPCAddr: "host:1"}, "host:1", "0.0.0.0:8672"},
	} {
		if got := withPeerAddresses(c.config); got.RPCAddr != c.rpc || got.GossipAddr != c.gossip {
			t.Errorf("%+v: got %s and %s", c, got.RPCAddr, got.GossipAddr)
		}
	}
}
