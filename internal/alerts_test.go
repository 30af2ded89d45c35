package internal_test

import (
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

type alertRule struct {
	Alert  string
	Labels struct{ Severity string }
}

func readText(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(root, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func readYAML[T any](t *testing.T, name string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(readText(t, name)), &value); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return value
}

func alertRules(t *testing.T) (rules []alertRule) {
	t.Helper()
	for _, group := range readYAML[struct{ Groups []struct{ Rules []alertRule } }](t, "deploy/monitoring/alerts.yml").Groups {
		rules = append(rules, group.Rules...)
	}
	if len(rules) == 0 {
		t.Fatal("there are no alert rules")
	}
	return rules
}

// make test-clients has promtool run these cases.
func TestEveryAlertHasACaseThatFiresAndOneThatDoesNot(t *testing.T) {
	type ruleTests struct {
		Tests []struct {
			Cases []struct {
				Alert    string     `yaml:"alertname"`
				Expected []struct{} `yaml:"exp_alerts"`
			} `yaml:"alert_rule_test"`
		}
	}
	fires, silent := map[string]bool{}, map[string]bool{}
	for _, test := range readYAML[ruleTests](t, "deploy/monitoring/alerts_test.yml").Tests {
		for _, c := range test.Cases {
			if len(c.Expected) > 0 {
				fires[c.Alert] = true
			} else {
				silent[c.Alert] = true
			}
		}
	}
	for _, rule := range alertRules(t) {
		if !fires[rule.Alert] {
			t.Errorf("alerts_test.yml has no case in which %s fires", rule.Alert)
		}
		if !silent[rule.Alert] {
			t.Errorf("alerts_test.yml has no case in which %s does not fire", rule.Alert)
		}
		delete(silent, rule.Alert)
	}
	for name := range silent { // promtool passes such a case
		t.Errorf("alerts_test.yml expects silence of %s, which is no rule", name)
	}
}

func TestManualSaysWhatToDoAboutEveryAlert(t *testing.T) {
	page, sections := readText(t, "docs/alerts.md"), map[string]string{}
	for _, section := range regexp.MustCompile(`(?m)^### `).Split(page, -1)[1:] {
		name, text, _ := strings.Cut(section, "\n")
		sections[name] = text
	}
	rules := alertRules(t)
	for _, rule := range rules {
		if row := "| [" + rule.Alert + "](#" + strings.ToLower(rule.Alert) + ") | " + rule.Labels.Severity + " |"; !strings.Contains(page, row) {
			t.Errorf("the table in docs/alerts.md has no row %s", row)
		}
		for _, part := range []string{"**Check**", "**Do**"} {
			if !strings.Contains(sections[rule.Alert], part) {
				t.Errorf("docs/alerts.md has no section on %s with %s", rule.Alert, part)
			}
		}
	}
	for _, name := range regexp.MustCompile(`\bWarren[A-Z]\w+`).FindAllString(page, -1) {
		if !slices.ContainsFunc(rules, func(rule alertRule) bool { return rule.Alert == name }) {
			t.Errorf("docs/alerts.md names %s, which is no rule", name)
		}
	}
}
