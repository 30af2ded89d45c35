package keypage

import (
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

func randomRecords(r *rand.Rand, count int) Records {
	records := Records{}
	for range count {
		key := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, r.Uint64()), r.Uint64())
		records[entry.Key(key)] = entry.KeyRecord{
			Message: entry.ID(1 + r.Uint32()), Time: r.Int64(), WindowOnly: r.IntN(2) == 0, Cache: entry.CacheStay{Expires: r.Int64N(2), Until: r.Int64N(2)},
		}
	}
	return records
}

func TestPagesHoldEveryRecordUnderItsPrefix(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, count := range []int{0, 1, pageKeys + 1, fewKeys, 5 * fewKeys} {
		records, all := randomRecords(r, count), Records{}
		for _, page := range Write(entry.AllKeys, records) {
			body, err := Open(page.Body)
			held := Records{}
			if err != nil || body.ReadAll(held) != nil || len(held) > pageKeys {
				t.Fatalf("a page has %d keys: %v", len(held), err)
			}
			for key, record := range held {
				prefix, summary := entry.AllKeys, page.Command.Page
				if count > fewKeys {
					prefix = 0x10 | entry.KeyPrefix(key[0]>>4)
				}
				if page.Command.Prefix != prefix || record.Message < summary.Earliest || record.Message > summary.Latest.Message || record.Time > summary.Latest.Time {
					t.Fatalf("%x, %+v is in %+v", key, record, page.Command)
				}
			}
			maps.Copy(all, held)
		}
		if !maps.Equal(all, records) {
			t.Errorf("%d records came back as %d others", count, len(all))
		}
	}
}

func TestSearchSeldomReadsAPageInVain(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	records, found, filters, reads := randomRecords(r, 512), Records{}, NewFilters(), 0
	page := Write(entry.AllKeys, records)[0]
	search := func(keys Records) {
		for key := range keys {
			if err := filters.Search(1, []entry.ID{1}, key, func(entry.ID) (Body, error) { reads++; return Open(page.Body) }, found); err != nil {
				t.Fatal(err)
			}
		}
	}
	search(randomRecords(r, 10_000))
	if reads > 100 || len(found) > 0 {
		t.Errorf("10,000 other keys took %d reads, and %d were found", reads, len(found))
	}
	search(records)
	if !maps.Equal(found, records) {
		t.Errorf("%d of %d keys were found", len(found), len(records))
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(Write(entry.AllKeys, randomRecords(rand.New(rand.NewPCG(1, 3)), 3))[0].Body)
	f.Fuzz(func(t *testing.T, data []byte) {
		body, err := Open(data)
		all, found := Records{}, Records{}
		if err != nil || body.ReadAll(all) != nil {
			return
		}
		for key := range all {
			if err := body.Find(key, found); err != nil {
				t.Fatalf("%x is listed, and cannot be found: %v", key, err)
			}
		}
	})
}
