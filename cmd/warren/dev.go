package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/container"
	"github.com/warrenmq/warren/cmd/warren/internal/ctl"
	"github.com/warrenmq/warren/cmd/warren/internal/demo"
)

const (
	devNodes = len(ctl.DevNodes)
	// devHTTPOffset puts HTTP on 15672 when AMQP is on 5672.
	devHTTPOffset = 10000
	devMaxPort    = math.MaxUint16 - devHTTPOffset - (devNodes - 1)
	devPort       = 5672
)

// The first node's ports for MQTT and STOMP, when AMQP is on devPort. RabbitMQ's two for WebSocket are among the nodes' for HTTP.
const devMQTTPort, devSTOMPPort, devWebMQTTPort, devWebSTOMPPort = 1883, 61613, 15775, 15874

type devCluster struct {
	dir         string
	port        int
	demo        bool
	mqtt, stomp bool
	level       logLevel
}

func devCommand() *cobra.Command {
	dev := devCluster{level: logLevel{slog.LevelError}}
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a three-node cluster on this machine",
		Long: `Run a real three-node cluster in one process, on loopback, until Ctrl-C.
Queues and messages are kept between runs. Delete the data folder to start afresh.`,
		Example: `  warren dev

  # With a small shop at work, to look at in the console
  warren dev --demo

  # With MQTT on 1883 to 1885 and STOMP on 61613 to 61615, and both over WebSocket
  warren dev --mqtt --stomp

  # Beside another broker: AMQP on 5772 to 5774, HTTP on 15772 to 15774
  warren dev --port 5772`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return dev.run(cmd.Context(), cmd.OutOrStdout()) },
	}
	cmd.Flags().StringVar(&dev.dir, "data-dir", ctl.DevDataDir, "`folder` for the nodes' data and their secret")
	cmd.Flags().IntVar(&dev.port, "port", devPort, "first of the three AMQP ports, with HTTP 10000 above; the others move with it, and 0 picks free ones")
	cmd.Flags().BoolVar(&dev.demo, "demo", false, "run a small shop on the cluster, with faults for the console to show")
	cmd.Flags().BoolVar(&dev.mqtt, "mqtt", false, "serve MQTT too, also over WebSocket")
	cmd.Flags().BoolVar(&dev.stomp, "stomp", false, "serve STOMP too, also over WebSocket")
	dev.level.register(cmd.Flags())
	return cmd
}

func (d *devCluster) run(ctx context.Context, out io.Writer) error {
	if d.port < 0 || d.port > devMaxPort {
		return fmt.Errorf("--port must be between 0 and %d, not %d", devMaxPort, d.port)
	}
	if err := d.checkMovedPorts(); err != nil {
		return err
	}
	dir, err := container.Enter(d.dir, d.level.logger())
	if err != nil {
		return err
	}
	d.dir = dir
	nodes, err := d.start()
	if err != nil {
		return err
	}
	running, ctx := errgroup.WithContext(ctx)
	for _, node := range nodes {
		running.Go(func() error { return runUntilStopped(ctx, node) })
	}
	running.Go(func() error {
		if err := d.open(ctx, nodes, out); ctx.Err() == nil {
			return err
		}
		return nil // interrupted, or a failure that runUntilStopped reports
	})
	return running.Wait()
}

// open greets the user when the cluster is ready, and then runs the demo, if that is wanted.
func (d *devCluster) open(ctx context.Context, nodes []*broker.Broker, out io.Writer) error {
	var urls []string
	for _, node := range nodes {
		if err := node.AwaitReady(ctx); err != nil {
			return err
		}
		urls = append(urls, "amqp://guest:guest@"+node.AMQPAddr()+"/")
	}
	if d.demo {
		if err := demo.Open(ctx, urls[0]); err != nil {
			return fmt.Errorf("%w (--data-dir gives it a fresh cluster)", err)
		}
	}
	if _, err := io.WriteString(out, d.welcome(nodes, urls)); err != nil {
		return err
	}
	if d.demo {
		demo.Run(ctx, urls, d.level.logger())
	}
	return nil
}

