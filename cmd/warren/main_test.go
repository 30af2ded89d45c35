package main

import (
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/broker"
)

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

func TestListsMayHaveSpacesAndALastComma(t *testing.T) {
	var config broker.Config
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	registerNode(flags, &config)
	if err := flags.Set("founders", "a, b ,c,"); err != nil {
		t.Fatal(err)
	}
	if got := entries(config.Founders); !reflect.DeepEqual(got, []string{"a", "b", "c"}) {
		t.Errorf("got %q", got)
	}
}

func TestEveryFieldOfTheConfigHasAFlag(t *testing.T) {
	var config broker.Config
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	registerNode(flags, &config)
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Value.Set("1") != nil {
			_ = flag.Value.Set("1s") // only the file forms refuse both
		}
	})
	logins := config.Logins
	for _, part := range []reflect.Value{
		reflect.ValueOf(config), reflect.ValueOf(config.MQTT), reflect.ValueOf(config.STOMP),
		reflect.ValueOf(logins), reflect.ValueOf(logins.LDAP), reflect.ValueOf(logins.HTTP), reflect.ValueOf(logins.SignOn),
		reflect.ValueOf(logins.OAuth), reflect.ValueOf(logins.OAuth.ResourceServer), reflect.ValueOf(logins.OAuth.Provider),
	} {
		for field, value := range part.Fields() {
			if value.IsZero() && field.Name != "Logger" {
				t.Errorf("no flag sets %s of %s", field.Name, part.Type())
			}
		}
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	for _, program := range []string{"warren", "/bin/rabbitmqctl", "rabbitmq-plugins.exe"} {
		visit(commandFor(program))
	}
}

func TestDevRefusesAPortThatMovesOthersOutOfRange(t *testing.T) {
	for _, dev := range []devCluster{{port: 3789, mqtt: true}, {port: 55431, mqtt: true}, {port: 9593, stomp: true}} {
		if dev.checkMovedPorts() == nil {
			t.Errorf("%+v was accepted", dev)
		}
	}
	for _, dev := range []devCluster{{mqtt: true}, {port: 3790, mqtt: true}, {port: 55430, mqtt: true}, {port: 9592, stomp: true}} {
		if err := dev.checkMovedPorts(); err != nil {
			t.Errorf("%+v: %v", dev, err)
		}
	}
}
