package management

import (
	"encoding/json"
	"strings"
)

// An Object is any of the API's objects, with its fields as they were sent.
type Object map[string]json.RawMessage

// Field returns the field at a path such as queue.name, or nil.
func (o Object) Field(path string) json.RawMessage {
	name, rest, nested := strings.Cut(path, ".")
	if !nested {
		return o[name]
	}
	return o.Object(name).Field(rest)
}

// Object returns a field that is an object, or nil.
func (o Object) Object(path string) Object { return decode[Object](o.Field(path)) }

// Text returns a field that is a string, or "".
func (o Object) Text(path string) string { return decode[string](o.Field(path)) }

// Is reports whether a field is true.
func (o Object) Is(path string) bool { return decode[bool](o.Field(path)) }

// Int returns a field that is an integer.
func (o Object) Int(path string) (n int64, ok bool) {
	var found *int64
	if json.Unmarshal(o.Field(path), &found) != nil || found == nil {
		return 0, false
	}
	return *found, true
}

func decode[T any](field json.RawMessage) (value T) {
	_ = json.Unmarshal(field, &value) // an absent field, or one of another type, leaves the zero value
	return value
}

// JSON encodes a string, a number, a boolean, a list of strings or an object as a field.
func JSON[T string | int | int64 | bool | []string | Object](value T) json.RawMessage {
	field, _ := json.Marshal(value) // these types always encode
	return field
}

// Overview is what a node says of itself and its cluster.
type Overview struct {
	Node           string `json:"node"`
	ClusterName    string `json:"cluster_name"`
	ProductName    string `json:"product_name"`
	ProductVersion string `json:"product_version"`
	// RabbitMQVersion is that of the RabbitMQ which the product is built on, or stands in for.
	RabbitMQVersion string           `json:"rabbitmq_version"`
	ExchangeTypes   []Object         `json:"exchange_types"`
	FeatureLevel    int64            `json:"feature_level"` // 0 from RabbitMQ
	Listeners       []Listener       `json:"listeners"`
	ObjectTotals    map[string]int64 `json:"object_totals"`
}

// A Listener is a port of a node.
type Listener struct {
	Node     string `json:"node"`
	Protocol string `json:"protocol"`
	Address  string `json:"ip_address"`
	Port     int    `json:"port"`
}

// A Node is a member of the cluster. One that is not running has no figures.
type Node struct {
	Name          string          `json:"name"`
	Running       bool            `json:"running"`
	Drained       bool            `json:"being_drained"`
	PID           json.RawMessage `json:"os_pid"`
	UptimeMillis  int64           `json:"uptime"`
	MemoryUsed    uint64          `json:"mem_used"`
	MemoryLimit   uint64          `json:"mem_limit"`
	MemoryAlarm   bool            `json:"mem_alarm"`
	DiskFree      uint64          `json:"disk_free"`
	DiskFreeLimit uint64          `json:"disk_free_limit"`
	DiskAlarm     bool            `json:"disk_free_alarm"`
	// These two are known of a node that is down too.
	HighestFeatureLevel int64  `json:"highest_feature_level"`
	Zone                string `json:"zone"`
	// The fingerprints of the cluster secret that it uses, and of the one that it also accepts.
	UsedSecret     string        `json:"cluster_secret_fingerprint"`
	AcceptedSecret string        `json:"accepted_cluster_secret_fingerprint"`
	Certificates   []Certificate `json:"certificates"`
}

// A Certificate is one that a node has in force.
type Certificate struct {
	Use             string `json:"use"`
	File            string `json:"file"`
	Subject         string `json:"subject"`
	ExpiresAtMillis int64  `json:"expires_at"`
	ExpiresSoon     bool   `json:"expires_soon"`
}

// Alarms names the resources that the node is short of.
func (n Node) Alarms() (resources []string) {
	if n.MemoryAlarm {
		resources = append(resources, "memory")
	}
	if n.DiskAlarm {
		resources = append(resources, "disk")
	}
	return resources
}
