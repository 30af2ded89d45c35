//go:build deploy

package deploy

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const chart = "warren deploy/helm --values e2e/deploy/testdata/chart-values.yaml"

// makeCertificate issues the Secret tls for the Service's name, from an authority whose certificate it returns.
func makeCertificate(t *testing.T, host string) (authority string) {
	dir := t.TempDir()
	run(t, `cd %s
		new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1'
		$new -subj /CN=authority -keyout ca.key -out ca.crt
		$new -subj /CN=warren -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:%s -keyout tls.key -out tls.crt
		kubectl create secret tls tls --cert tls.crt --key tls.key`, dir, host)
	return filepath.Join(dir, "ca.crt")
}

// runBackup runs a CronJob's job now, and returns the output of its last container.
func runBackup(t *testing.T, job, schedule string) string {
	t.Helper()
	run(t, "kubectl create job %s --from cronjob/warren-backup-%s", job, schedule)
	run(t, "kubectl wait --for condition=Complete --timeout %v job/%s", patience, job)
	return run(t, "kubectl logs job/%s", job)
}

func TestKubernetesChart(t *testing.T) {
	const host = "warren.chart.svc"
	enterNamespace(t, "chart")
	authority := makeCertificate(t, host)
	run(t, "kubectl apply -f e2e/deploy/testdata/chart-prerequisites.yaml; kubectl wait --for condition=Established crd --all")

	step(t, "no two pods on one machine", func(t *testing.T) {
		run(t, "helm lint --strict deploy/helm; helm install %s", chart)
		awaitOutput(t, "2", `kubectl get pods --output jsonpath='{range .items[*]}{.status.conditions[*].message}{"\n"}{end}' |
			grep -c "didn't match pod topology spread constraints"`)
		run(t, "helm uninstall warren; kubectl wait --for delete --timeout %v pods --all", patience)
	})

	run(t, "helm install %s --set spread.machines=1", chart)
	awaitPods(t, "3")
	login, address := adminLogin(t), run(t, "kubectl get service warren --output jsonpath={.spec.clusterIP}")
	p := startPublisher(t, fmt.Sprintf("amqps://%s@%s/?cacertfile=%s&server_name_indication=%s", login, address, authority, host))
	pod := run(t, "kubectl get pod warren-0 --output jsonpath={.status.podIP}")

	step(t, "only TLS", func(t *testing.T) {
		for port, open := range map[string]bool{
			"5671": true, "15671": true, "8883": true, "61614": true, "15676": true, "15673": true,
			"5672": false, "15672": false, "1883": false, "61613": false, "15675": false, "15674": false,
		} {
			conn, err := net.DialTimeout("tcp", net.JoinHostPort(pod, port), 10*time.Second)
			if err == nil {
				conn.Close()
			}
			if open != (err == nil) {
				t.Errorf("connecting to port %s gives %v", port, err)
			}
		}
	})

	step(t, "zone from the machine's label", func(t *testing.T) {
		awaitOutput(t, `"zones":{"warren-0":"east","warren-1":"east","warren-2":"east"}`,
			"kubectl exec warren-0 -- warren ctl cluster_status --formatter json | tr -d ' \n'")
	})

	step(t, "monitoring", func(t *testing.T) {
		selector := run(t, `kubectl get servicemonitor warren --output go-template='{{range $k, $v := .spec.selector.matchLabels}}{{$k}}={{$v}},{{end}}'`)
		awaitOutput(t, "metrics 15692 3", `kubectl get endpoints --selector `+strings.TrimSuffix(selector, ",")+
			` --output go-template='{{range .items}}{{range .subsets}}{{range .ports}}{{.name}} {{.port}} {{end}}{{len .addresses}}{{end}}{{end}}'`)
		rules := filepath.Join(t.TempDir(), "rules.json")
		source, err := os.ReadFile("deploy/monitoring/alerts.yml")
		must(t, err)
		want := fmt.Sprintf("%d rules found", strings.Count(string(source), "- alert:")+strings.Count(string(source), "- record:"))
		if got := run(t, "kubectl get prometheusrule warren --output jsonpath={.spec} >%s; promtool check rules %[1]s", rules); !strings.Contains(got, want) {
			t.Errorf("want %s, and promtool says: %s", want, got)
		}
	})

	step(t, "backup", func(t *testing.T) {
		p.advance(t)
		runBackup(t, "first", "daily")
		runBackup(t, "second", "daily")
		volume := run(t, "kubectl get pv $(kubectl get pvc backups --output jsonpath={.spec.volumeName}) --output jsonpath={.spec.local.path}")
		if files := run(t, "ls -A %s", volume); files != "daily.zip" {
			t.Fatalf("the volume holds %q", files)
		}
		run(t, "kubectl delete jobs --all --cascade=foreground")
	})

	// The only image here is Warren's, so the upload is a restore into a node of its own.
	step(t, "upgrade, and a backup that is handed on", func(t *testing.T) {
		keepRunning(t, 2)
		upload := fmt.Sprintf(`{"image": "warren", "imagePullPolicy": "Never", "args": ["restore", "$(BACKUP_FILE)", "--url", "http://%s@copy-warren:15672"]}`, login)
		run(t, "helm upgrade %s --set spread.machines=1,tls.keepPlain=true,backup.claimName= --set-json 'backup.upload=%s'", chart, upload)
		awaitPods(t, "3")
		p.advance(t)
		run(t, "helm install copy deploy/helm --set replicas=1,secretName=warren,resources.requests.cpu=50m --wait --timeout %v", patience)
		run(t, "kubectl wait --for condition=Ready --timeout %v pod/copy-warren-0", patience)
		confirmed := p.confirmed.Load()
		t.Log(runBackup(t, "third", "weekly"))
		restored := &publisher{stop: func() {}, urls: []string{
			"amqp://" + login + "@" + run(t, "kubectl get service copy-warren --output jsonpath={.spec.clusterIP}"),
		}}
		restored.confirmed.Store(confirmed)
		restored.audit(t)
	})

	p.audit(t)
}
