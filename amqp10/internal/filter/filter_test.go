package filter

import (
	"math"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/amqp10/internal/convert"
	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
)

func published(t testing.TB, m *amqp.Message) *message.Message {
	t.Helper()
	payload, err := m.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	p, err := new(convert.Decoder).Decode(payload)
	if err != nil {
		t.Fatal(err)
	}
	return &p.Message
}

func order(t testing.TB) *message.Message {
	return published(t, &amqp.Message{
		Annotations: amqp.Annotations{"x-stream-filter-value": "emea"},
		Properties: &amqp.MessageProperties{
			MessageID: uint64(math.MaxUint64), UserID: []byte("ab"), Subject: new("order.created"), CreationTime: new(time.UnixMilli(9000)), GroupID: new("&g"),
		},
		ApplicationProperties: map[string]any{
			"region": "emea", "price": 99.5, "count": int32(3), "gift": true, "note": "50% it's é", "order-status": "new", "a]b": 1, "in": 2, "nan": math.NaN(),
		},
		Data: [][]byte{{}},
	})
}

func clock() time.Time { return time.UnixMilli(10000) }

// sqlCases has expressions by their value for order.
var sqlCases = map[string][]string{
	"true": {
		"region = 'emea'", `region = "emea"`, "region <> 'apac'", "region != 'apac'", "region > 'e'", "a.region = application_properties.region",
		"gift", "gift = TRUE", "not FALSE", "count = 3.0", "count >= 3 and count <= 3", "price > 9.9E1", "price < 100.", ".5 = 1 / 2",
		"1 + 2 * 3 = 7", "(1 + 2) * 3 = 9", "10 - 3 - 2 = 5", "-count = -3", "- -count = +3", "7 % count = 1", "-7 % 3 = -1",
		"9223372036854775807 + 1 > 0", "-9223372036854775807 - 2 < 0", "4294967296 * 4294967296 > 1E19",
		"9007199254740993 <> 9007199254740992", "p.message_id = 18446744073709551615", "p.message_id > 18446744073709551614", "p.message_id % 10 = 5",
		"properties.subject LIKE 'order.%'", "p.subject NOT LIKE '%deleted'", "note LIKE '50!% it''s _' ESCAPE '!'", "p.user_id = 0x6162",
		"region IN ('apac', 'emea')", "count IN (1, 1 + 2)", "count NOT IN ('3', missing)", "missing IS NULL", "p.to IS NULL", "region IS NOT NULL", "nan IS NULL",
		"h.priority = 4", "header.priority < 5", "p.creation_time = UTC() - 1000", "[order-status] = 'new'", "a.[order-status] = 'new'", "[a]]b] = 1", "[in] = 2",
		"gift OR missing", "missing OR gift", "TRUE OR FALSE AND FALSE", "NOT count = 4", "region <> 3",
	},
	"false": {
		"region = 'EMEA'", "region = 3", "region > 3", "region <= 3", "gift = 1", "gift > FALSE", "count < 3", "count > 3", "region IS NULL",
		"region LIKE 'e'", "note LIKE '5!%%' ESCAPE '!'", "count IN (1, 2)", "missing AND FALSE", "FALSE AND missing", "(TRUE OR FALSE) AND FALSE",
	},
	"unknown": {
		"missing", "missing = missing", "missing <> 1", "NOT missing", "missing AND TRUE", "TRUE AND missing", "missing OR FALSE", "FALSE OR missing",
		"missing IN (1)", "missing NOT IN (1)", "missing LIKE '%'", "count LIKE '3'", "1 / 0 = 1", "1 % 0 = 1", "price % 2 = 1", "region + 1 = 1", "-region = 1",
		"count", "count AND TRUE", "Region = 'emea'",
	},
}

func TestSQLHasThreeValuedLogic(t *testing.T) {
	h := convert.Inspect(order(t))
	passes := func(sql string) bool {
		passes, err := parseSQL(sql, clock)
		if err != nil {
			t.Fatalf("%s: %v", sql, err)
		}
		return passes(&h)
	}
	for want, expressions := range sqlCases {
		for _, sql := range expressions {
			if is, isNot := passes(sql), passes("NOT ("+sql+")"); is != (want == "true") || isNot != (want == "false") {
				t.Errorf("%s should be %s, but passes: %v, and negated: %v", sql, want, is, isNot)
			}
		}
	}
}

