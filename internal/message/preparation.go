package message

// The headers with which a publisher prepares a message.
const (
	PrepareHeader    = "x-prepare"
	CheckAfterHeader = "x-check-after"
	CheckQueueHeader = "x-check-queue"
)

// A Preparation says under which ID a message waits for a decision, and how to ask for one.
type Preparation struct {
	User       string `cbor:"1,keyasint"` // IDs are a user's own
	ID         string `cbor:"2,keyasint"`
	CheckAfter int64  `cbor:"3,keyasint"`          // in milliseconds
	CheckQueue string `cbor:"4,keyasint,omitzero"` // "" if nobody is to be asked
}
