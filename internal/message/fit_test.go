package message

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/field"
)

func TestFitKeepsThePublishersHeadersAndThenTheMostUseful(t *testing.T) {
	var p Properties
	p.Set(ContentType, []byte("json"))
	p.SetHeaders(field.Table{{Name: "own", Value: field.String("header")}, {Name: delayHeader, Value: field.Int(5)}})
	m := Message{Properties: p.Append(nil)}
	published := len(m.Properties)
	for i := range 4 {
		var err error
		if m, err = m.DeadLetter(fmt.Sprint("q", i), "expired", time.Unix(1, 0), Destination{}); err != nil {
			t.Fatal(err)
		}
	}
	m.Annotate(func(a *Annotations) { a.DeliveryCount = 2 })
	whole := m.ForAMQP091()

	var deathCounts []int
	for size := published - 1; size <= len(whole.Properties); size++ {
		fitted := whole
		if fits := fitted.Fit(size); fits != (size >= published) {
			t.Fatalf("fits %d bytes: %v", size, fits)
		} else if !fits {
			continue
		}
		if err := p.Parse(fitted.Properties); err != nil || len(fitted.Properties) > size {
			t.Fatalf("%d bytes for a limit of %d: %v", len(fitted.Properties), size, err)
		}
		_, hasOwn := p.Header("own")
		_, hasDelay := p.Header(delayHeader)
		_, hasCount := p.Header(deliveryCountHeader)
		if !hasOwn || !hasDelay || string(p.Get(ContentType)) != "json" || hasCount != (size >= published+26) {
			t.Fatalf("in %d bytes: %v", size, p.Headers())
		}
		deaths := deathsInHeaders(fitted.Properties)
		if _, hasDeaths := p.Header(deathHeader); hasDeaths && (len(deaths) == 0 || deaths[0].Queue != "q3") {
			t.Fatalf("in %d bytes: %v", size, p.Headers())
		}
		deathCounts = append(deathCounts, len(deaths))
	}
	if got := slices.Compact(deathCounts); !slices.Equal(got, []int{0, 1, 2, 3, 4}) {
		t.Errorf("the numbers of deaths, as the space grows: %v", got)
	}
}

func TestTranslateCostsAnOrdinaryMessageNoAllocation(t *testing.T) {
	properties := []byte(everyProperty)
	if got := string(encodedHeaders(properties)); got != "\x01at\x01" {
		t.Errorf("the headers are %q", got)
	}
	for cut := range properties {
		encodedHeaders(properties[:cut]) // must not panic
	}
	m := Message{Properties: properties}
	if n := testing.AllocsPerRun(10, func() { m.Translate(field.Dialect{}); m.Translate(field.Dialect{NoShort: true}) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}
