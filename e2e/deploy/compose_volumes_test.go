//go:build deploy

package deploy

import (
	"strings"
	"testing"
)

// visit runs a node with some options of docker run, runs a command of rabbitmqctl on it, and removes it.
func visit(t *testing.T, options, command string) string {
	t.Helper()
	run(t, "docker run --detach --name visited %s warren", options)
	defer run(t, "docker stop visited; docker rm --volumes visited")
	if _, err := try("docker exec visited rabbitmqctl await_startup --timeout 60"); err != nil {
		t.Fatalf("%v\n%s", err, run(t, "docker logs visited 2>&1"))
	}
	status := run(t, "cat /proc/$(docker inspect --format '{{.State.Pid}}' visited)/task/*/status | grep -E '^(Uid|Gid|Groups|CapPrm):' | sort -u")
	for field := range strings.FieldsSeq(status) {
		if field == "0" || len(field) == 16 && strings.Trim(field, "0") != "" {
			t.Errorf("the node keeps some of root's rights:\n%s", status)
		}
	}
	return run(t, "docker exec visited rabbitmqctl %s", command)
}

func TestComposeVolumes(t *testing.T) {
	t.Chdir(t.TempDir())
	keeps := func(t *testing.T, first string, later ...string) {
		t.Helper()
		visit(t, first, "add_vhost kept")
		for _, options := range later {
			if vhosts := visit(t, options, "list_vhosts"); !strings.Contains(vhosts, "kept") {
				t.Errorf("with %s, the vhosts are %s", options, vhosts)
			}
		}
	}
	refuses := func(t *testing.T, options, want string) {
		t.Helper()
		if _, err := try("timeout 60 docker run --rm %s warren", options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %s, want a refusal with %q, got %v", options, want, err)
		}
	}

	t.Run("Warren's own", func(t *testing.T) {
		run(t, "install -d -o 65532 -g 65532 own")
		const own, restricted = "-v $PWD/own:/var/lib/warren", " --user 65532:65532 --cap-drop ALL --read-only"
		keeps(t, own+restricted, own, own+" -v unused:/var/lib/rabbitmq", "-v $PWD/own:/var/lib/rabbitmq", own+restricted)
		refuses(t, own+" --cap-drop ALL", `user: "65532:65532"`)
	})
	t.Run("both", func(t *testing.T) {
		keeps(t, "-v new:/var/lib/warren -v old:/var/lib/rabbitmq", "-v new:/var/lib/warren --user 65532")
	})
	t.Run("RabbitMQ's", func(t *testing.T) {
		const mq = "-v mq:/var/lib/rabbitmq"
		keeps(t, mq, mq+" -v added:/var/lib/warren", "-v mq:/var/lib/warren", mq+" --user rabbitmq")
		refuses(t, mq+" --user 1000", "permission denied")
		visit(t, "-v other:/var/lib/warren", "status")
		refuses(t, mq+" -v other:/var/lib/warren", "mount only")
	})
	t.Run("a key of another user is added", func(t *testing.T) {
		const data = "-v $PWD/data:/var/lib/rabbitmq"
		const tls = " -v $PWD/certs:/certs:ro -e WARREN_TLS_CERT_FILE=/certs/server_certificate.pem -e WARREN_TLS_KEY_FILE=/certs/server_key.pem"
		run(t, "%s", makeCertificates)
		if _, err := try("docker run --rm %s warren check-config", tls); err == nil || !strings.Contains(err.Error(), "permission denied") {
			t.Errorf("with a key that only root can read, check-config gives %v", err)
		}
		run(t, "chown 100:101 certs/server_key.pem")
		keeps(t, data, data+tls)
		run(t, "chown 0:2000 certs/server_key.pem; chmod 640 certs/server_key.pem")
		visit(t, data+tls, "check_port_listener 5671")
	})
	t.Run("RABBITMQ_MNESIA_BASE", func(t *testing.T) {
		const options = "-v elsewhere:/data -e RABBITMQ_MNESIA_BASE=/data/mnesia"
		keeps(t, options, options)
	})
}
