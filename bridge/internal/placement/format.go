package placement

import (
	"fmt"
	"io"

	"github.com/warrenmq/warren/internal/codec"
)

// formatVersion begins each command and snapshot.
const formatVersion = 1

func codeVersion(c *codec.Coder) {
	version := uint64(formatVersion)
	codec.Uint(c, &version)
	if version != formatVersion {
		c.Input().FailUnknown("format version", version)
	}
}

func (p *Process) code(c *codec.Coder) {
	codec.Uint(c, &p.Node)
	codec.Uint(c, &p.Incarnation)
}

func codeChanges(c *codec.Coder, changes *[]Change) {
	codeVersion(c)
	codec.List(c, changes, func(change *Change) {
		codec.Text(c, &change.Link)
		codec.Uint(c, &change.Replaces)
		change.To.code(c)
	})
}

// EncodeCommand returns the command that carries changes.
func EncodeCommand(changes []Change) []byte {
	c := codec.Encoder(nil)
	codeChanges(c, &changes)
	return c.Encoded()
}

// DecodeCommand refuses what this release does not know.
func DecodeCommand(data []byte) (changes []Change, err error) {
	c := codec.Decoder(data)
	codeChanges(c, &changes)
	if err := c.Input().End(); err != nil {
		return nil, fmt.Errorf("a command that places links is unknown to this release: %w", err)
	}
	return changes, nil
}

func codeEntry(c *codec.Coder, id *string, a *Assignment) {
	codec.Text(c, id)
	a.code(c)
	codec.Uint(c, &a.Index)
}

// Write writes a snapshot.
func (t Table) Write(w io.Writer) error {
	c := codec.Encoder(nil)
	codeVersion(c)
	c.Count(t.Len())
	for id, a := range t.All {
		codeEntry(c, &id, &a)
	}
	_, err := w.Write(c.Encoded())
	return err
}

// ReadTable reads a snapshot.
func ReadTable(r io.Reader) (t Table, err error) {
	c := codec.StreamDecoder(r)
	codeVersion(c)
	for n := c.Count(0); n > 0 && c.Input().Err() == nil; n-- {
		var id string
		var a Assignment
		codeEntry(c, &id, &a)
		t.Map = t.With(id, a)
	}
	if err := c.Input().End(); err != nil {
		return Table{}, fmt.Errorf("the snapshot of the links' placement is unknown to this release: %w", err)
	}
	return t, nil
}
