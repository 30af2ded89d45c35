package admin

import (
	"time"

	"github.com/warrenmq/warren/internal/certificate"
)

// A nodeCertificate is one that a node has in force.
type nodeCertificate struct {
	Use         certificate.Use `json:"use"`
	File        string          `json:"file"`
	Subject     string          `json:"subject"`
	Serial      string          `json:"serial"`
	ExpiresAt   int64           `json:"expires_at"`
	ExpiresSoon bool            `json:"expires_soon"`
}

func newNodeCertificate(v certificate.Validity) nodeCertificate {
	return nodeCertificate{v.Use, v.File, v.Subject, v.Serial, v.NotAfter.UnixMilli(), v.EndsSoon(time.Now())}
}
