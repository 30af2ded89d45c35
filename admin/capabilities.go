package admin

import (
	"net/http"
	"slices"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/compat"
)

// The routes here tell a tool what this broker can do. None of them depends on the cluster's state.

type featureFlag struct {
	Name            string   `json:"name"`
	Description     string   `json:"desc"`
	DocURL          string   `json:"doc_url"`
	State           string   `json:"state"`
	Stability       string   `json:"stability"`
	RequireLevel    string   `json:"require_level"`
	ExperimentLevel string   `json:"experiment_level"`
	Callbacks       []string `json:"callbacks"`
	ProvidedBy      string   `json:"provided_by"`
}

func (f featureFlag) Key() (vhost, name string) { return "", f.Name }

func listFeatureFlags(c *call) error {
	return sendList(c, each(compat.FeatureFlags, func(f compat.FeatureFlag) featureFlag {
		return featureFlag{
			Name: f.Name, Description: f.Description, State: "enabled", Stability: "required",
			RequireLevel: "hard", ExperimentLevel: "supported", Callbacks: []string{}, ProvidedBy: "rabbit",
		}
	}))
}

func enableFeatureFlag(c *call) error {
	if !slices.ContainsFunc(compat.FeatureFlags, func(f compat.FeatureFlag) bool { return f.Name == c.name() }) {
		return badRequest("unsupported")
	}
	return c.done(nil)
}

// hashPassword gives a hash that a user without hashing_algorithm can be given.
func hashPassword(c *call) error {
	return send(c, struct {
		Hash string `json:"ok"`
	}{auth.HashPassword(auth.SHA256, c.name()).Hash})
}

// listNothing is for lists of things that Warren has none of, which tools read as a matter of course.
func listNothing(c *call) error { return send(c, []struct{}{}) }

func notSupported(feature string) func(*call) error {
	return func(*call) error { return fail(http.StatusNotImplemented, "Warren has no %s", feature) }
}
