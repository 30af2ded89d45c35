package router

import (
	"maps"
	"slices"
)

// An Option describes an argument or a policy's key to whoever makes a form for it.
type Option struct {
	Name string
	Form
	AppliesTo []string // types of queue or exchange; nil for all
	Operator  bool     // an operator policy may set it
}

// A Form is the values that an option may have.
type Form struct {
	Type    string // integer, string, boolean, choice or age
	Unit    string
	Choices []string
	Allowed string // in words
}

// QueueOptions lists the arguments that have an effect on a queue.
func QueueOptions() []Option { return effectiveArguments.options() }

// ExchangeOptions lists the arguments of exchanges.
func ExchangeOptions() []Option { return exchangeArguments.options() }

// PolicyOptions lists the keys that have an effect in a policy.
func PolicyOptions() (options []Option) {
	for _, name := range slices.Sorted(maps.Keys(policyKeys)) {
		if inertArguments.find(argumentOf(name)) != nil || name == "x-message-deduplication" { // the second is another key's alias
			continue
		}
		form, _ := policyValues(name)
		option := Option{Name: name, Form: form, Operator: policyKeys[name].overPolicy != nil}
		for _, kind := range kindsWith(name) {
			option.AppliesTo = append(option.AppliesTo, string(kind))
		}
		options = append(options, option)
	}
	return options
}

func (as arguments[S]) options() (options []Option) {
	for _, a := range as {
		options = append(options, Option{Name: a.name, Form: a.values.Form, AppliesTo: a.types})
	}
	return options
}
