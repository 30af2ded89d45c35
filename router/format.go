package router

import (
	"errors"
	"fmt"
	"math"

	"github.com/fxamacker/cbor/v2"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
)

// This file is the stored format. A command, a result and a snapshot are each
// one byte of version followed by CBOR. Fields go by number, and a number is
// never given another meaning.
const formatVersion = 1

var errVersion = errors.New("unknown topology format")

// Names are any bytes, not always UTF-8, so strings are stored as byte strings.
var (
	encoding = must(cbor.EncOptions{String: cbor.StringToByteString, Sort: cbor.SortCoreDeterministic}.EncMode())
	decoding = must(cbor.DecOptions{ByteStringToString: cbor.ByteStringToStringAllowed, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32}.DecMode())
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func checkVersion(version byte) error {
	if version != formatVersion {
		return fmt.Errorf("%w version %d: this release reads version %d", errVersion, version, formatVersion)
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

// A command has one of its fields set, besides MatchResults.
type command struct {
	DeclareQueue    *declareQueue   `cbor:"1,keyasint,omitempty"`
	RemoveQueues    []QueueID       `cbor:"2,keyasint,omitempty"`
	DeclareExchange *exchangeRecord `cbor:"3,keyasint,omitempty"`
	DeleteExchange  *deleteExchange `cbor:"4,keyasint,omitempty"`
	Bind            *changeBinding  `cbor:"5,keyasint,omitempty"`
	Unbind          *changeBinding  `cbor:"6,keyasint,omitempty"`
	Rearrange       []rearrange     `cbor:"7,keyasint,omitempty"`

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

	auth.Command // has the numbers 23 to 29, and 38

	MatchResults *matchResults `cbor:"37,keyasint,omitempty"`
}

type rearrange struct {
	Queue    QueueID         `cbor:"1,keyasint"`
	Seen     uint64          `cbor:"2,keyasint,omitempty"`
	Home     cluster.NodeID  `cbor:"3,keyasint"`
	Replicas []replicaRecord `cbor:"4,keyasint"`
	Leaving  []replicaRecord `cbor:"5,keyasint,omitempty"`
}

type declareQueue struct {
	Queue       queueRecord      `cbor:"1,keyasint"` // its Owner is the declaring connection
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

// A result is a refusal if it has a Fault.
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

	auth.Record // has the numbers 20 to 22
}

type exchangeRecord struct {
	Vhost      string      `cbor:"1,keyasint"`
	Name       string      `cbor:"2,keyasint"`
	Type       string      `cbor:"3,keyasint"`
	Durable    bool        `cbor:"4,keyasint,omitempty"`
	AutoDelete bool        `cbor:"5,keyasint,omitempty"`
	Internal   bool        `cbor:"6,keyasint,omitempty"`
	Arguments  field.Table `cbor:"7,keyasint,omitempty"`
}

type bindingRecord struct {
	Vhost       string      `cbor:"1,keyasint"`
	Source      string      `cbor:"2,keyasint"`
	Destination string      `cbor:"3,keyasint"`
	ToExchange  bool        `cbor:"4,keyasint,omitempty"`
	Key         string      `cbor:"5,keyasint,omitempty"`
	Arguments   field.Table `cbor:"6,keyasint,omitempty"`
}

type ownerRecord struct {
	Node        cluster.NodeID `cbor:"1,keyasint,omitempty"`
	Incarnation uint64         `cbor:"2,keyasint,omitempty"`
	Connection  uint64         `cbor:"3,keyasint,omitempty"`
}

type replicaRecord struct {
	Node   cluster.NodeID `cbor:"1,keyasint"`
	Number uint64         `cbor:"2,keyasint"`
}

// A queueRecord holds no settings: they follow from the type, the arguments and the definition.
type queueRecord struct {
	ID          QueueID         `cbor:"1,keyasint,omitempty"`
	Vhost       string          `cbor:"2,keyasint"`
	Name        string          `cbor:"3,keyasint"`
	Durable     bool            `cbor:"4,keyasint,omitempty"`
	Exclusive   bool            `cbor:"5,keyasint,omitempty"`
	AutoDelete  bool            `cbor:"6,keyasint,omitempty"`
	Arguments   field.Table     `cbor:"7,keyasint,omitempty"`
	Type        QueueType       `cbor:"8,keyasint,omitempty"`
	Revision    uint64          `cbor:"9,keyasint,omitempty"`
	Owner       ownerRecord     `cbor:"10,keyasint,omitempty"`
	Home        cluster.NodeID  `cbor:"11,keyasint,omitempty"`
	Incarnation uint64          `cbor:"12,keyasint,omitempty"`
	Founders    []replicaRecord `cbor:"13,keyasint,omitempty"`
	Replicas    []replicaRecord `cbor:"14,keyasint,omitempty"`
	Leaving     []replicaRecord `cbor:"15,keyasint,omitempty"`
	Arranged    uint64          `cbor:"16,keyasint,omitempty"`

	CreatedIndex   uint64      `cbor:"20,keyasint,omitempty"`
	Policy         string      `cbor:"21,keyasint,omitempty"`
	OperatorPolicy string      `cbor:"22,keyasint,omitempty"`
	Definition     field.Table `cbor:"23,keyasint,omitempty"`
	Matches        []string    `cbor:"24,keyasint,omitempty"`
}

func declarationRecord(d QueueDeclaration, owner Owner) queueRecord {
	return queueRecord{
		Vhost: d.Vhost, Name: d.Name, Durable: d.Durable, Exclusive: d.Exclusive, AutoDelete: d.AutoDelete,
		Arguments: d.Arguments, Owner: ownerRecord(owner),
	}
}

func (r *queueRecord) declaration() QueueDeclaration {
	return QueueDeclaration{
		Vhost: r.Vhost, Name: r.Name, Durable: r.Durable, Exclusive: r.Exclusive, AutoDelete: r.AutoDelete,
		Arguments: r.Arguments,
	}
}

func (q *Queue) record() *queueRecord {
	r := declarationRecord(q.QueueDeclaration, q.Owner)
	r.ID, r.Type, r.Revision, r.Home, r.Incarnation = q.ID, q.Type, q.Revision, q.Home, q.Incarnation
	r.Founders, r.Replicas = replicaRecords(q.Founders), replicaRecords(q.Replicas)
	r.Leaving, r.Arranged = replicaRecords(q.Leaving), q.Arranged
	r.CreatedIndex = q.createdIndex
	r.setPolicies(q.Policies)
	return &r
}

func (r *queueRecord) setPolicies(p Policies) {
	r.Policy, r.OperatorPolicy, r.Definition, r.Matches = p.Policy, p.OperatorPolicy, p.EffectiveDefinition, p.matches
}

func (r *queueRecord) queue() *Queue {
	return &Queue{
		ID: r.ID, QueueDeclaration: r.declaration(), Type: r.Type,
		Policies: Policies{r.Policy, r.OperatorPolicy, r.Definition, r.Matches}, createdIndex: r.CreatedIndex,
		Settings: effectiveSettings(r.Type, r.Arguments, r.Definition), Revision: r.Revision,
		Owner: Owner(r.Owner), Home: r.Home, Incarnation: r.Incarnation,
		Founders: replicaIDs(r.Founders), Replicas: replicaIDs(r.Replicas), Leaving: replicaIDs(r.Leaving), Arranged: r.Arranged,
	}
}

func replicaRecords(ids []cluster.ReplicaID) (records []replicaRecord) {
	for _, id := range ids {
		records = append(records, replicaRecord(id))
	}
	return records
}

func replicaIDs(records []replicaRecord) (ids []cluster.ReplicaID) {
	for _, r := range records {
		ids = append(ids, cluster.ReplicaID(r))
	}
	return ids
}
