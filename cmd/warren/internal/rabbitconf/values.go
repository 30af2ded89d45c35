package rabbitconf

import (
	"math"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// none turns a listener off or empties a list, in RabbitMQ's settings and in Warren's.
const none = "none"

// The methods in this file read a value as one of RabbitMQ's types. For one that is not of its type, they
// record a fault and return the zero value. The node will not start, so what is made of that does not matter.

func (t *translation) mustBe(e *entry, what string, args ...any) {
	if isQuoted(e) {
		what += ", with no quotes"
	}
	t.refuse(e, "it must be "+what, args...)
}

func isQuoted(e *entry) bool { return strings.IndexAny(e.value, `"'“”‘’„`) == 0 }

// text warns of quotes that RabbitMQ takes for a part of the value. They stay, since clients may be sending them.
func (t *translation) text(e *entry) string {
	if isQuoted(e) {
		t.warn(e, "the quotes are a part of the value, as in RabbitMQ: only a pair of straight single ones is taken off")
	}
	return e.value
}

// oneOf returns the choice that the value spells, in capitals or not. It returns "" if there is no entry.
func (t *translation) oneOf(e *entry, choices ...string) string {
	if e == nil {
		return ""
	}
	i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, e.value) })
	if i < 0 {
		t.mustBe(e, "%s", strings.Join(choices, " or "))
		return ""
	}
	return choices[i]
}

// isTrue is false if there is no entry.
func (t *translation) isTrue(e *entry) bool { return t.oneOf(e, "true", "false") == "true" }

func (t *translation) integer(e *entry, lowest, highest int64) int64 {
	n, err := strconv.ParseInt(e.value, 10, 64)
	if err != nil || n < lowest || n > highest {
		t.mustBe(e, "a whole number from %d to %d", lowest, highest)
		return 0
	}
	return n
}

var decimal = regexp.MustCompile(`^\d+(\.\d+)?$`)

func (t *translation) ratio(e *entry, highest float64) float64 {
	f, err := strconv.ParseFloat(e.value, 64)
	if err != nil || !decimal.MatchString(e.value) || f > highest {
		t.mustBe(e, "a number from 0 to %v, such as 0.5", highest)
		return 0
	}
	return f
}

// A fraction has one or two digits: with three, it might be thousands.
var sizeForm = regexp.MustCompile(`(?i)^(\d+|(\d+(?:\.\d\d?)?) ?([kmgtp])(i|ib|b|))$`)

// size reads the units of RabbitMQ 4.2: M and MB are decimal, Mi and MiB binary.
func (t *translation) size(e *entry) uint64 {
	bytes, err := humanize.ParseBytes(e.value)
	if !sizeForm.MatchString(e.value) || err != nil || bytes > math.MaxInt64 {
		t.mustBe(e, "a number of bytes, or a size such as 512MiB or 2GB")
		return 0
	}
	return bytes
}

// address reads a port, or an IP address with a port. That of IPv6 may lack its brackets, as in :::5672.
func (t *translation) address(e *entry) string {
	host, port := "", e.value
	if i := strings.LastIndexByte(e.value, ':'); i >= 0 {
		host, port = strings.Trim(e.value[:i], "[]"), e.value[i+1:]
	}
	_, hostErr := netip.ParseAddr(host)
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || host != "" && hostErr != nil {
		t.mustBe(e, "a port, or an IP address and a port, such as 5672 or 127.0.0.1:5672")
	}
	return joinAddress(host, port)
}

// addressOf reads an address from two entries, either of which may be nil.
func (t *translation) addressOf(ip, port *entry, defaultPort int64) string {
	host := ""
	if ip != nil {
		host = ip.value
		if _, err := netip.ParseAddr(host); err != nil {
			t.mustBe(ip, "an IP address")
		}
	}
	if port != nil {
		defaultPort = t.integer(port, 1, math.MaxUint16)
	}
	return joinAddress(host, format(defaultPort))
}

// everyIPv4 is how Warren's settings spell what RabbitMQ means by 0.0.0.0. Go serves IPv6 on that address too.
const everyIPv4 = "tcp4://0.0.0.0"

func joinAddress(host, port string) string {
	switch ip, _ := netip.ParseAddr(host); ip {
	case netip.IPv4Unspecified():
		return everyIPv4 + ":" + port
	case netip.IPv6Unspecified():
		return ":" + port
	}
	return net.JoinHostPort(host, port)
}

// withoutCovered drops the wildcard of IPv4 where the list has the port for both families, as the two cannot be bound side by side.
func withoutCovered(addresses []string) []string {
	return slices.DeleteFunc(slices.Clone(addresses), func(address string) bool {
		both, isIPv4 := strings.CutPrefix(address, everyIPv4)
		return isIPv4 && slices.Contains(addresses, both)
	})
}

func format[N int | int64 | uint64](n N) string { return strconv.FormatInt(int64(n), 10) }

func formatRatio(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }

// listValue writes a list for a flag.
func listValue(items []string) string {
	if len(items) == 0 {
		return none
	}
	return strings.Join(items, ",")
}

// appendNew appends what the list does not have yet.
func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