var invalidSQL = map[string]string{
	"":                        "it ends where a name or a constant should follow",
	"a =":                     "it ends where a name",
	"a = 1 b":                 `"b" at character 7, where an operator or the end`,
	"a = 1 = 1":               "at character 7",
	"(a":                      "it ends where ) should follow",
	"é = 'open":               "at character 5 is no name, operator or valid constant",
	"a = 1e999":               "valid constant",
	"a = NULL":                `"NULL" at character 5`,
	"a IS 1":                  "where NULL should be",
	"a NOT 1":                 "where IN or LIKE should be",
	"a IN ()":                 "where a name or a constant",
	"a LIKE b":                "a pattern in quotes",
	"a LIKE 'x' ESCAPE 'ab'":  "ESCAPE takes one character",
	"a LIKE 'x!' ESCAPE '!'":  "ends with its escape character",
	"p.colour = 1":            `no property "colour"`,
	"h.ttl = 1":               `it names "h.ttl"`,
	"LOWER(a) = 'a'":          "the only function is UTC()",
	strings.Repeat("(", 4000): "more than 200 tokens",
	strings.Repeat(" ", 4097): "at most 4096",
	"a LIKE '%" + strings.Repeat("_", 65) + "%'": "at most 64 characters",
}

func TestInvalidSQLIsRefusedWithItsCause(t *testing.T) {
	for sql, cause := range invalidSQL {
		if _, err := parseSQL(sql, clock); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.40s: want %q, and got %v", sql, cause, err)
		}
	}
}

func TestLikeAgreesWithARegularExpression(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	from := func(alphabet string) string {
		letters, word := []rune(alphabet), make([]rune, random.IntN(9))
		for i := range word {
			word[i] = letters[random.IntN(len(letters))]
		}
		return string(word)
	}
	for range 1000 {
		source := from("aé%%_")
		p, err := parsePattern(source, anyCharacter)
		if err != nil {
			t.Fatal(err)
		}
		twin := regexp.MustCompile("^" + strings.NewReplacer("%", ".*", "_", ".").Replace(source) + "$")
		for range 20 {
			if text := from("aaéb"); p.matches([]byte(text)) != twin.MatchString(text) {
				t.Fatalf("%q LIKE %q is %v", text, source, !twin.MatchString(text))
			}
		}
	}
	longest, _ := parsePattern("%a"+strings.Repeat("_", maxSearchLength-2)+"b%", anyCharacter)
	if text := strings.Repeat("a", 100); !longest.matches([]byte(text+"b")) || longest.matches([]byte(text)) {
		t.Error("the longest part that may be searched for is not matched")
	}
}

func named(name string, v wire.Value) wire.Entry {
	return wire.Named(name, wire.Described(wire.Symbol(name), v))
}

func properties(entries ...wire.Entry) wire.Entry {
	return named("amqp:properties-filter", wire.Map(entries).Value())
}

func applicationProperties(entries ...wire.Entry) wire.Entry {
	return wire.Named("any name", wire.Described(wire.Ulong(0x174), wire.Map(entries).Value()))
}

func sql(text string) wire.Entry {
	return wire.Named("sql-filter", wire.Described(wire.Ulong(0x120), wire.String(text)))
}

