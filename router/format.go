package router

import (
	"errors"
	"fmt"
	"math"

	"github.com/fxamacker/cbor/v2"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/fault"
)

// This file is the stored format. A command, a result and a snapshot are each
// one byte of version followed by CBOR. Fields go by number, and a number is
// never given another meaning. An unknown field is an error: see decode.go.
const formatVersion = 1

// Names are any bytes, not always UTF-8, so strings are stored as byte strings.
var (
	encoding = must(cbor.EncOptions{String: cbor.StringToByteString, Sort: cbor.SortCoreDeterministic}.EncMode())
	decoding = must(cbor.DecOptions{
		ByteStringToString: cbor.ByteStringToStringAllowed, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32,
		ExtraReturnErrors: cbor.ExtraDecErrorUnknownField, DupMapKey: cbor.DupMapKeyEnforcedAPF, TagsMd: cbor.TagsForbidden,
	}.DecMode())
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func checkVersion(version byte) error {
	if version != formatVersion {
		return fmt.Errorf("unknown topology format version %d: this release reads version %d", version, formatVersion)
	}
	return nil
}

func encodeVersioned[T command | result](value T) []byte {
	return append([]byte{formatVersion}, must(encoding.Marshal(value))...)
}

func decodeVersioned[T command | result](data []byte, value *T) error {
	if len(data) == 0 {
		return errors.New("empty topology record")
	}
	if err := checkVersion(data[0]); err != nil {
		return err
	}
	return decoding.Unmarshal(data[1:], value)
}

// A command has one of its fields set, besides those from MatchResults on.
type command struct {
	DeclareQueue    *declareQueue   `cbor:"1,keyasint,omitempty"`
	RemoveQueues    []QueueID       `cbor:"2,keyasint,omitempty"`
	DeclareExchange *exchangeRecord `cbor:"3,keyasint,omitempty"`
	DeleteExchange  *deleteExchange `cbor:"4,keyasint,omitempty"`
	Bind            *changeBinding  `cbor:"5,keyasint,omitempty"`
	Unbind          *changeBinding  `cbor:"6,keyasint,omitempty"`
	Rearrange       []rearrange     `cbor:"7,keyasint,omitempty"`
	RenameDeleted   *QueueID        `cbor:"8,keyasint,omitempty"`
	Hold            *holdRecord     `cbor:"9,keyasint,omitempty"`
	Audit           []event.Event   `cbor:"19,keyasint,omitempty"`
	Revive          []revive        `cbor:"15,keyasint,omitempty"`
	FinishRevival   *finishRevival  `cbor:"16,keyasint,omitempty"`

	PutVhost        *vhostChange       `cbor:"20,keyasint,omitempty"`
	DeleteVhost     *named             `cbor:"21,keyasint,omitempty"`
	VhostLimits     *auth.LimitsChange `cbor:"22,keyasint,omitempty"`
	PutPolicy       *policyRecord      `cbor:"30,keyasint,omitempty"`
	DeletePolicy    *deletePolicy      `cbor:"31,keyasint,omitempty"`
	PutParameter    *parameterRecord   `cbor:"32,keyasint,omitempty"`
	DeleteParameter *named             `cbor:"33,keyasint,omitempty"`
	Seed            *seed              `cbor:"34,keyasint,omitempty"`
	Import          *importDefinitions `cbor:"35,keyasint,omitempty"`
	Expect          []named            `cbor:"36,keyasint,omitempty"` // patterns

	PutLink     *linkRecord    `cbor:"40,keyasint,omitempty"`
	DeleteLink  *linkReference `cbor:"41,keyasint,omitempty"`
	PauseLink   *pauseLink     `cbor:"42,keyasint,omitempty"`
	NoteStandby *Standby       `cbor:"45,keyasint,omitempty"`

	auth.Command // has the numbers 23 to 29, and 38

	MatchResults *matchResults `cbor:"37,keyasint,omitempty"`
	// Level is the highest feature level of anything that the command uses.
	Level  cluster.FeatureLevel `cbor:"39,keyasint,omitempty"`
	Origin *origin              `cbor:"50,keyasint,omitempty"`
	// Messages waited in the queue that the command removes, if its proposer knows how many.
	Messages *uint64 `cbor:"51,keyasint,omitempty"`
	// WhileStandby is the condition on which a standby's link gives the command.
	WhileStandby *standbyReference `cbor:"52,keyasint,omitempty"`
	// Precondition is what the caller expects of the object that the command puts, or 0.
	Precondition Precondition `cbor:"53,keyasint,omitempty"`
}

type rearrange struct {
	Queue    QueueID         `cbor:"1,keyasint"`
	Seen     uint64          `cbor:"2,keyasint,omitempty"`
	Home     cluster.NodeID  `cbor:"3,keyasint"`
	Replicas []replicaRecord `cbor:"4,keyasint"`
	Leaving  []replicaRecord `cbor:"5,keyasint,omitempty"`
}

type revive struct {
	Queue    QueueID       `cbor:"1,keyasint"`
	Seen     uint64        `cbor:"2,keyasint,omitempty"`
	Survivor replicaRecord `cbor:"3,keyasint"`
}

type finishRevival struct {
	Queue      QueueID `cbor:"1,keyasint"`
	Generation uint64  `cbor:"2,keyasint"`
}

// In a declareQueue, the record's Owner is the declaring connection. Its Type and Level are
// what the dry run validated it for, and are unset if that found the queue.
type declareQueue struct {
	Queue       queueRecord      `cbor:"1,keyasint"`
	ServerNamed bool             `cbor:"2,keyasint,omitempty"`
	Replicas    []cluster.NodeID `cbor:"3,keyasint,omitempty"`
}

type deleteExchange struct {
	Vhost    string `cbor:"1,keyasint"`
	Name     string `cbor:"2,keyasint"`
	IfUnused bool   `cbor:"3,keyasint,omitempty"`
}

type changeBinding struct {
	Binding bindingRecord `cbor:"1,keyasint"`
	By      ownerRecord   `cbor:"2,keyasint"`
}

// A result is a refusal if it has a Fault. Only the proposer of its command decodes it, so
// number 1, which 42d9be6 used for a reply code, need not be known.
type result struct {
	Fault    fault.Kind `cbor:"7,keyasint,omitempty"`
	Text     string     `cbor:"2,keyasint,omitempty"`
	Modified bool       `cbor:"3,keyasint,omitempty"`
	Created  bool       `cbor:"5,keyasint,omitempty"`
	Stale    bool       `cbor:"6,keyasint,omitempty"` // see errStale
	// Queue is the whole record, since the queue may be gone again before its declarer looks.
	Queue *queueRecord `cbor:"4,keyasint,omitempty"`
}

// A snapshotItem has one of its pointers set, or else it is the last.
// A snapshot is a sequence of them, each after those that it refers to.
type snapshotItem struct {
	Vhost        *vhostRecord    `cbor:"1,keyasint,omitempty"`
	Queue        *queueRecord    `cbor:"2,keyasint,omitempty"`
	Exchange     *exchangeRecord `cbor:"3,keyasint,omitempty"`
	Binding      *bindingRecord  `cbor:"4,keyasint,omitempty"`
	CreatedIndex uint64          `cbor:"5,keyasint,omitempty"` // of Exchange; for Expected, the index since which it is
	LastQueueID  QueueID         `cbor:"6,keyasint,omitempty"` // in the last item
	Seeded       bool            `cbor:"7,keyasint,omitempty"` // in the last item
	Matches      []string        `cbor:"8,keyasint,omitempty"` // of Exchange
	SessionKey   auth.SessionKey `cbor:"9,keyasint,omitempty"` // in the last item

	Policy    *policyRecord    `cbor:"23,keyasint,omitempty"`
	Expected  *named           `cbor:"24,keyasint,omitempty"`
	Parameter *parameterRecord `cbor:"25,keyasint,omitempty"`
	Hold      *holdRecord      `cbor:"26,keyasint,omitempty"`
	Audit     *AuditEntry      `cbor:"27,keyasint,omitempty"`
	Link      *linkRecord      `cbor:"28,keyasint,omitempty"`
	Standby   *Standby         `cbor:"29,keyasint,omitempty"`

	auth.Record // has the numbers 20 to 22
}
