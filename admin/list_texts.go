package admin

// What the console shows of each item of a list, but for figures and times. The node searches and sorts a list,
// since the console has only one page of it. A browser test checks that every text in a row finds that row.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

// textIf is empty unless the text is shown.
func textIf(shown bool, text string) string {
	if shown {
		return text
	}
	return ""
}

// objectTexts gives each entry of a JSON object as "name: value".
func objectTexts(encoded []byte) (texts []string) {
	for name, value := range gjson.ParseBytes(encoded).ForEach {
		texts = append(texts, name.Str+": "+value.String())
	}
	return texts
}

func tableTexts(table field.Table) []string {
	encoded, _ := json.Marshal(table) // one that cannot be encoded cannot be shown either
	return objectTexts(encoded)
}

func exchangeText(name string) string { return cmp.Or(name, "(default)") }

func (q *queue) StateLabel() string {
	switch {
	case q.stoppage != nil:
		return "stopped"
	case q.State == "minority":
		return "no majority"
	case q.Diagnosis != nil && q.Diagnosis.Stuck && q.State == "running":
		return "stuck"
	}
	return q.State
}

func (q *queue) Texts() []string {
	if q.record.Coordinates() {
		return []string{"Warren's own"}
	}
	return []string{
		string(q.Type), textIf(!q.Durable, "transient"), textIf(q.Exclusive, "exclusive"), textIf(q.AutoDelete, "auto-delete"),
		textIf(q.record.Settings.OrderedBy != router.OrderedBy{}, "ordered"), textIf(q.record.Retains(), "retains"),
	}
}

func (r *replication) StateLabel() string {
	switch {
	case r.stoppage != nil:
		return "stopped"
	case r.Spare < 0 && r.Replicated:
		return "no majority"
	case r.Spare < 0:
		return "down"
	case r.State != "running":
		return "no leader"
	case !r.Replicated:
		return "not replicated"
	case r.Spare == 0:
		return "no node to spare"
	}
	return fmt.Sprintf("can lose %d node%s", r.Spare, textIf(r.Spare > 1, "s"))
}

func (r *replication) Texts() []string {
	return each(r.Replicas, func(one replica) string {
		return one.Node + textIf(!one.Online, " down") + textIf(one.Leader, " leads")
	})
}

func (n node) StateLabel() string {
	switch {
	case !n.Running:
		return "down"
	case n.MemoryAlarm:
		return "low on memory"
	case n.DiskAlarm:
		return "low on disk"
	case len(n.Partitions) > 0:
		return "partly cut off"
	case n.BeingDrained:
		return "drained"
	}
	return "running"
}

func (n node) Texts() []string { return []string{n.Zone, n.Version} }

func (x *exchange) Texts() []string {
	return []string{exchangeText(x.Name), x.Type, textIf(x.Internal, "internal"), textIf(x.AutoDelete, "auto-delete")}
}

func (b *binding) Texts() []string {
	return append(tableTexts(b.Arguments), exchangeText(b.Source), textIf(b.RoutingKey == "" && len(b.Arguments) == 0, "(empty)"))
}

func (c *connection) Texts() []string { return []string{c.Protocol, c.Node, c.State} }

func (ch *channel) Texts() []string {
	mode := cmp.Or(textIf(ch.Confirm, "confirms"), textIf(ch.Transactional, "transactions"), "no confirms")
	return []string{fmt.Sprintf("(%d)", ch.Number), mode}
}

func (k consumer) StateLabel() string {
	return cmp.Or(textIf(!k.Active, "standing by"), textIf(k.Exclusive, "exclusive"), "active")
}

func (k consumer) Texts() []string {
	return append(tableTexts(k.Arguments), k.ChannelDetails.Name, cmp.Or(textIf(k.AckRequired, "manual"), "automatic"))
}

func (p policy) Texts() []string {
	return append(tableTexts(p.Definition), *cmp.Or(p.Pattern, new("")), p.ApplyTo)
}

func (u user) Texts() []string {
	return append([]string{textIf(len(u.Tags) == 0, "no tags: AMQP only"), cmp.Or(textIf(u.PasswordHash != "", "set"), "none")}, u.Tags...)
}

func patternTexts(patterns ...string) []string {
	return each(patterns, func(pattern string) string { return cmp.Or(pattern, "nothing") })
}

func (p permission) Texts() []string { return patternTexts(p.Configure, p.Write, p.Read) }

func (p topicPermission) Texts() []string { return append(patternTexts(p.Write, p.Read), p.Exchange) }

func (v vhost) Texts() []string { return []string{v.Description, string(v.DefaultQueueType)} }

func (l link) Texts() []string {
	texts := []string{strings.ReplaceAll(string(l.Kind), "-", " "), string(l.State), l.Reason, l.LastError}
	if l.Node != nil {
		texts = append(texts, "on "+*l.Node)
	}
	return slices.Concat(texts, l.From.texts(), l.To.texts())
}

func (e linkEnd) texts() []string {
	what := cmp.Or(textIf(e.Queue != "", "queue in "), textIf(e.Exchange != "", "exchange in "), "vhost ")
	return []string{cmp.Or(e.Queue, e.Exchange), what + e.Vhost, cmp.Or(textIf(e.Host != "", "at "+e.Host), "here")}
}

func (p parameter) Texts() []string {
	return append(objectTexts(p.Value), textIf(p.linkState != nil && p.Paused, "paused"))
}

func (s standby) Texts() []string {
	if s.Link == nil {
		return append([]string{"starting"}, s.URIs...)
	}
	return append([]string{string(s.Link.State), s.Link.Reason}, s.URIs...)
}

func (s *mqttSession) Texts() []string {
	return []string{cmp.Or(textIf(s.Connected, "connected"), "away"), s.Node}
}

func (r *listedRetained) Texts() []string {
	return []string{fmt.Sprintf("QoS %d", r.QoS), cmp.Or(textIf(r.Encoding == "base64", "binary"), r.Payload)}
}

// viaTexts are the console's names for the ways of making a change, where they differ from the API's.
var viaTexts = map[string]string{"ctl": "control socket", "file": "definitions file", "broker": "Warren itself"}

func (e *auditEntry) Texts() []string {
	via := cmp.Or(viaTexts[e.Via], e.Via) + textIf(e.User != "", " from")
	return append(tableTexts(e.Details), textIf(e.Vhost != "", "in "+e.Vhost), via, e.Client, e.Node)
}
