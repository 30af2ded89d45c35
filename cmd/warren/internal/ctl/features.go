package ctl

import (
	"net/http"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

var featureCommands = []command{
	listing{defaultColumns: "name state", more: "stability provided_by desc doc_url", fetch: everywhere("feature-flags", "feature flags")}.
		command("list_feature_flags", "List those of RabbitMQ's feature flags that count as enabled"),
	{
		use: "enable_feature_flag NAME", short: "Succeed if Warren has the feature: all that it has is always on", examples: []string{"all"},
		flags: func(flags *pflag.FlagSet) { accept(flags, "opt-in", "experimental") },
		run: func(c *call) error {
			if c.args[0] == "all" {
				c.say("Enabling all feature flags ...")
				return c.check("/healthz")
			}
			c.say(`Enabling feature flag "%s" ...`, c.args[0])
			err := c.put(path("feature-flags", c.args[0], "enable"), object{})
			if management.Status(err) == http.StatusBadRequest {
				return fail(exitUsage, "This feature flag is not supported: list_feature_flags names those that are")
			}
			return err
		},
	},
	listDeprecatedFeatures(),
}

func listDeprecatedFeatures() command {
	cmd := listing{defaultColumns: "name deprecation_phase", more: "state provided_by desc doc_url", fetch: everywhere("deprecated-features", "deprecated features")}.
		command("list_deprecated_features", "List nothing: Warren has deprecated no feature")
	cmd.flags = func(flags *pflag.FlagSet) { accept(flags, "used") }
	return cmd
}