func TestFiltersChooseAmongMessagesOfAnyProtocol(t *testing.T) {
	var view message.Properties
	view.Set(message.AppID, []byte("billing"))
	view.Set(message.Priority, []byte{9})
	view.SetHeaders(field.Table{{Name: "count", Value: field.Int(3)}, {Name: "x-stream-filter-value", Value: field.String("apac")}})
	messages := map[string]*message.Message{
		"o": order(t), "f": {Properties: view.Append(nil), Body: []byte("from 0-9-1")}, "e": published(t, amqp.NewMessage(nil)),
		"b": published(t, &amqp.Message{Annotations: amqp.Annotations{"x-stream-filter-value": ""}}),
	}
	text := wire.String
	for i, c := range []struct {
		filters wire.Map
		passed  string
	}{
		{wire.Map{named(valuesFilter, text("emea"))}, "o"},
		{wire.Map{named(valuesFilter, wire.List(text("apac"), text("emea"))), named(unfilteredFilter, wire.Bool(false))}, "of"},
		{wire.Map{named(unfilteredFilter, wire.Bool(true)), named(valuesFilter, wire.Strings("apac"))}, "feb"},
		{wire.Map{properties(wire.Named("subject", text("&p:order.")), wire.Named("creation-time", wire.Timestamp(9000)))}, "o"},
		{wire.Map{properties(wire.Named("subject", text("&s:.created")), wire.Named("user-id", wire.Binary([]byte("b"))))}, ""},
		{wire.Map{properties(wire.Named("group-id", text("&s:ing")))}, "f"},
		{wire.Map{properties(wire.Named("group-id", text("&&g")))}, "o"},
		{wire.Map{properties(wire.Named("to", wire.Value{}))}, "ofeb"},
		{wire.Map{applicationProperties(wire.Named("count", wire.Ubyte(3)))}, "of"},
		{wire.Map{applicationProperties(wire.Named("count", wire.Double(3)), wire.Named("gift", wire.Bool(true)))}, "o"},
		{wire.Map{sql("h.priority > 4 OR count IS NULL")}, "feb"},
		{wire.Map{sql("count = 3"), named(valuesFilter, text("apac"))}, "f"},
	} {
		set, err := Parse(c.filters)
		if err != nil || len(set.InForce) != len(c.filters) {
			t.Fatalf("case %d: %d filters in force, and error %v", i, len(set.InForce), err)
		}
		for name, m := range messages {
			if set.Match(m) != strings.Contains(c.passed, name) {
				t.Errorf("case %d: the message %s passes: %v", i, name, set.Match(m))
			}
		}
	}
}

func TestOffsetBecomesAnArgumentAndAnUnknownFilterIsNotInForce(t *testing.T) {
	for want, offset := range map[field.Value]wire.Value{
		field.String("first"): wire.String("first"), field.String("7D"): wire.Symbol("7D"), field.Int(5): wire.Ulong(5),
		field.Int(math.MaxInt64): wire.Ulong(math.MaxUint64), field.Time(time.Unix(12, 0)): wire.Timestamp(12999),
	} {
		set, err := Parse(wire.Map{named("apache.org:selector-filter:string", wire.String("a = 1")), named(offsetFilter, offset)})
		if got, _ := set.Arguments.Get("x-stream-offset"); err != nil || got != want {
			t.Errorf("want %v, and got %v with error %v", want, got, err)
		}
		if len(set.InForce) != 1 || !set.InForce[0].Key.Is(offsetFilter) || set.Match != nil {
			t.Errorf("the set is %+v", set)
		}
	}
}

func TestInvalidFiltersAreRefusedWithTheirCause(t *testing.T) {
	for cause, filters := range map[string]wire.Map{
		"an offset or a timestamp":      {named(offsetFilter, wire.Bool(true))},
		"a list of strings":             {named(valuesFilter, wire.Long(1))},
		"each value must be a string":   {named(valuesFilter, wire.List(wire.Long(1)))},
		"at most 256":                   {named(valuesFilter, wire.Strings(make([]string, 257)...))},
		"a boolean":                     {named(unfilteredFilter, wire.String("true"))},
		`no property "colour"`:          {properties(wire.Named("colour", wire.String("red")))},
		"begins with &":                 {properties(wire.Named("subject", wire.String("&x")))},
		"cannot be compared":            {applicationProperties(wire.Named("a", wire.List()))},
		"at most 16":                    {applicationProperties(make(wire.Map, 17)...)},
		"amqp:sql-filter is invalid":    {sql("a =")},
		"may have only one of its kind": {sql("TRUE"), sql("TRUE")},
	} {
		if _, err := Parse(filters); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, and got %v", cause, err)
		}
	}
}

// No message passes both an expression and its negation.
func FuzzSQL(f *testing.F) {
	for _, expressions := range sqlCases {
		for _, sql := range expressions {
			f.Add(sql)
		}
	}
	for sql := range invalidSQL {
		f.Add(sql)
	}
	h := convert.Inspect(order(f))
	f.Fuzz(func(t *testing.T, sql string) {
		passes, err := parseSQL(sql, clock)
		if err != nil {
			return
		}
		negated, err := parseSQL("NOT ("+sql+")", clock)
		if err != nil && !strings.Contains(err.Error(), "more than") && !strings.Contains(err.Error(), "at most") {
			t.Fatalf("it cannot be negated: %v", err)
		}
		if err == nil && passes(&h) && negated(&h) {
			t.Fatal("it is both true and false")
		}
	})
}
