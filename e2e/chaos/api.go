//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

var api = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// request calls the node's HTTP API. To delete what is gone is no error: an earlier call may have timed out, and yet worked.
func (n *node) request(method, path string) ([]byte, error) {
	request, err := http.NewRequest(method, "http://guest:guest@"+n.HTTPAddr+"/api/"+path, nil)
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
	_, err := n.request(method, path)
	return err
}

func (n *node) revive() error { return n.call(http.MethodPost, "nodes/"+n.Name+"/revive") }

// channelsEmpty returns nil if no channel of any node counts an unacked delivery.
func (n *node) channelsEmpty() error {
	body, err := n.request(http.MethodGet, "channels")
	if err != nil {
		return err
	}
	var channels []struct {
		Name    string
		Unacked int `json:"messages_unacknowledged"`
	}
	if err := json.Unmarshal(body, &channels); err != nil {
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
