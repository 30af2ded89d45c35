package wal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"sort"

	"github.com/warrenmq/warren/internal/codec"
)

// A Reference keeps entries First to Last readable through Body after a snapshot.
type Reference struct {
	First, Last uint64
	// Bytes is about how much of those entries is live.
	Bytes uint64
	// Mask is nil for whole entries. Otherwise First equals Last, and only the
	// messages whose bits are set need to be kept.
	Mask []byte
}

// References are stored as a version byte, the length of the rest in four
// bytes, and for each of them these uvarints: First less the previous Last,
// Last less First, Bytes, and the mask's length plus one (0 for no mask),
// which the mask follows.
const (
	referencesVersion     = 1
	referencesHeaderBytes = 5
)

var errMalformedReferences = errors.New("malformed references in a snapshot")

// WriteReferences writes the prefix that every snapshot's stream starts with.
// The references must be sorted and must not overlap.
func WriteReferences(w io.Writer, refs []Reference) error {
	b := make([]byte, referencesHeaderBytes, referencesHeaderBytes+8*len(refs))
	var previous uint64
	for _, ref := range refs {
		if !ref.follows(previous) {
			return fmt.Errorf("reference to entries %d to %d is out of order, or masks more than one", ref.First, ref.Last)
		}
		b = codec.AppendUint(b, ref.First-previous, ref.Last-ref.First, ref.Bytes)
		if ref.Mask == nil {
			b = append(b, 0)
		} else {
			b = append(codec.AppendUint(b, uint64(len(ref.Mask))+1), ref.Mask...)
		}
		previous = ref.Last
	}
	if int64(len(b)-referencesHeaderBytes) > math.MaxUint32 {
		return fmt.Errorf("%d references are more than a snapshot can hold", len(refs))
	}
	b[0] = referencesVersion
	binary.LittleEndian.PutUint32(b[1:], uint32(len(b)-referencesHeaderBytes))
	_, err := w.Write(b)
	return err
}

// SkipReferences reads exactly what WriteReferences wrote.
func SkipReferences(r io.Reader) error {
	length, err := readReferencesHeader(r)
	if err == nil {
		_, err = io.CopyN(io.Discard, r, length)
	}
	return err
}

func readReferencesHeader(r io.Reader) (length int64, err error) {
	var header [referencesHeaderBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return 0, fmt.Errorf("read a snapshot's references: %w", err)
	}
	if header[0] != referencesVersion {
		return 0, fmt.Errorf("snapshot references have format version %d; this build reads version %d", header[0], referencesVersion)
	}
	return int64(binary.LittleEndian.Uint32(header[1:])), nil
}

func (r Reference) follows(previous uint64) bool {
	return r.First > previous && r.Last >= r.First && r.Last <= maxIndex && (r.Mask == nil || r.First == r.Last)
}

// references is the sorted list of one snapshot. It is immutable.
type references []Reference

func readReferences(r io.Reader) (references, error) {
	length, err := readReferencesHeader(r)
	if err != nil {
		return nil, err
	}
	b, err := io.ReadAll(io.LimitReader(r, length))
	if err != nil {
		return nil, err
	}
	if int64(len(b)) != length {
		return nil, errMalformedReferences
	}
	var refs references
	var previous uint64
	for d := codec.NewReader(b); d.Len() > 0; {
		ref := Reference{First: previous + d.Uint()}
		ref.Last = ref.First + d.Uint()
		ref.Bytes = d.Uint()
		if n := d.Uint(); n > 0 {
			ref.Mask = d.Take(int(n - 1))
		}
		if d.Err() != nil || !ref.follows(previous) {
			return nil, errMalformedReferences
		}
		refs, previous = append(refs, ref), ref.Last
	}
	return refs, nil
}

// within returns the references that overlap entries first to last.
func (refs references) within(first, last uint64) references {
	refs = refs[sort.Search(len(refs), func(i int) bool { return refs[i].Last >= first }):]
	return refs[:sort.Search(len(refs), func(i int) bool { return refs[i].First > last })]
}
