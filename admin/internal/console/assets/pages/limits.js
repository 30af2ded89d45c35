/** @import { Limits } from "../core/types" */
import { at, request } from "../core/api.js";
import { count, quote } from "../core/format.js";
import { lacksTag } from "../core/rights.js";
import { button, field, input, textOf } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { card, facts, muted } from "../ui/parts.js";

const offered = {
  user: { "max-connections": "Connections", "max-channels": "Channels" },
  vhost: { "max-connections": "Connections", "max-queues": "Queues" },
};

/**
 * @param {"user" | "vhost"} kind
 * @param {string} owner
 * @param {Limits} limits
 */
export function limitsCard(kind, owner, limits) {
  const all = Object.entries(offered[kind]).map(([name, label]) => ({
    name,
    label,
    value: limits[name] >= 0 ? String(limits[name]) : "",
  }));
  const edit = () =>
    ask({
      title: `Limits of ${kind} ${quote(owner)}`,
      body: all.map(({ name, label, value }) =>
        field(label, input({ name, value, type: "number", placeholder: "No limit" })),
      ),
      confirm: "Save limits",
      async submit(form) {
        const set = all.flatMap(({ name }) => (textOf(form, name) ? [[name, Number(form.get(name))]] : []));
        await request("PUT", at`${kind}-limits/${owner}`, { body: { value: Object.fromEntries(set) } });
        return "Saved the limits.";
      },
    });
  return card(
    {
      title: "Limits",
      actions: button({ label: "Edit limits", kind: "quiet", forbidden: lacksTag("administrator"), onClick: edit }),
    },
    facts(all.map(({ label, value }) => [label, value ? count(Number(value)) : muted("No limit")])),
  );
}
