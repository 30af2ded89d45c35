package event

// The kinds that tell of links to other brokers. Those of a standby are Warren's own.
const (
	ShovelStatus          Kind = "shovel.worker.status"
	ShovelRemoved         Kind = "shovel.worker.removed"
	FederationLinkStatus  Kind = "federation.link.status"
	FederationLinkRemoved Kind = "federation.link.removed"
	StandbyStatus         Kind = "standby.link.status"
	StandbyRemoved        Kind = "standby.link.removed"
)
