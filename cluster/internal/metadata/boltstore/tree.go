package boltstore

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/bbolt"

	"github.com/warrenmq/warren/internal/disk"
)

// One flipped bit can make a page of Bolt's tree its own child. A lookup then descends until the process
// runs out of memory or stack, which cannot be recovered from, and it would do so at every start. Bolt's
// own Tx.Check is no help, since it panics on a goroutine of its own at other damage.
//
// So every key is first visited with a cursor, in a copy of the file. A cycle either brings a key back, or
// keeps the cursor from returning. In that case the copy is overwritten, which makes Bolt panic.
const (
	// stallTimeout is how long a step of the cursor may take, where it needs well under a microsecond. It
	// bounds what an endless one allocates.
	stallTimeout = 50 * time.Millisecond
	// A busy or frozen process stalls too, but not in walk after walk at the same step.
	stallsForCycle = 4
	maxWalks       = 32
)

var errStalled = errors.New("a cursor has stalled")

// checkTree reports damage unless every lookup in a database with these bytes will end.
func (f *files) checkTree(data []byte) error {
	lastSteps, stalls := 0, 0
	for range maxWalks {
		steps, err := f.walkCopy(data)
		if !errors.Is(err, errStalled) {
			return err
		}
		if steps != lastSteps {
			lastSteps, stalls = steps, 0
		}
		stalls++
		if stalls == stallsForCycle {
			return damaged("the pages of %s form a cycle", databaseFile)
		}
	}
	return fmt.Errorf("the machine is too busy to check %s", databaseFile)
}

// walkCopy visits every key in a scratch copy of a database, and returns how many steps it finished.
func (f *files) walkCopy(data []byte) (steps int, err error) {
	path := f.path(databaseFile + disk.ScratchSuffix)
	file, err := f.disk.Create(path)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close(), f.disk.Remove(path)) }()
	if _, err := file.WriteAt(data, 0); err != nil {
		return 0, err
	}
	w := walk{fileBytes: len(data), interrupt: func() {
		_, _ = file.WriteAt(bytes.Repeat([]byte{0xff}, len(data)), 0) // nothing else could stop the cursor
	}}
	err = guard(func() error {
		db, err := bbolt.Open(path, 0o600, boltOptions(reading))
		if err != nil {
			return readError(databaseFile, err)
		}
		defer db.Close()
		return db.View(w.run)
	})
	if w.stalled {
		return w.steps, errStalled
	}
	return w.steps, err
}

// A walk visits the keys of every bucket, and calls interrupt if a step takes stallTimeout.
type walk struct {
	fileBytes int
	interrupt func()
	steps     int
	stalled   bool
}

func (w *walk) run(tx *bbolt.Tx) error {
	if err := w.visit(tx.Cursor()); err != nil {
		return err
	}
	return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
		// Bolt may copy an inline bucket to the heap, where interrupt does not reach. It must be one leaf.
		if bucket == nil || bucket.Root() == 0 && bucket.Stats().InlineBucketInuse == 0 {
			return damaged("%s has a malformed bucket", databaseFile)
		}
		return w.visit(bucket.Cursor())
	})
}

func (w *walk) visit(cursor *bbolt.Cursor) error {
	var previous []byte
	for key, value := w.step(cursor.First); key != nil && !w.stalled; key, value = w.step(cursor.Next) {
		if len(key) > w.fileBytes || len(value) > w.fileBytes { // a lookup would copy up to 2 GiB
			return damaged("%s has a record that is longer than the file", databaseFile)
		}
		if bytes.Compare(previous, key) >= 0 {
			return damaged("the keys of %s are out of order", databaseFile)
		}
		previous = key
	}
	if w.stalled {
		return errStalled
	}
	return nil
}

func (w *walk) step(move func() (key, value []byte)) (key, value []byte) {
	interrupted := make(chan struct{})
	timer := time.AfterFunc(stallTimeout, func() {
		defer close(interrupted)
		w.interrupt()
	})
	defer func() { // deferred, because an interrupted move panics
		if timer.Stop() {
			w.steps++
			return
		}
		<-interrupted
		w.stalled = true
	}()
	return move()
}
