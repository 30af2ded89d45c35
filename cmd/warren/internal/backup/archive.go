// Package backup copies a running cluster's definitions and messages to a file, and all or some of them back.
//
// The file is a ZIP archive, so every part has a checksum, a cut-off file is no archive at all, and
// common tools can look inside. Its manifest is written last, and names the parts that are whole
// and the queues that could not be read.
package backup

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/internal/backupformat"
)

const (
	wholeVersion = 1
	// incompleteVersion keeps a release that does not know of missed queues from restoring such a backup as a whole one.
	incompleteVersion = 2

	manifestPart    = "manifest.json"
	definitionsPart = "definitions.json"
)

type manifest struct {
	Version int        `json:"version"`
	Began   time.Time  `json:"began"`
	Parts   []part     `json:"queues"` // in the order of restoring; those of one queue follow each other, oldest first
	Missed  []Miss     `json:"missed,omitempty"`
	MQTT    []mqttPart `json:"mqtt,omitempty"`
}

// A Miss is a queue that could not be read to its end. The backup has its definition, and the messages that were read.
type Miss struct {
	queueName
	Reason string `json:"reason"`
	Saved  int64  `json:"messages"`
}

func (m Miss) String() string {
	if m.Saved == 0 {
		return fmt.Sprintf("%s: %s. The backup has none of its messages", m.queueName, m.Reason)
	}
	return fmt.Sprintf("%s: %s. The backup has %s of its messages, and may lack others", m.queueName, m.Reason, humanize.Comma(m.Saved))
}

// byQueue returns the parts of each queue that has any.
func (m manifest) byQueue() (queues [][]part) {
	for i, p := range m.Parts {
		if i == 0 || m.Parts[i-1].queueName != p.queueName {
			queues = append(queues, nil)
		}
		queues[len(queues)-1] = append(queues[len(queues)-1], p)
	}
	return queues
}

// A part is a file of the archive that holds records of one queue.
type part struct {
	queueName
	File string `json:"part"`
	tally
}

func (p part) String() string { return p.queueName.String() }

// A tally counts records by what they hold.
type tally struct {
	Messages  int64 `json:"messages"` // without those that are only retained
	Retained  int64 `json:"retained,omitzero"`
	Decisions int64 `json:"decisions,omitzero"`
}

func tallyOf(m *backupformat.Message) tally {
	switch {
	case len(m.Decisions) > 0:
		return tally{Decisions: int64(len(m.Decisions) / backupformat.DecisionBytes)}
	case m.Retained:
		return tally{Retained: 1}
	}
	return tally{Messages: 1}
}

func (t *tally) add(other tally) {
	t.Messages, t.Retained, t.Decisions = t.Messages+other.Messages, t.Retained+other.Retained, t.Decisions+other.Decisions
}

func (t tally) records() int64 { return t.Messages + t.Retained + t.Decisions }

func total(parts []part) (sum tally) {
	for _, p := range parts {
		sum.add(p.tally)
	}
	return sum
}

func (t tally) String() string {
	return fmt.Sprintf("%d messages, %d retained ones and %d decisions", t.Messages, t.Retained, t.Decisions)
}

type queueName struct {
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
}

func (q queueName) String() string { return fmt.Sprintf("queue '%s' in vhost '%s'", q.Name, q.Vhost) }

func (q queueName) path() string { return management.Path("queues", q.Vhost, q.Name, "backup") }

func (q queueName) keepsDecisions() bool { return q.Name == backupformat.DecisionsQueue }

// Progress counts what has been copied. It may be read meanwhile.
type Progress struct {
	queues, allQueues, messages, retained, bytes atomic.Int64
	leftOut                                      atomic.Int64 // retained messages that a restore has passed over
	mqttSessions, mqttRetained                   atomic.Int64
}

func (p *Progress) String() string {
	text := fmt.Sprintf("%d of %d queues, %s messages", p.queues.Load(), p.allQueues.Load(), humanize.Comma(p.messages.Load()))
	if retained := p.retained.Load(); retained > 0 {
		text += fmt.Sprintf(" and %s retained ones", humanize.Comma(retained))
	}
	text += ", " + humanize.IBytes(uint64(p.bytes.Load()))
	if sessions, retained := p.mqttSessions.Load(), p.mqttRetained.Load(); sessions+retained > 0 {
		text += fmt.Sprintf(", %s MQTT sessions, %s retained MQTT messages", humanize.Comma(sessions), humanize.Comma(retained))
	}
	if leftOut := p.leftOut.Load(); leftOut > 0 {
		text += fmt.Sprintf(" (without %s retained messages, whose queues have a past already)", humanize.Comma(leftOut))
	}
	return text
}

// add counts some records, or with a sign of -1 takes them back.
func (p *Progress) add(t tally, bodyBytes, sign int64) {
	p.messages.Add(sign * t.Messages)
	p.retained.Add(sign * t.Retained)
	p.bytes.Add(sign * bodyBytes)
}

// An Archive is a backup that has been read through once, and found whole.
type Archive struct {
	zip         *zip.Reader
	release     func() error
	manifest    manifest
	definitions []byte
	hasPrepared map[queueName]bool
	bodyBytes   map[queueName]int64 // without those of retained messages
}

// Open checks a backup from end to end.
func Open(name string) (*Archive, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return open(name, file, info.Size(), file.Close)
}

// open calls release if it fails, and else leaves that to Close.
func open(name string, file io.ReaderAt, size int64, release func() error) (_ *Archive, err error) {
	a := &Archive{release: release, hasPrepared: map[queueName]bool{}, bodyBytes: map[queueName]int64{}}
	a.zip, err = zip.NewReader(file, size)
	if errors.Is(err, zip.ErrFormat) {
		return nil, errors.Join(fmt.Errorf("%s is not a backup, or is cut off", name), a.Close())
	}
	if err == nil {
		err = a.check()
	}
	if err != nil {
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
	if v := a.manifest.Version; v != wholeVersion && v != incompleteVersion {
		return fmt.Errorf("it has format version %d, and this release reads versions %d and %d", v, wholeVersion, incompleteVersion)
	}
	a.definitions, err = fs.ReadFile(a.zip, definitionsPart)
	if err != nil {
		return fmt.Errorf("its definitions: %w", err)
	}
	for _, p := range a.manifest.Parts {
		var found tally
		err := a.read(p, func(m *backupformat.Message) error {
			found.add(tallyOf(m))
			if !m.Retained {
				a.bodyBytes[p.queueName] += int64(len(m.Body))
			}
			if m.Prepared != nil {
				a.hasPrepared[p.queueName] = true
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("the messages of %s: %w", p, err)
		}
		if found != p.tally {
			return fmt.Errorf("it holds %s of %s, and should hold %s", found, p, p.tally)
		}
	}
	return a.checkMQTT()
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
func (a *Archive) Close() error { return a.release() }
