package definitions

import (
	"cmp"
	"encoding/json"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/compat"
	"github.com/warrenmq/warren/router"
)

type file struct {
	heading
	Format          string `json:"rabbitmq_definition_format"`
	OriginalCluster string `json:"original_cluster_name,omitempty"`
	OriginalVhost   string `json:"original_vhost_name,omitempty"`
	Explanation     string `json:"explanation"`
	ServerNamed     bool   `json:"warren_server_named_queues,omitempty"`
	*vhostHeading
	*clusterLists
	Parameters []parameter `json:"parameters"`
	Policies   []policy    `json:"policies"`
	Queues     []queue     `json:"queues"`
	Exchanges  []exchange  `json:"exchanges"`
	Bindings   []binding   `json:"bindings"`
}

// A vhostHeading describes the vhost of a single vhost's file. An import takes the limits from the parameters, and leaves the rest.
type vhostHeading struct {
	Description string      `json:"description"`
	Metadata    metadata    `json:"metadata"`
	Limits      auth.Limits `json:"limits"`
}

// A Source is the cluster that writes a file, with Warren's version.
type Source struct {
	ClusterName, Version string
	// ForBackup adds the durable server-named queues to the file of the whole cluster, and has the file say that
	// they are to be imported. RabbitMQ would not take them.
	ForBackup bool
}

// Export returns the file of the whole cluster if vhost is "", and else that of
// one vhost, or fails with NotFound. Equal views give equal files.
func (from Source) Export(view *router.View, vhost string) ([]byte, error) {
	f := file{heading: heading{compat.RabbitMQVersion, compat.RabbitMQVersion, productName, from.Version, format}}
	if vhost == "" {
		export := view.Export
		if from.ForBackup {
			export, f.ServerNamed = view.ExportForBackup, true
		}
		defs := export()
		f.Format, f.clusterLists = "cluster", newClusterLists(defs)
		f.OriginalCluster, f.Explanation = from.ClusterName, "Definitions of cluster '"+from.ClusterName+"'"
		f.addContents(defs, func(vhost string) string { return vhost })
	} else {
		defs, err := view.ExportVhost(vhost)
		if err != nil {
			return nil, err
		}
		f.Format, f.OriginalVhost = "single_virtual_host", vhost
		f.Explanation, f.vhostHeading = "Definitions of virtual host '"+vhost+"'", newVhostHeading(view.Vhost(vhost))
		f.addContents(defs, func(string) string { return "" })
	}
	compact, err := json.Marshal(f)
	if err != nil {
		return nil, err
	}
	return indent(compact), nil
}

// each never returns nil, which would be written as null.
func each[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

func newClusterLists(defs *router.Definitions) *clusterLists {
	return &clusterLists{
		Users: each(defs.Users, func(u auth.UserChange) user {
			return user{Name: u.Name, PasswordHash: &u.Hash.Hash, HashingAlgorithm: u.Hash.Algorithm, Tags: u.Tags, Limits: u.Limits}
		}),
		Vhosts:           each(defs.Vhosts, newVhost),
		Permissions:      each(defs.Permissions, func(p auth.Permission) permission { return permission(p) }),
		TopicPermissions: each(defs.TopicPermissions, func(p auth.TopicPermission) topicPermission { return topicPermission(p) }),
		GlobalParameters: each(defs.GlobalParameters, func(p router.GlobalParameter) globalParameter { return globalParameter(p.Portable()) }),
	}
}

func newVhost(v router.VhostChange) vhost {
	written := vhost{Name: v.Name, vhostSettings: vhostSettings{Description: v.Description, Tags: v.Tags}}
	written.Metadata = metadata(written.vhostSettings)
	if *v.DefaultQueueType != "" {
		written.Metadata.DefaultQueueType = (*string)(v.DefaultQueueType)
	}
	if *v.Protected {
		written.Metadata.Protected = v.Protected
	}
	return written
}

func newVhostHeading(v *router.Vhost) *vhostHeading {
	kind := string(cmp.Or(v.DefaultQueueType, router.Classic))
	return &vhostHeading{v.Description, metadata{Description: &v.Description, Tags: v.Tags, DefaultQueueType: &kind}, v.Limits}
}

// addContents writes each vhost's name as shown gives it.
func (f *file) addContents(defs *router.Definitions, shown func(vhost string) string) {
	f.Parameters = each(defs.VhostLimits, func(l router.VhostLimits) parameter {
		value, _ := json.Marshal(l.Limits) // names and numbers cannot fail
		return parameter{shown(l.Vhost), limitsComponent, "limits", value}
	})
	for _, p := range defs.Parameters {
		f.Parameters = append(f.Parameters, parameter{shown(p.Vhost), string(p.Component), p.Name, p.Value})
	}
	f.Policies = []policy{}
	for _, p := range defs.Policies {
		value := policyValue{&p.Pattern, p.ApplyTo, p.Priority, p.Definition}
		if p.Operator {
			encoded, _ := json.Marshal(value) // nor can a table
			f.Parameters = append(f.Parameters, parameter{shown(p.Vhost), operatorComponent, p.Name, encoded})
		} else {
			f.Policies = append(f.Policies, policy{shown(p.Vhost), p.Name, value})
		}
	}
	f.Queues = each(defs.Queues, func(q router.QueueDeclaration) queue {
		return queue{Name: q.Name, Vhost: shown(q.Vhost), Durable: &q.Durable, AutoDelete: q.AutoDelete, Arguments: q.Arguments}
	})
	f.Exchanges = each(defs.Exchanges, func(x router.ExchangeDeclaration) exchange {
		return exchange{x.Name, shown(x.Vhost), x.Type, &x.Durable, x.AutoDelete, x.Internal, x.Arguments}
	})
	f.Bindings = each(defs.Bindings, func(b router.Binding) binding {
		written := binding{b.Source, shown(b.Vhost), b.Destination, "queue", b.Key, b.Arguments}
		if b.ToExchange {
			written.DestinationType = "exchange"
		}
		return written
	})
}
