// Package strictpb decodes protocol buffers, and refuses the fields and enum values that this release
// does not know. The library by itself keeps them in silence, so two releases would read one message
// differently.
package strictpb

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Unmarshal is proto.Unmarshal followed by Check.
func Unmarshal(data []byte, m proto.Message) error {
	if err := proto.Unmarshal(data, m); err != nil {
		return err
	}
	return Check(m)
}

// Check returns an error that names an unknown field or enum value, if m has one at any depth.
func Check(m proto.Message) error { return checkMessage(m.ProtoReflect()) }

func checkMessage(m protoreflect.Message) (err error) {
	if unknown := m.GetUnknown(); len(unknown) > 0 {
		number, _, _ := protowire.ConsumeTag(unknown)
		return fmt.Errorf("field %d of %s is unknown to this release", number, m.Descriptor().Name())
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		err = checkField(field, value)
		return err == nil
	})
	return err
}

func checkField(field protoreflect.FieldDescriptor, value protoreflect.Value) (err error) {
	switch {
	case field.IsMap():
		value.Map().Range(func(_ protoreflect.MapKey, element protoreflect.Value) bool {
			err = checkValue(field.MapValue(), element)
			return err == nil
		})
	case field.IsList():
		for i := 0; i < value.List().Len() && err == nil; i++ {
			err = checkValue(field, value.List().Get(i))
		}
	default:
		err = checkValue(field, value)
	}
	return err
}

func checkValue(field protoreflect.FieldDescriptor, value protoreflect.Value) error {
	if field.Message() != nil {
		return checkMessage(value.Message())
	}
	if enum := field.Enum(); enum != nil && enum.Values().ByNumber(value.Enum()) == nil {
		return fmt.Errorf("%s %d of %s is unknown to this release", field.Name(), value.Enum(), field.Parent().Name())
	}
	return nil
}