// start starts all the nodes or none. Their peer ports are whichever are free,
// so each joins those started before it.
func (d *devCluster) start() ([]*broker.Broker, error) {
	secret, err := d.secret()
	if err != nil {
		return nil, fmt.Errorf("cannot use the data folder: %w", err)
	}
	var nodes []*broker.Broker
	var join []string
	for i, name := range ctl.DevNodes {
		node, err := broker.Start(broker.Config{
			Name: name, DataDir: filepath.Join(d.dir, name),
			AMQPAddr: d.address(i), HTTPAddr: d.address(devHTTPOffset + i),
			MQTTAddr: d.addressIf(d.mqtt, devMQTTPort+i), WebMQTTAddr: d.addressIf(d.mqtt, devWebMQTTPort+i),
			STOMPAddr: d.addressIf(d.stomp, devSTOMPPort+i), WebSTOMPAddr: d.addressIf(d.stomp, devWebSTOMPPort+i),
			Join: join, BootstrapExpect: devNodes, ClusterSecret: secret,
			Logger: d.level.logger().With("node", name),
		})
		if err != nil {
			for _, started := range nodes {
				_ = started.Close() // the first fault is the one to report
			}
			if _, network := errors.AsType[*net.OpError](err); network {
				err = fmt.Errorf("%w (--port moves the ports)", err)
			}
			return nil, err
		}
		nodes, join = append(nodes, node), append(join, node.GossipAddr())
	}
	return nodes, nil
}

func (d *devCluster) address(offset int) string {
	if d.port == 0 {
		return "127.0.0.1:0"
	}
	return "127.0.0.1:" + strconv.Itoa(d.port+offset)
}

// checkMovedPorts fails if the ports of MQTT or STOMP would move out of range with those of AMQP.
func (d *devCluster) checkMovedPorts() error {
	const top = devPort + math.MaxUint16 - (devNodes - 1)
	const lowestForMQTT, highestForMQTT, highestForSTOMP = devPort - devMQTTPort + 1, top - devWebMQTTPort, top - devSTOMPPort
	switch {
	case d.port == 0:
	case d.mqtt && (d.port < lowestForMQTT || d.port > highestForMQTT):
		return fmt.Errorf("with --mqtt, --port must be 0 or between %d and %d, not %d", lowestForMQTT, highestForMQTT, d.port)
	case d.stomp && d.port > highestForSTOMP:
		return fmt.Errorf("with --stomp, --port must be at most %d, not %d", highestForSTOMP, d.port)
	}
	return nil
}

// addressIf moves a port as far as the AMQP ports have moved.
func (d *devCluster) addressIf(wanted bool, port int) string {
	if !wanted {
		return broker.None
	}
	return d.address(port - devPort)
}

// secret returns the cluster's secret, which the first run makes.
func (d *devCluster) secret() (string, error) {
	path := filepath.Join(d.dir, "secret")
	kept, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if secret := strings.TrimSpace(string(kept)); secret != "" {
		return secret, nil
	}
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return "", err
	}
	secret := rand.Text()
	return secret, os.WriteFile(path, []byte(secret+"\n"), 0o600)
}

func (d *devCluster) welcome(nodes []*broker.Broker, urls []string) string {
	var where string
	if d.dir != ctl.DevDataDir {
		where = " --data-dir " + d.dir
	}
	var text strings.Builder
	fmt.Fprintf(&text, "Warren is running on three nodes, with its data in %s\n\n", d.dir)
	for i, node := range nodes {
		fmt.Fprintf(&text, "  node%d  %s  http://%s/\n", i, urls[i], node.HTTPAddr())
		if listeners := protocolListeners(node); len(listeners) > 0 {
			fmt.Fprintf(&text, "         %s\n", devURLs(listeners))
		}
	}
	fmt.Fprintf(&text, "\nOpen the console at http://%s/ and log in as guest, password guest.\n", nodes[0].HTTPAddr())
	if d.demo {
		text.WriteString("A small shop is at work there, with a misrouted key, a hung consumer and dead letters to find,\n" +
			"a parcel whose scans are held up, a prepared refund to decide, and orders to trace and rewind.\n")
	} else {
		text.WriteString("With --demo, it has a small shop to show.\n")
	}
	fmt.Fprintf(&text, `
In another terminal, send a message through one node and receive it from another:

  %[1]s publish --url %[2]s --queue hello "Hi"
  %[1]s consume --url %[3]s --queue hello --count 1

From this folder, look at the cluster or put it under load:

  %[1]s ctl%[4]s list_queues
  %[1]s perf --url %[2]s

Ctrl-C stops the cluster.
`, os.Args[0], urls[0], urls[1], where)
	return text.String()
}

func devURLs(listeners []clientListener) string {
	var urls []string
	for _, l := range listeners {
		if strings.HasPrefix(l.name, "web-") {
			urls = append(urls, "ws://"+l.address+"/ws")
		} else {
			urls = append(urls, l.name+"://"+l.address)
		}
	}
	return strings.Join(urls, "  ")
}
