/** @import { Policy } from "../core/types" */
/** @import { Column } from "../ui/table.js" */
import { h, html } from "../third_party/preact.min.js";
import { at, inVhost, request } from "../core/api.js";
import { quote, visibleName } from "../core/format.js";
import { param, setParams } from "../core/location.js";
import { lacksTag } from "../core/rights.js";
import { settingTimes } from "../core/times.js";
import { TableEditor, readTable } from "../ui/arguments.js";
import { button, field, fieldRow, input, segments, select, textOf } from "../ui/controls.js";
import { ask, save } from "../ui/dialog.js";
import { empty, notice, pageHead } from "../ui/parts.js";
import { useVhostFilter, useVhosts, vhostField } from "../ui/pickers.js";
import { byName } from "../ui/rows.js";
import { useList } from "../ui/table.js";
import { chips, code, name as nameOf } from "../ui/text.js";
import { forecastPolicy } from "./forecasts.js";

const queueTargets = ["queues", "classic_queues", "quorum_queues", "streams"];

/** @param {boolean} operator */
const kindOf = (operator) =>
  operator
    ? {
        kind: "operator policy",
        list: "operator-policies",
        forbidden: lacksTag("administrator"),
        targets: queueTargets,
      }
    : {
        kind: "policy",
        list: "policies",
        forbidden: lacksTag("policymaker"),
        targets: [...queueTargets, "exchanges", "all"],
      };

/** @param {{ operator: boolean, policy?: Policy }} props */
function PolicyForm({ operator, policy }) {
  const vhosts = useVhosts();
  // A policy that was narrowed to what it reached may have a list of targets, which must survive an edit.
  const targets = [...new Set([...kindOf(operator).targets, ...(policy ? [policy["apply-to"]] : [])])];
  return html`
    ${!policy && fieldRow(field("Name", input({ name: "name", required: true })), vhostField(vhosts))}
    ${field("Pattern", input({ name: "pattern", value: policy?.pattern, placeholder: "^orders\\.", required: true }), "A regular expression, which may match any part of a name.")}
    ${fieldRow(
      field("Applies to", select({ name: "apply-to", value: policy?.["apply-to"] }, targets)),
      field(
        "Priority",
        input({ name: "priority", type: "number", value: String(policy?.priority ?? 0) }),
        "Only the highest that matches applies.",
      ),
    )}
    ${h(TableEditor, { name: "definition", label: "Settings", noun: "setting", initial: policy?.definition, offer: "policy", fits: (known) => !operator || Boolean(known.operator) })}`;
}

/**
 * @param {boolean} operator
 * @param {Policy} [policy]
 */
function askForPolicy(operator, policy) {
  const { kind, list } = kindOf(operator);
  /** @param {FormData} form */
  function read(form) {
    const { vhost, name } = policy ?? { vhost: textOf(form, "vhost"), name: textOf(form, "name") };
    const body = {
      pattern: textOf(form, "pattern"),
      "apply-to": textOf(form, "apply-to"),
      priority: Number(form.get("priority")),
      definition: readTable(form, "definition"),
    };
    return { name, path: at`${list}/${vhost}/${name}`, body };
  }
  ask({
    title: policy ? `Edit ${kind} ${quote(policy.name)}` : `New ${kind}`,
    body: h(PolicyForm, { operator, policy }),
    dryRun: {
      label: "Check",
      live: true,
      async run(form) {
        const { name, path, body } = read(form);
        if (!Object.keys(body.definition).length)
          return { view: notice("plain", "Add a setting to see what it would do.") };
        return forecastPolicy({ kind, name, path }, body, "Save");
      },
    },
    confirm: `Save ${kind}`,
    async submit(form) {
      const { name, path, body } = read(form);
      const what = `${kind} ${quote(name)}`;
      await save({ what, path, isNew: !policy }, body);
      return `Saved ${what}.`;
    },
  });
}

/**
 * @param {boolean} operator
 * @param {Policy} policy
 */
function askToDeletePolicy(operator, { vhost, name }) {
  const { kind, list } = kindOf(operator);
  const path = at`${list}/${vhost}/${name}`;
  ask({
    title: `Delete ${kind} ${quote(name)}?`,
    body: html`<p>What it matches loses its settings at once, and the next ${kind} that matches takes over.</p>`,
    dryRun: { label: "Check", live: true, run: () => forecastPolicy({ kind, name, path }, { delete: true }, "Delete") },
    confirm: `Delete ${kind}`,
    danger: true,
    submit: () => request("DELETE", path).then(() => `Deleted ${kind} ${quote(name)}.`),
  });
}

export function Policies() {
  const { vhost, column, filter } = useVhostFilter();
  const operator = param("kind") === "operator";
  const { kind, list: path, forbidden } = kindOf(operator);
  /** @type {(Column<Policy> | false)[]} */
  const columns = [
    { label: "Policy", sort: "name", cell: (p) => nameOf(p.name) },
    column,
    { label: "Pattern", sort: "pattern", minor: "folded", cell: (p) => code(p.pattern) },
    { label: "Applies to", sort: "apply-to", minor: "folded", cell: (p) => p["apply-to"] },
    { label: "Settings", minor: "folded", cell: (p) => chips(p.definition, settingTimes) },
    { label: "Priority", sort: "priority", number: true, minor: "folded", cell: (p) => String(p.priority) },
    {
      label: "",
      cell: (p) => [
        button({
          label: `Edit ${visibleName(p.name)}`,
          icon: "pencil",
          kind: "bare",
          forbidden,
          onClick: () => askForPolicy(operator, p),
        }),
        button({
          label: `Delete ${visibleName(p.name)}`,
          icon: "trash",
          kind: "bare",
          forbidden,
          onClick: () => askToDeletePolicy(operator, p),
        }),
      ],
    },
  ];
  const list = useList({
    path: inVhost(path, vhost),
    noun: "policies",
    identify: byName,
    tools: [
      filter,
      segments(
        "Kind of policy",
        [
          ["", "Policies"],
          ["operator", "Operator policies"],
        ],
        param("kind"),
        (to) => setParams({ kind: to, page: null }),
      ),
    ],
    none: operator
      ? empty(
          "sliders-horizontal",
          "No operator policies",
          "An operator policy sets limits that other policies and arguments cannot raise.",
        )
      : empty(
          "sliders-horizontal",
          "No policies",
          "A policy gives limits, time-outs or dead-lettering to all queues whose names match, and can change while they run.",
        ),
    columns,
  });
  const create = button({
    label: `New ${kind}`,
    icon: "plus",
    kind: "primary",
    forbidden,
    onClick: () => askForPolicy(operator),
  });
  return [pageHead({ title: "Policies", actions: create }), list];
}
