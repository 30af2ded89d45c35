package amqp10

import (
	"errors"
	"strings"

	"github.com/warrenmq/warren/amqp10/internal/convert"
	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/field"
)

// A requestForm says where each member of a request's body goes. One that is absent or null leaves its place as it is.
type requestForm struct {
	flags     map[string]*bool
	texts     map[string]*string
	arguments *field.Table
}

func (f requestForm) read(body wire.Value) error {
	if body.Kind() != wire.MapKind {
		return badRequest("the body of this request must be a map, and is of type %s", body.Kind())
	}
	for key, v := range body.Entries() {
		name, _ := key.Text()
		if err := f.set(string(name), v); err != nil {
			return err
		}
	}
	return nil
}

func (f requestForm) set(name string, v wire.Value) (err error) {
	flag, isFlag := v.Bool()
	text, isText := v.Text()
	switch {
	case f.flags[name] == nil && f.texts[name] == nil && name != "arguments":
		return badRequest("the body of this request cannot have %.40q", name)
	case v.IsNull():
	case isFlag && f.flags[name] != nil:
		*f.flags[name] = flag
	case isText && f.texts[name] != nil:
		*f.texts[name] = string(text)
	case v.Kind() == wire.MapKind && name == "arguments":
		*f.arguments, err = convert.Table(v.Entries())
		if e, ok := errors.AsType[*wire.Error](err); ok {
			return badRequest("the arguments are invalid: %s", e.Description)
		}
	default:
		return badRequest("%q cannot be of type %s", name, v.Kind())
	}
	return err
}

// checkNewName refuses what AMQP 0-9-1 strips from a name, since none of its clients could name the object.
func checkNewName(name string) error {
	if strings.ContainsAny(name, "\r\n") {
		return badRequest("the name %.200q has a line feed or a carriage return", name)
	}
	return nil
}
