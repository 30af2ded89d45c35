//go:build deploy

package deploy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// awaitPods waits until so many pods exist, and all are ready and up to date.
func awaitPods(t *testing.T, count string) {
	t.Helper()
	awaitOutput(t, strings.Repeat(count+",", 3), `kubectl get statefulset warren --output go-template=`+
		`'{{if eq .metadata.generation .status.observedGeneration}}{{with .status}}{{.replicas}},{{.updatedReplicas}},{{.readyReplicas}},{{end}}{{end}}'`)
	run(t, "kubectl wait --for condition=Ready --timeout %v pods --selector app.kubernetes.io/name=warren", patience)
}

// A role is what a node has of the queues.
type role struct {
	Name              string
	Running           bool
	Leaders, Replicas int
}

// awaitSpread waits until a cluster has so many members, all running, and each of the leaders leads a queue.
func awaitSpread(t *testing.T, api string, members int, leaders ...string) {
	t.Helper()
	eventually(t, func() error {
		roles, err := getJSON[[]role](api + "/api/replication/nodes")
		if err != nil {
			return err
		}
		working, replicas := 0, 0
		for _, r := range roles {
			replicas += r.Replicas
			if r.Running && r.Replicas > 0 && (r.Leaders > 0 || !slices.Contains(leaders, r.Name)) {
				working++
			}
		}
		if len(roles) != members || working != members || replicas != 3*queues {
			return fmt.Errorf("the queues are not spread over %d nodes: %+v", members, roles)
		}
		t.Logf("%+v", roles)
		return nil
	})
}

// enterNamespace makes a namespace and its Secret as docs/deploy.md says. Its pods end with the test.
func enterNamespace(t *testing.T, name string) {
	run(t, `kubectl create namespace %s
		kubectl label namespace %[1]s pod-security.kubernetes.io/enforce=restricted pod-security.kubernetes.io/warn=restricted
		kubectl config set-context --current --namespace %[1]s
		kubectl create secret generic warren --from-literal cluster-secret=$(openssl rand -hex 32) --from-literal admin-password=$(openssl rand -hex 16)`, name)
	t.Cleanup(func() { run(t, "kubectl delete statefulsets,jobs --all --cascade=foreground --timeout %v", patience) })
	logOnFailure(t, `kubectl get pods,pvc --output wide; kubectl get events | tail -30
		kubectl logs --selector app.kubernetes.io/name --all-containers --ignore-errors --prefix --tail 30`)
}

func adminLogin(t *testing.T) string {
	return "admin:" + run(t, "kubectl get secret warren --output go-template='{{index .data \"admin-password\" | base64decode}}'")
}

func TestKubernetes(t *testing.T) {
	enterNamespace(t, "warren")
	// The last release's objects come first, since Kubernetes refuses many changes to a StatefulSet that exists.
	run(t, "kubectl apply -f e2e/deploy/testdata/kubernetes-42d9be6.yaml")
	awaitPods(t, "3")
	if _, err := try("kubectl run lax --image warren --dry-run=server"); err == nil || !strings.Contains(err.Error(), "violates PodSecurity") {
		t.Fatalf("the restricted level is not in force: %v", err)
	}

	service := adminLogin(t) + "@" + run(t, "kubectl get service warren --output jsonpath={.spec.clusterIP}")
	api := "http://" + service + ":15672"
	p := startPublisher(t, "amqp://"+service+"/")
	awaitOutput(t, "q9", "kubectl exec warren-0 -- rabbitmqctl list_queues")

	step(t, "rolling update", func(t *testing.T) {
		keepRunning(t, 2)
		run(t, "kubectl apply --warnings-as-errors -k deploy/kubernetes-one-machine")
		run(t, "kubectl set resources statefulset warren --requests cpu=100m,memory=256Mi") // so that five fit on a small machine
		awaitPods(t, "3")
		p.advance(t)
	})

	step(t, "rolling update with a pod down", func(t *testing.T) {
		keepRunning(t, 2)
		run(t, "kubectl cordon rig; kubectl delete pod warren-0; kubectl rollout restart statefulset warren")
		awaitOutput(t, "not stopping until another node is back", "kubectl logs warren-2")
		p.advance(t)
		_, err := try(`echo '{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "warren-1"}}' |
			kubectl create --raw /api/v1/namespaces/warren/pods/warren-1/eviction -f -`)
		if err == nil || !strings.Contains(err.Error(), "disruption budget") {
			t.Fatalf("evicting another pod gives %v", err)
		}
		run(t, "kubectl uncordon rig")
		awaitPods(t, "3")
		p.advance(t)
	})

	step(t, "wait ended by stopping the rest", func(t *testing.T) {
		run(t, "kubectl cordon rig; kubectl delete pod warren-0; kubectl delete pod warren-2 --wait=false")
		awaitOutput(t, "not stopping until another node is back", "kubectl logs warren-2")
		run(t, "kubectl delete pod warren-1 --timeout %v", patience)
		awaitOutput(t, "Pending Pending Pending", "kubectl get pods --output jsonpath={.items[*].status.phase}")
		run(t, "kubectl uncordon rig")
		p.advance(t)
		awaitPods(t, "3")
	})

	step(t, "pod deleted", func(t *testing.T) {
		const address = "kubectl get pod warren-1 --output jsonpath={.status.podIP}"
		before := run(t, address)
		run(t, "kubectl delete pod warren-1 --grace-period 1")
		p.advance(t)
		awaitPods(t, "3")
		if run(t, address) == before {
			t.Fatalf("the new pod has the old address, %s", before)
		}
	})

	step(t, "volume deleted", func(t *testing.T) {
		const volume = "kubectl get pvc data-warren-0 --output jsonpath={.spec.volumeName}"
		before := run(t, volume)
		run(t, "kubectl delete pvc data-warren-0 --wait=false; kubectl delete pod warren-0")
		p.advance(t)
		awaitPods(t, "3")
		if run(t, volume) == before {
			t.Fatalf("the new pod has the old volume, %s", before)
		}
	})

	step(t, "scale to five", func(t *testing.T) {
		run(t, "kubectl scale statefulset warren --replicas 5")
		awaitPods(t, "5")
		awaitSpread(t, api, 5, "warren-3", "warren-4")
		run(t, "kubectl exec warren-0 -- rabbitmqctl rebalance")
		awaitSpread(t, api, 5, "warren-0", "warren-1", "warren-2", "warren-3", "warren-4")
		p.advance(t)
	})

	step(t, "scale back", func(t *testing.T) {
		run(t, `kubectl exec warren-0 -- rabbitmqctl forget_cluster_node warren-4
			kubectl exec warren-0 -- rabbitmqctl forget_cluster_node warren-3
			kubectl scale statefulset warren --replicas 3
			kubectl delete pvc data-warren-3 data-warren-4`)
		awaitPods(t, "3")
		awaitSpread(t, api, 3, "warren-0", "warren-1", "warren-2")
		p.advance(t)
	})

	step(t, "all deleted and applied again", func(t *testing.T) {
		run(t, "kubectl delete statefulset warren; kubectl wait --for delete --timeout %v pods --all", patience)
		run(t, "kubectl apply -k deploy/kubernetes-one-machine")
		awaitPods(t, "3")
		p.advance(t)
	})

	p.audit(t)
}
