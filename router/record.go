package router

import (
	"encoding/json"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router/linkspec"
)

// This file goes on with the stored format: see format.go. Where nil means
// "keep" and empty means "none", a field has no omitempty, so that both survive.

// A named is the name of anything, with its vhost if it has one.
type named struct {
	Vhost string `cbor:"1,keyasint,omitempty"`
	Name  string `cbor:"2,keyasint"`
}

type vhostRecord struct {
	Name             string      `cbor:"1,keyasint"`
	Description      string      `cbor:"2,keyasint,omitempty"`
	Tags             auth.Tags   `cbor:"3,keyasint,omitempty"`
	DefaultQueueType QueueType   `cbor:"4,keyasint,omitempty"`
	Protected        bool        `cbor:"5,keyasint,omitempty"`
	Limits           auth.Limits `cbor:"6,keyasint,omitempty"`
	CreatedIndex     uint64      `cbor:"7,keyasint,omitempty"`
}

type vhostChange struct {
	Name             string     `cbor:"1,keyasint"`
	Description      *string    `cbor:"2,keyasint"`
	Tags             auth.Tags  `cbor:"3,keyasint"`
	DefaultQueueType *QueueType `cbor:"4,keyasint"`
	Protected        *bool      `cbor:"5,keyasint"`
	Creator          string     `cbor:"6,keyasint,omitempty"`
	MustExist        bool       `cbor:"7,keyasint,omitempty"`
}

type seed struct {
	Vhost string `cbor:"1,keyasint"`
	auth.Seed
}

type parameterRecord struct {
	Name  string          `cbor:"1,keyasint"`
	Value json.RawMessage `cbor:"2,keyasint"`
}

// A linkRecord is a Parameter. A parameterRecord is a GlobalParameter.
type linkRecord struct {
	Vhost        string             `cbor:"1,keyasint"`
	Component    linkspec.Component `cbor:"2,keyasint"`
	Name         string             `cbor:"3,keyasint"`
	Value        json.RawMessage    `cbor:"4,keyasint"`
	Creator      auth.Delegate      `cbor:"5,keyasint"`
	Paused       bool               `cbor:"6,keyasint,omitempty"`
	CreatedIndex uint64             `cbor:"7,keyasint,omitempty"`
	ChangedIndex uint64             `cbor:"8,keyasint,omitempty"`
}

type linkReference struct {
	Vhost     string             `cbor:"1,keyasint"`
	Component linkspec.Component `cbor:"2,keyasint"`
	Name      string             `cbor:"3,keyasint"`
	// Seen is the ChangedIndex that the parameter must have, or 0 for any.
	Seen uint64 `cbor:"4,keyasint,omitempty"`
}

// A pauseLink starts the link instead if it has StartAs.
type pauseLink struct {
	Link    linkReference  `cbor:"1,keyasint"`
	StartAs *auth.Delegate `cbor:"2,keyasint,omitempty"`
}

type policyRecord struct {
	Vhost      string      `cbor:"1,keyasint"`
	Name       string      `cbor:"2,keyasint"`
	Operator   bool        `cbor:"3,keyasint,omitempty"`
	Pattern    string      `cbor:"4,keyasint"`
	ApplyTo    string      `cbor:"5,keyasint"`
	Priority   int64       `cbor:"6,keyasint,omitempty"`
	Definition field.Table `cbor:"7,keyasint"`
	// AppliesAsNamed is unset in what 42d9be6 wrote: see Policy.legacy.
	AppliesAsNamed bool `cbor:"8,keyasint,omitempty"`
}

func (p *Policy) record() *policyRecord {
	return &policyRecord{p.Vhost, p.Name, p.Operator, p.Pattern, p.ApplyTo, p.Priority, p.Definition, !p.legacy}
}

func (r *policyRecord) policy() *Policy {
	return &Policy{r.Vhost, r.Name, r.Operator, r.Pattern, r.ApplyTo, r.Priority, r.Definition, !r.AppliesAsNamed}
}

type deletePolicy struct {
	Vhost    string `cbor:"1,keyasint"`
	Name     string `cbor:"2,keyasint"`
	Operator bool   `cbor:"3,keyasint,omitempty"`
}

// matchResults tell which patterns match which names.
type matchResults struct {
	Names []string `cbor:"1,keyasint"`
	// Bits has, for each pattern, two bits for each name, from the lowest up: tested and matched.
	Bits map[string][]byte `cbor:"2,keyasint"`
}

type importDefinitions struct {
	Users            []auth.HashedUserChange      `cbor:"1,keyasint"`
	Vhosts           []vhostChange                `cbor:"2,keyasint"`
	VhostLimits      []auth.LimitsChange          `cbor:"3,keyasint"`
	Permissions      []auth.PermissionRecord      `cbor:"4,keyasint"`
	TopicPermissions []auth.TopicPermissionRecord `cbor:"5,keyasint"`
	Parameters       []parameterRecord            `cbor:"6,keyasint"`
	Policies         []policyRecord               `cbor:"7,keyasint"`
	Exchanges        []exchangeRecord             `cbor:"8,keyasint"`
	Queues           []declareQueue               `cbor:"9,keyasint"`
	Bindings         []bindingRecord              `cbor:"10,keyasint"`
	// KeepExisting says that a queue or an exchange that differs is no conflict.
	KeepExisting bool         `cbor:"11,keyasint,omitempty"`
	Links        []linkRecord `cbor:"12,keyasint,omitempty"`

	// byHand is for the dry run: the file is no export, which may hold a policy that can apply to nothing.
	byHand bool
}

