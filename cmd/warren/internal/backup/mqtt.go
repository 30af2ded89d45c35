package backup

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/internal/backupformat"
)

// An mqttPart is a file of the archive that holds a vhost's retained MQTT messages and its MQTT sessions.
type mqttPart struct {
	Vhost string `json:"vhost"`
	File  string `json:"part"`
	mqttTally
}

type mqttTally struct {
	Retained int64 `json:"retained"`
	Sessions int64 `json:"sessions"`
}

func (t *mqttTally) count(r *backupformat.MQTTRecord) {
	if r.Retained != nil {
		t.Retained++
	} else {
		t.Sessions++
	}
}

func (p *Progress) addMQTT(t mqttTally) {
	p.mqttRetained.Add(t.Retained)
	p.mqttSessions.Add(t.Sessions)
}

func mqttPath(vhost string) string { return management.Path("vhosts", vhost, "mqtt", "backup") }

func mqttError(vhost string, err error) error {
	return fmt.Errorf("the MQTT sessions and retained messages of vhost '%s': %w", vhost, err)
}

// takeMQTT writes a part for each vhost of the definitions that has anything.
func (t *taker) takeMQTT(ctx context.Context, definitions []byte) (parts []mqttPart, err error) {
	var defined struct{ Vhosts []struct{ Name string } }
	if err := json.Unmarshal(definitions, &defined); err != nil {
		return nil, err
	}
	for _, vhost := range defined.Vhosts {
		var p mqttPart
		err := withRetries(ctx, func() (err error) {
			p, err = t.copyMQTT(ctx, vhost.Name)
			return err
		})
		switch {
		case management.Status(err) == http.StatusNotFound: // the vhost has been deleted, or the node's release has no MQTT
		case err != nil:
			return nil, mqttError(vhost.Name, err)
		case p.File != "":
			parts = append(parts, p)
			t.progress.addMQTT(p.mqttTally)
		}
	}
	return parts, nil
}

func (t *taker) copyMQTT(ctx context.Context, vhost string) (p mqttPart, err error) {
	answer, err := t.api.Stream(ctx, management.Request{Method: http.MethodGet, Path: mqttPath(vhost)})
	if err != nil {
		return p, err
	}
	defer answer.Close()
	var file io.Writer
	for record, err := range backupformat.ReadMQTT(answer) {
		if err != nil {
			return p, err
		}
		if file == nil {
			t.parts++
			p = mqttPart{Vhost: vhost, File: fmt.Sprintf("mqtt/%d.cbor", t.parts)}
			file, err = t.zip.CreateHeader(&zip.FileHeader{Name: p.File, Method: zip.Deflate, Modified: time.Now()})
		}
		if err == nil {
			err = backupformat.WriteMQTT(file, record)
		}
		if err != nil {
			return p, writeError{err}
		}
		p.count(record)
	}
	return p, nil
}

func (a *Archive) readMQTT(p mqttPart, each func(*backupformat.MQTTRecord) error) error {
	file, err := a.zip.Open(p.File)
	if err != nil {
		return err
	}
	defer file.Close()
	for record, err := range backupformat.ReadMQTT(file) {
		if err == nil {
			err = each(record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *Archive) checkMQTT() error {
	for _, p := range a.manifest.MQTT {
		var found mqttTally
		err := a.readMQTT(p, func(r *backupformat.MQTTRecord) error {
			found.count(r)
			return nil
		})
		if err == nil && found != p.mqttTally {
			err = fmt.Errorf("there are %d and %d, and should be %d and %d", found.Sessions, found.Retained, p.Sessions, p.Retained)
		}
		if err != nil {
			return mqttError(p.Vhost, err)
		}
	}
	return nil
}

// restoreMQTT comes last, so that a session finds its queues and bindings. Single queues come without any of it.
func (a *Archive) restoreMQTT(ctx context.Context, api *management.Client, o Options, progress *Progress) error {
	for _, p := range a.manifest.MQTT {
		if len(o.Queues) > 0 || o.Vhost != "" && o.Vhost != p.Vhost {
			continue
		}
		if !o.DryRun {
			if err := a.sendMQTT(ctx, api, p); err != nil {
				return fmt.Errorf("the queues are restored, but not all of %w (%s)", mqttError(p.Vhost, err), afterFailure(o))
			}
		}
		progress.addMQTT(p.mqttTally)
	}
	return nil
}

func (a *Archive) sendMQTT(ctx context.Context, api *management.Client, p mqttPart) error {
	batch := new(bytes.Buffer)
	flush := func() error {
		header := http.Header{"Content-Type": {backupformat.ContentType}}
		_, err := api.Do(ctx, management.Request{Method: http.MethodPost, Path: mqttPath(p.Vhost), Body: batch.Bytes(), Header: header})
		batch = new(bytes.Buffer)
		return err
	}
	err := a.readMQTT(p, func(r *backupformat.MQTTRecord) error {
		if err := backupformat.WriteMQTT(batch, r); err != nil || batch.Len() < batchBytes {
			return err
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}
