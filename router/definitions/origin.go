package definitions

import (
	"cmp"
	"fmt"

	"github.com/warrenmq/warren/router"
)

const (
	productName = "Warren"
	// format is 2 in the files of this release. Those of 42d9be6 have none.
	format = 2
)

// A heading is what a file says of the program that wrote it.
type heading struct {
	RabbitVersion   string `json:"rabbit_version"`
	RabbitMQVersion string `json:"rabbitmq_version"`
	ProductName     string `json:"product_name"`
	ProductVersion  string `json:"product_version"`
	WarrenFormat    int64  `json:"warren_definition_format"`
}

func (h *heading) origin() router.Origin {
	version := cmp.Or(h.RabbitMQVersion, h.RabbitVersion)
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // one that has no numbers is a recent build from source
	switch {
	case h.WarrenFormat == format:
		return router.ThisRelease
	case h.ProductName == productName:
		return router.Warren42d9be6
	case version == "" && h.ProductName == "":
		return router.NoOrigin
	case major == 3 && minor < 10:
		return router.RabbitMQBefore3Dot10
	case major == 3:
		return router.RabbitMQ3
	}
	return router.RabbitMQ4
}
