package boltstore

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
)

// The ledger in testdata is as the first release wrote it, for the writes of usedStore. Its last record,
// which is the vote, takes one sector.
const (
	ledgerWrites = 8
	ledgerBytes  = 20 * sectorBytes // zeros follow
)

func copyLedger(t testing.TB, dir string) { check(t, os.CopyFS(dir, os.DirFS("testdata"))) }

func ledgerData(t testing.TB) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", ledgerFile))
	check(t, err)
	return data[:ledgerBytes]
}

func wantFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	if got, err := disk.OS.List(dir); err != nil || !slices.Equal(got, want) {
		t.Fatalf("the folder holds %v, want %v: %v", got, want, err)
	}
}

func TestAnImportSurvivesAPowerCutAtEveryStep(t *testing.T) {
	atEveryStep(t, func(dir string) { copyLedger(t, dir) }, func(d *shadowDisk) {
		s := open(t, memberConfig(d.dir, d))
		wantView(t, s, usedView)
		check(t, s.SetUint64(termKey, 4), s.Close())

		d.restart(true)
		s = open(t, memberConfig(d.dir, d))
		want := usedView
		want.term = 4
		wantView(t, s, want)
		wantFiles(t, d.dir, databaseFile, markFile, snapshotFile)
		check(t, s.Close())
	})
}

// Bolt's own writes are not among the steps, so this stands for a power cut in the middle of them.
func TestAnImportReplacesAnUnfinishedDatabase(t *testing.T) {
	dir := t.TempDir()
	copyLedger(t, dir)
	check(t, os.WriteFile(filepath.Join(dir, databaseFile), make([]byte, pageBytes), 0o600))
	wantView(t, open(t, memberConfig(dir, disk.OS)), usedView)
}

// Nothing may rest on the new database while a power cut could bring the ledger back.
func TestTheLedgerIsGoneForGoodWhenOpenReturns(t *testing.T) {
	for seed := range uint64(8) {
		dir := t.TempDir()
		copyLedger(t, dir)
		d := newShadowDisk(t, dir, seed)
		check(t, open(t, memberConfig(dir, d)).Close())
		d.restart(true)
		check(t, remove(databaseFile)(dir))
		wantNewReplica(t, open(t, memberConfig(dir, d)), incarnation)
	}
}

func TestALedgerBesideADatabaseIsNotImported(t *testing.T) {
	s := newStore(t, t.TempDir(), disk.OS)
	check(t, s.SetUint64(termKey, 9))
	copyLedger(t, s.config.Dir)
	wantView(t, reopen(t, s), view{term: 9})
	wantFiles(t, s.config.Dir, databaseFile, markFile)
}

func TestADamagedLedger(t *testing.T) {
	damagedDir := func(t *testing.T, damage damage) string {
		dir := t.TempDir()
		copyLedger(t, dir)
		check(t, damage(dir))
		return dir
	}
	t.Run("a flip is undone", func(t *testing.T) {
		dir := damagedDir(t, inFile(ledgerFile, func(data []byte) { flip(data[100:]) }))
		wantView(t, open(t, memberConfig(dir, disk.OS)), usedView)
	})
	for name, lose := range map[string]damage{"empty": truncate(ledgerFile, 0), "without its vote": truncate(ledgerFile, ledgerBytes-sectorBytes)} {
		t.Run(name, func(t *testing.T) {
			config := memberConfig(damagedDir(t, lose), disk.OS)
			config.Alone = true
			if _, err := Open(config); err == nil || !strings.Contains(err.Error(), "no other node has a copy") {
				t.Errorf("a single node: %v", err)
			}
			wantFiles(t, config.Dir, ledgerFile, ledgerMarkFile)

			config.Alone = false
			wantNewReplica(t, open(t, config), incarnation)
			wantFiles(t, config.Dir, databaseFile, ledgerFile+damagedSuffix, markFile)
		})
	}
}

func TestNoFlippedBitChangesWhatIsImported(t *testing.T) {
	data := ledgerData(t)
	want, err := decodeLedger(data, ledgerWrites)
	check(t, err)
	for offset := range data {
		flipped := bytes.Clone(data)
		flipped[offset] ^= 1 << (offset % 8)
		got, err := decodeLedger(flipped, ledgerWrites)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("a flip at %d: read something else: %v", offset, err)
		}
	}
}

// Only the high-water mark can tell a last record that is lost from one that was torn.
func TestALostSectorIsNeverTakenForATornWrite(t *testing.T) {
	data := ledgerData(t)
	want, err := decodeLedger(data, ledgerWrites)
	check(t, err)
	for offset := 0; offset < len(data); offset += sectorBytes {
		for _, synced := range []uint64{0, ledgerWrites} {
			holed := bytes.Clone(data)
			clear(holed[offset:][:sectorBytes])
			c, err := decodeLedger(holed, synced)
			switch torn := synced == 0 && offset == len(data)-sectorBytes; {
			case torn && (err != nil || c.sequence != ledgerWrites-1):
				t.Errorf("a torn write gives %v", err)
			case !torn && !isDamage(err) && !reflect.DeepEqual(c, want): // parity may fill a record's last bytes
				t.Errorf("without the sector at %d: read something else: %v", offset, err)
			}
		}
	}
}

func withParity(record []byte) []byte {
	sealed := seal(record)
	parity := make([]byte, disk.ParityBytes(len(sealed)))
	disk.AddParity(parity, sealed)
	return append(sealed, parity...)
}

func ledgerRecord(body []byte) []byte {
	body = withParity(body)
	record := make([]byte, wholeSectors(ledgerHeaderBytes+len(body)))
	copy(record, withParity(binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(nil, 1), uint32(len(body)))))
	copy(record[ledgerHeaderBytes:], body)
	return record
}

func TestALedgerOfAnUnknownVersionIsNotDamage(t *testing.T) {
	if _, err := decodeLedger(ledgerRecord([]byte{99}), 0); err == nil || isDamage(err) || !strings.Contains(err.Error(), "version 99") {
		t.Errorf("got %v", err)
	}
}

// FuzzLedger demands that a ledger which is read has a log without gaps.
func FuzzLedger(f *testing.F) {
	withEntry := func(sequence, index uint64) []byte {
		b := codec.AppendBytes(codec.AppendUint(nil, ledgerVersion, sequence, 0, 0, 1, index, 1, 0), "data")
		return codec.AppendUint(b, 1, index)
	}
	f.Add(withEntry(1, 1), withEntry(2, 2), ledgerRecord(withEntry(3, 3)))
	f.Fuzz(func(t *testing.T, first, second, tail []byte) {
		c, err := decodeLedger(slices.Concat(ledgerRecord(first), ledgerRecord(second), tail), 0)
		if err != nil {
			return
		}
		for i, entry := range c.entries {
			if entry.Index != c.first()+uint64(i) {
				t.Fatalf("entry %d is in the place of %d", entry.Index, c.first()+uint64(i))
			}
		}
	})
}
