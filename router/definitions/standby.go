package definitions

import (
	"encoding/json"

	"github.com/warrenmq/warren/internal/compat"
	"github.com/warrenmq/warren/router"
)

// ExportForStandby returns the file of a cluster that has only one vhost and its users, or fails with NotFound. It names
// neither the cluster nor its release, so equal definitions give equal files on every node.
func ExportForStandby(view *router.View, vhost string) ([]byte, error) {
	defs, err := view.ExportForStandby(vhost)
	if err != nil {
		return nil, err
	}
	f := file{
		heading: heading{compat.RabbitMQVersion, compat.RabbitMQVersion, productName, "", format},
		Format:  "cluster", ServerNamed: true, clusterLists: newClusterLists(defs),
	}
	f.addContents(defs, func(vhost string) string { return vhost })
	return json.Marshal(f)
}