type exchangeRecord struct {
	Vhost      string      `cbor:"1,keyasint"`
	Name       string      `cbor:"2,keyasint"`
	Type       string      `cbor:"3,keyasint"`
	Durable    bool        `cbor:"4,keyasint,omitempty"`
	AutoDelete bool        `cbor:"5,keyasint,omitempty"`
	Internal   bool        `cbor:"6,keyasint,omitempty"`
	Arguments  field.Table `cbor:"7,keyasint,omitempty"`
	// Level is the level at which it was validated: see argumentsAt. In a command, it is 0 if the dry run found the exchange.
	Level cluster.FeatureLevel `cbor:"8,keyasint,omitempty"`
	User  string               `cbor:"9,keyasint,omitempty"`
}

func newExchangeRecord(d ExchangeDeclaration, level cluster.FeatureLevel) *exchangeRecord {
	return &exchangeRecord{d.Vhost, d.Name, d.Type, d.Durable, d.AutoDelete, d.Internal, d.Arguments, level, d.User}
}

func (r *exchangeRecord) declaration() ExchangeDeclaration {
	return ExchangeDeclaration{r.Vhost, r.Name, r.Type, r.Durable, r.AutoDelete, r.Internal, r.Arguments, r.User}
}

type bindingRecord struct {
	Vhost       string      `cbor:"1,keyasint"`
	Source      string      `cbor:"2,keyasint"`
	Destination string      `cbor:"3,keyasint"`
	ToExchange  bool        `cbor:"4,keyasint,omitempty"`
	Key         string      `cbor:"5,keyasint,omitempty"`
	Arguments   field.Table `cbor:"6,keyasint,omitempty"`
	// ValidFor is set in a command that binds: the type that the source routed as in the dry run.
	ValidFor string `cbor:"7,keyasint,omitempty"`
	// LeftOut is set in an import whose dry run found that the source, which it keeps, cannot take the binding.
	LeftOut bool `cbor:"8,keyasint,omitempty"`
}

func newBindingRecord(b Binding) bindingRecord {
	return bindingRecord{Vhost: b.Vhost, Source: b.Source, Destination: b.Destination, ToExchange: b.ToExchange, Key: b.Key, Arguments: b.Arguments}
}

func (r *bindingRecord) binding() Binding {
	return Binding{r.Vhost, r.Source, r.Destination, r.ToExchange, r.Key, r.Arguments}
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

type revivalRecord struct {
	Generation uint64        `cbor:"1,keyasint"`
	Index      uint64        `cbor:"2,keyasint"`
	Survivor   replicaRecord `cbor:"3,keyasint"`
}

// A queueRecord holds no settings: they follow from the type, the arguments and the definition.
type queueRecord struct {
	ID             QueueID         `cbor:"1,keyasint,omitempty"`
	Vhost          string          `cbor:"2,keyasint"`
	Name           string          `cbor:"3,keyasint"`
	Durable        bool            `cbor:"4,keyasint,omitempty"`
	Exclusive      bool            `cbor:"5,keyasint,omitempty"`
	AutoDelete     bool            `cbor:"6,keyasint,omitempty"`
	Arguments      field.Table     `cbor:"7,keyasint,omitempty"`
	Type           QueueType       `cbor:"8,keyasint,omitempty"`
	Revision       uint64          `cbor:"9,keyasint,omitempty"`
	Owner          ownerRecord     `cbor:"10,keyasint,omitempty"`
	Home           cluster.NodeID  `cbor:"11,keyasint,omitempty"`
	Incarnation    uint64          `cbor:"12,keyasint,omitempty"`
	Founders       []replicaRecord `cbor:"13,keyasint,omitempty"`
	Replicas       []replicaRecord `cbor:"14,keyasint,omitempty"`
	Leaving        []replicaRecord `cbor:"15,keyasint,omitempty"`
	PlacementIndex uint64          `cbor:"16,keyasint,omitempty"`
	// Level is the level at which it was validated: see argumentsAt.
	Level   cluster.FeatureLevel `cbor:"17,keyasint,omitempty"`
	Revival *revivalRecord       `cbor:"19,keyasint,omitempty"`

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
	r.Leaving, r.PlacementIndex, r.Revival = replicaRecords(q.Leaving), q.PlacementIndex, q.Revival.record()
	r.CreatedIndex, r.Level = q.createdIndex, q.level
	r.setPolicies(q.Policies)
	return &r
}

func (r *queueRecord) setPolicies(p Policies) {
	r.Policy, r.OperatorPolicy, r.Definition, r.Matches = p.Policy, p.OperatorPolicy, p.EffectiveDefinition, p.matches
}

func (r *queueRecord) queue() *Queue {
	return &Queue{
		ID: r.ID, QueueDeclaration: r.declaration(), Type: r.Type,
		Policies: Policies{r.Policy, r.OperatorPolicy, r.Definition, r.Matches}, createdIndex: r.CreatedIndex, level: r.Level,
		Settings: effectiveSettings(r.Type, r.declaration().at(r.Level).Arguments, r.Definition), Revision: r.Revision,
		Owner: Owner(r.Owner), Home: r.Home, Incarnation: r.Incarnation,
		Founders: replicaIDs(r.Founders), Replicas: replicaIDs(r.Replicas), Leaving: replicaIDs(r.Leaving), PlacementIndex: r.PlacementIndex,
		Revival: r.Revival.revival(),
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
