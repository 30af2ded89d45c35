// Package backup copies a running cluster's definitions and messages to a file, and from there into another.
//
// The file is a ZIP archive, so every part has a checksum, a cut-off file is no archive at all, and
// common tools can look inside. Its manifest is written last, and names the parts that are whole.
package backup

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/internal/backupformat"
)

const (
	formatVersion   = 1
	manifestPart    = "manifest.json"
	definitionsPart = "definitions.json"
)

type manifest struct {
	Version int       `json:"version"`
	Began   time.Time `json:"began"`
	Parts   []part    `json:"queues"` // those of one queue follow each other, oldest first
}

// queues lists those that have messages.
func (m manifest) queues() (names []queueName) {
	for _, p := range m.Parts {
		names = append(names, p.queueName)
	}
	return slices.Compact(names)
}

// A part is a file of the archive that holds messages of one queue.
type part struct {
	queueName
	File     string `json:"part"`
	Messages int64  `json:"messages"`
}

type queueName struct {
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
}

func (q queueName) String() string { return fmt.Sprintf("queue '%s' in vhost '%s'", q.Name, q.Vhost) }

func (q queueName) path() string { return management.Path("queues", q.Vhost, q.Name, "backup") }

// Progress counts what has been copied. It may be read meanwhile.
type Progress struct{ queues, allQueues, messages, bytes atomic.Int64 }

func (p *Progress) String() string {
	return fmt.Sprintf("%d of %d queues, %s messages, %s", p.queues.Load(), p.allQueues.Load(),
		humanize.Comma(p.messages.Load()), humanize.IBytes(uint64(p.bytes.Load())))
}

func (p *Progress) add(messages, bodyBytes int64) {
	p.messages.Add(messages)
	p.bytes.Add(bodyBytes)
}

// An Archive is a backup that has been read through once, and found whole.
type Archive struct {
	zip         *zip.ReadCloser
	manifest    manifest
	definitions []byte
}

// Open checks a backup from end to end.
func Open(name string) (*Archive, error) {
	file, err := zip.OpenReader(name)
	if errors.Is(err, zip.ErrFormat) {
		return nil, fmt.Errorf("%s is not a backup, or is cut off", name)
	} else if err != nil {
		return nil, err
	}
	a := &Archive{zip: file}
	if err := a.check(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s cannot be restored: %w", name, err), a.Close())
	}
	return a, nil
}

func (a *Archive) check() error {
	text, err := fs.ReadFile(a.zip, manifestPart)
	if err == nil {
		err = json.Unmarshal(text, &a.manifest)
	}
	if err != nil {
		return fmt.Errorf("its manifest: %w", err)
	}
	if a.manifest.Version != formatVersion {
		return fmt.Errorf("it has format version %d, and this release reads version %d", a.manifest.Version, formatVersion)
	}
	a.definitions, err = fs.ReadFile(a.zip, definitionsPart)
	if err != nil {
		return fmt.Errorf("its definitions: %w", err)
	}
	for _, p := range a.manifest.Parts {
		var count int64
		if err := a.read(p, func(*backupformat.Message) error { count++; return nil }); err != nil {
			return fmt.Errorf("the messages of %s: %w", p, err)
		}
		if count != p.Messages {
			return fmt.Errorf("it holds %d of the %d messages of %s", count, p.Messages, p)
		}
	}
	return nil
}

func (a *Archive) read(p part, each func(*backupformat.Message) error) error {
	file, err := a.zip.Open(p.File)
	if err != nil {
		return err
	}
	defer file.Close()
	for m, err := range backupformat.Read(file) {
		if err == nil {
			err = each(m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Began is when the backup began.
func (a *Archive) Began() time.Time { return a.manifest.Began }

// Close closes the file.
func (a *Archive) Close() error { return a.zip.Close() }
