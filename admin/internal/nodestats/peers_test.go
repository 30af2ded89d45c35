package nodestats

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/warrenmq/warren/admin/internal/rate"
)

var rewrite = flag.Bool("rewrite", false, "write the present fields to testdata/fields.txt")

func TestReportOfAnotherReleaseIsRead(t *testing.T) {
	// It has fields that this release lacks, at two depths, and lacks most of those that this one has.
	var other struct {
		Added  []string
		Status struct{ Version, Added string }
		Queues []struct{ Ready rate.Meter }
	}
	other.Added, other.Status.Version, other.Status.Added = []string{"later"}, "next", "later"
	other.Queues = append(other.Queues, struct{ Ready rate.Meter }{rate.Of(7)})
	data, err := encoding.Marshal(other)
	if err != nil {
		t.Fatal(err)
	}
	var report Report
	if err := decoding.Unmarshal(data, &report); err != nil {
		t.Fatal(err)
	}
	if report.Status.Version != "next" || len(report.Queues) != 1 || report.Queues[0].Ready.Count != 7 {
		t.Errorf("read %+v", report)
	}
}

// Reports embed types of other packages, where a rename looks safe. A peer of the release before
// would read the renamed field as zero, and so report a full queue as empty.
func TestFieldsKeepTheirNamesAndTypes(t *testing.T) {
	const file = "testdata/fields.txt"
	fields := slices.Concat(wireFields("Question", reflect.TypeFor[Question]()), wireFields("Report", reflect.TypeFor[Report]()))
	slices.Sort(fields)
	if *rewrite {
		if err := os.WriteFile(file, []byte(strings.Join(fields, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	pinned := strings.Split(strings.TrimSpace(string(text)), "\n")
	for _, field := range pinned {
		if !slices.Contains(fields, field) {
			t.Errorf("%s is gone, and an earlier release reads it: keep its key with a cbor tag", field)
		}
	}
	for _, field := range fields {
		if !slices.Contains(pinned, field) {
			t.Errorf("%s is new: pin it with -rewrite", field)
		}
	}
}

// wireFields lists the path and the kind of every value that a type encodes.
func wireFields(path string, t reflect.Type) (fields []string) {
	if reflect.PointerTo(t).Implements(reflect.TypeFor[cbor.Marshaler]()) {
		return []string{path + " " + t.String()}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return wireFields(path, t.Elem())
	case reflect.Slice, reflect.Array:
		return wireFields(path+"[]", t.Elem())
	case reflect.Map:
		return wireFields(fmt.Sprintf("%s[%s]", path, t.Key().Kind()), t.Elem())
	case reflect.Struct:
		if t == reflect.TypeFor[rate.Meter]() && path != "Report.Queues[].Ready" { // one of the many is enough to pin their fields
			return []string{path + " meter"}
		}
		for field := range t.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("cbor"), ",")
			switch {
			case !field.IsExported() && !field.Anonymous, key == "-":
			case field.Anonymous && key == "":
				fields = append(fields, wireFields(path, field.Type)...)
			default:
				fields = append(fields, wireFields(path+"."+cmp.Or(key, field.Name), field.Type)...)
			}
		}
		if fields == nil { // such as a time or an address, which has an encoding of its own
			return []string{path + " " + t.String()}
		}
		return fields
	default:
		return []string{path + " " + t.Kind().String()}
	}
}
