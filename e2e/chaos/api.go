//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

var api = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// request calls the node's HTTP API. To delete what is gone is no error: an earlier call may have timed out, and yet worked.
func (n *node) request(method, path, content string) ([]byte, error) {
	request, err := http.NewRequest(method, "http://guest:guest@"+n.HTTPAddr+"/api/"+path, strings.NewReader(content))
	if err != nil {
		return nil, err
	}
	response, err := api.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if gone := method == http.MethodDelete && response.StatusCode == http.StatusNotFound; response.StatusCode >= 300 && !gone {
		return nil, fmt.Errorf("%s %s on %s: %s: %s", method, path, n.Name, response.Status, body)
	}
	return body, err
}

func (n *node) call(method, path string) error {
	_, err := n.request(method, path, "")
	return err
}

// query calls the API, and decodes its answer.
func query[Answer any](n *node, method, path, content string) (answer Answer, err error) {
	body, err := n.request(method, path, content)
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	return answer, err
}

func (n *node) revive() error { return n.call(http.MethodPost, "nodes/"+n.Name+"/revive") }

// channelsEmpty returns nil if no channel of any node counts an unacked delivery.
func (n *node) channelsEmpty() error {
	channels, err := query[[]struct {
		Name    string
		Unacked int `json:"messages_unacknowledged"`
	}](n, http.MethodGet, "channels", "")
	if err != nil {
		return err
	}
	if len(channels) == 0 {
		return errors.New("the consumers' channels are not listed")
	}
	for _, channel := range channels {
		if channel.Unacked > 0 {
			return fmt.Errorf("channel %s holds %d", channel.Name, channel.Unacked)
		}
	}
	return nil
}

func queuePath(name string) string { return "queues/%2F/" + name }

type queueStats struct {
	Prepared *int `json:"messages_prepared"` // nil if the queue has not reported
	GaveWay  int  `json:"retained_gave_way"`
}

func (n *node) queue(name string) (queueStats, error) {
	return query[queueStats](n, http.MethodGet, queuePath(name), "")
}

// nothingPrepared returns nil if no message waits in the queue for a decision, or for the end of its transaction.
func (n *node) nothingPrepared(queue string) error {
	switch stats, err := n.queue(queue); {
	case err != nil:
		return err
	case stats.Prepared == nil:
		return errors.New("the queue has no count of them")
	case *stats.Prepared > 0:
		return fmt.Errorf("it holds %d", *stats.Prepared)
	}
	return nil
}

// allDecided returns nil if no prepared ID waits for a decision.
func (n *node) allDecided() error {
	undecided, err := query[struct{ Items []struct{ ID string } }](n, http.MethodGet, "prepared/%2F", "")
	if err == nil && len(undecided.Items) > 0 {
		return fmt.Errorf("these are not: %v", undecided.Items)
	}
	return err
}

// rewind starts to copy all that a queue retains to another, and returns how many messages that is.
func (n *node) rewind(queue, target string) (messages int, err error) {
	started, err := query[struct{ Messages int }](n, http.MethodPost, queuePath(queue)+"/rewind", fmt.Sprintf(`{"since": 1, "target": %q}`, target))
	return started.Messages, err
}
