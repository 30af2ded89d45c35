//go:build links && unix

package links

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync"
)

const referenceScript = "../tools/rabbitmq-reference"

// reference is the one RabbitMQ node that all tests share. The first test that needs it starts it.
var reference referenceNode

type referenceNode struct {
	once   sync.Once
	dir    string
	offset int
	err    error
}

// start returns the node's addresses.
func (r *referenceNode) start() (amqpAddress, httpAddress string, err error) {
	r.once.Do(func() {
		if r.offset = *keptRabbitMQ; r.offset >= 0 {
			return
		}
		r.offset = 2000 + 10*rand.N(100) // which keeps its ports clear of the clusters', and of those that the kernel hands out
		if r.dir, r.err = os.MkdirTemp("", "warren-rabbitmq-"); r.err == nil {
			r.err = r.run("up", r.dir, "1", strconv.Itoa(r.offset))
		}
	})
	return fmt.Sprint("127.0.0.1:", 6672+r.offset), fmt.Sprint("127.0.0.1:", 16672+r.offset), r.err
}

func (r *referenceNode) stop() {
	if r.dir == "" {
		return
	}
	if err := r.run("down", r.dir); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	_ = os.RemoveAll(r.dir)
}

func (r *referenceNode) run(args ...string) error {
	cmd := exec.Command(referenceScript, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "EXTRAS=1"), os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("rabbitmq-reference %s: %w", args[0], err)
	}
	return nil
}
