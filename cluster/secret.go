package cluster

import "github.com/warrenmq/warren/cluster/internal/mesh"

// SecretFingerprints name the cluster secret that a node uses, and the one that it also accepts.
type SecretFingerprints = mesh.Fingerprints

// SecretFingerprints returns this node's.
func (n *Node) SecretFingerprints() SecretFingerprints { return n.secrets }

func (c *Config) deriveKeys() (mesh.Keys, error) {
	keys, err := mesh.DeriveKeys(c.Secret)
	if err != nil || c.AcceptedSecret == "" || c.AcceptedSecret == c.Secret {
		return keys, err
	}
	accepted, err := mesh.DeriveKeys(c.AcceptedSecret)
	if err != nil {
		return mesh.Keys{}, err
	}
	keys = keys.Accepting(accepted)
	c.Logger.Warn("accepting a second cluster secret: remove the old one when every node uses the new one",
		"uses", keys.Fingerprints.Used, "also_accepts", keys.Fingerprints.Accepted)
	return keys, nil
}
