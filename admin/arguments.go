package admin

import "github.com/warrenmq/warren/router"

type option struct {
	Name      string   `json:"name"`
	Type      string   `json:"type"`
	Unit      string   `json:"unit,omitempty"`
	Choices   []string `json:"choices,omitempty"`
	Allowed   string   `json:"allowed"`
	AppliesTo []string `json:"applies_to,omitempty"`
	Operator  bool     `json:"operator,omitempty"`
}

func newOption(o router.Option) option {
	return option{o.Name, o.Type, o.Unit, o.Choices, o.Allowed, o.AppliesTo, o.Operator}
}

func listArguments(c *call) error {
	return send(c, struct {
		Queue    []option `json:"queue"`
		Exchange []option `json:"exchange"`
		Policy   []option `json:"policy"`
	}{each(router.QueueOptions(), newOption), each(router.ExchangeOptions(), newOption), each(router.PolicyOptions(), newOption)})
}
