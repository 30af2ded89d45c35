package broker_test

import (
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker"
)

// request returns the status and the body of an answer that is a success, and otherwise "".
func request(t *testing.T, config *tls.Config, method, url string) string {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	must(t, err)
	r.SetBasicAuth("guest", "guest")
	response, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(r)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= 300 {
		return ""
	}
	return response.Status + string(body)
}

func TestEachTLSPortAsksItsOwnOfClients(t *testing.T) {
	config, authority := secured(t)
	config.TLSLoginFrom, config.DefaultUser, config.DefaultPassword = "san_dns", "app.example", "pw"
	config.HTTPS = broker.TLS{ClientCAFile: config.TLSClientCAFile, RequireClientCert: true}
	config.MetricsTLSAddr = "127.0.0.1:0"
	b, client := ready(t, config), issue(t, "app", authority)

	must(t, tryTLS(b, trusting(authority, client), external))
	for _, c := range []struct {
		address string
		own     *tls.Certificate
		served  bool
	}{
		{b.HTTPSAddr(), client, true}, {b.HTTPSAddr(), nil, false}, {b.HTTPSAddr(), issue(t, "app", nil), false}, {b.MetricsTLSAddr(), nil, true},
	} {
		if got := request(t, trusting(authority, c.own), "GET", "https://"+c.address+"/readyz"); (got != "") != c.served {
			t.Errorf("%+v gave %q", c, got)
		}
	}
}

func TestAVhostThatIsMadeLaterGetsTheDefaultQueueType(t *testing.T) {
	api := "http://" + ready(t, broker.Config{DataDir: t.TempDir(), DefaultQueueType: "quorum"}).HTTPAddr() + "/api/"
	request(t, nil, "PUT", api+"vhosts/later")
	for _, path := range []string{"vhosts/later", "vhosts/%2F", "overview"} {
		if got := request(t, nil, "GET", api+path); !strings.Contains(got, `"default_queue_type":"quorum"`) {
			t.Errorf("%s gave %q", path, got)
		}
	}
}

func TestCheckNamesABadSetting(t *testing.T) {
	dir := t.TempDir()
	for want, config := range map[string]broker.Config{
		"whole seconds":      {Heartbeat: 1500 * time.Millisecond},
		"number of channels": {ChannelMax: 1 << 16},
		"frame size":         {FrameMax: 1024},
		`"plain"`:            {AuthMechanisms: []string{"plain"}},
		`"/a b"`:             {HTTPPathPrefix: "/a b"},
		`"/.."`:              {MetricsPath: "/.."},
		"default queue type": {DefaultQueueType: "lazy"},
		"invalid read":       {DefaultRead: "("},
		"metrics over TLS":   {MetricsTLSAddr: "127.0.0.1:0"},
		"HTTPS":              {HTTPS: broker.TLS{RequireClientCert: true}},
		"no .json file":      {DefinitionsFile: dir},
		"cluster secret":     {Join: []string{"127.0.0.1"}},
	} {
		config.DataDir = dir
		if err := config.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
