package amqp

import (
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/field"
)

// lastPythonTimestamp is the end of the year 9999, where Python's datetime ends. A publisher that writes
// milliseconds for seconds is far beyond it.
const lastPythonTimestamp = 253402300799

// A library is what a client's decoder is known to need. The zero value is for any other client: it gets
// the field types that RabbitMQ sends, in frames of the agreed size.
type library struct {
	dialect field.Dialect
	// readsAnyFrame says that it does not hold a content header to the agreed size. Nor does RabbitMQ.
	readsAnyFrame bool
}

// libraryOf goes by the name and version that a client gives in connection.start-ok.
func libraryOf(clientProperties field.Table) library {
	text := func(name string) string {
		value, _ := clientProperties.Get(name)
		s, _ := value.Text()
		return s
	}
	switch product, version := text("product"), text("version"); {
	case product == "py-amqp": // it takes 's' for a short string
		return library{field.Dialect{NoShort: true, UnsignedLong: true, MaxTimestamp: lastPythonTimestamp}, true}
	case product == "Pika Python Client Library": // it turns floats into integers
		return library{field.Dialect{UnsignedLong: true, NoNonFinite: true, MaxTimestamp: lastPythonTimestamp}, true}
	case product == "amqplib":
		return library{readsAnyFrame: atLeast(version, 0, 10, 7)}
	case product == "AMQP 0.9.1 Client" && atLeast(version, 1, 16, 0): // amqp091-go
		return library{dialect: field.Dialect{MaxNesting: 32, MaxItems: 8192}}
	}
	return library{}
}

func atLeast(version string, least ...int) bool {
	parts := make([]int, 3)
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &parts[0], &parts[1], &parts[2]) // what it cannot read stays 0
	return slices.Compare(parts, least) >= 0
}
