/** @import { MessageState, Queue } from "../core/types" */
/** @import { Column } from "../ui/table.js" */
import { h, html, useState } from "../third_party/preact.min.js";
import { at, inVhost, request } from "../core/api.js";
import { quote } from "../core/format.js";
import { go, hrefOf } from "../core/location.js";
import { lacksEverywhere, vhostsWith } from "../core/rights.js";
import { TableEditor, readTable } from "../ui/arguments.js";
import { button, checkbox, field, fieldRow, input, select, textOf } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { stateBadge } from "../ui/doubt.js";
import { badge, empty, pageHead } from "../ui/parts.js";
import { useVhostFilter, vhostField } from "../ui/pickers.js";
import { byName } from "../ui/rows.js";
import { useList } from "../ui/table.js";
import { countCell, linkTo, rateCell } from "../ui/text.js";
import { hrefOfCounted } from "./browse.js";
import { orderedBy } from "./keys.js";
import { decisionsQueue } from "./prepared.js";
import { retention } from "./rewind.js";

/** @param {Queue} queue */
export function queueState({ state, stopped, diagnosis }) {
  if (stopped) return badge("bad", "Stopped", diagnosis?.summary);
  if (state === "minority") return badge("bad", "No majority");
  if (state !== "running") return badge("bad", "Down");
  return diagnosis?.stuck ? stateBadge("warn", "Stuck", diagnosis.summary) : stateBadge("good", "Running");
}

/** @param {Queue} q */
export function queueTraits(q) {
  if (q.name === decisionsQueue) return "Warren's own";
  const lifetime = [!q.durable && "transient", q.exclusive && "exclusive", q.auto_delete && "auto-delete"];
  return [q.type, ...lifetime, orderedBy(q) && "ordered", retention(q) && "retains"].filter(Boolean).join(" · ");
}

/**
 * A count that leads to its messages.
 * @param {Queue} queue
 * @param {MessageState} state
 * @param {number | undefined} n
 */
const messagesCell = (queue, state, n) =>
  n && queue.name !== decisionsQueue ? html`<a href=${hrefOfCounted(queue, state)}>${countCell(n)}</a>` : countCell(n);

/** @satisfies {Record<string, Column<Queue>>} */
export const queueColumns = {
  name: { label: "Queue", sort: "name", cell: (q) => linkTo("queue", q.vhost, q.name) },
  state: { label: "State", sort: "state_label", cell: queueState },
  ready: {
    label: "Ready",
    sort: "messages_ready",
    number: true,
    cell: (q) =>
      q.last_known
        ? ["last known ", countCell(q.last_known.messages_ready)]
        : messagesCell(q, "ready", q.messages_ready),
  },
};

export function Queues() {
  const { vhost, column, filter } = useVhostFilter();
  /** @type {(label: string, sort: string, cell: Column<Queue>["cell"]) => Column<Queue>} */
  const figure = (label, sort, cell) => ({ label, sort, cell, number: true, minor: true });
  const list = useList({
    path: `${inVhost("queues", vhost)}?diagnose=true`,
    noun: "queues",
    identify: byName,
    tools: filter,
    none: empty(
      "inbox",
      "No queues yet",
      "A queue holds messages until a consumer acks them. Declare one here or from a client.",
    ),
    columns: [
      queueColumns.name,
      column,
      { label: "Type", sort: "type", minor: true, cell: queueTraits },
      queueColumns.state,
      queueColumns.ready,
      {
        ...figure("Unacked", "messages_unacknowledged", (q) => messagesCell(q, "unacked", q.messages_unacknowledged)),
        minor: "folded",
      },
      figure("Delayed", "messages_delayed", (q) => messagesCell(q, "delayed", q.messages_delayed)),
      figure("Parked", "messages_parked", (q) => messagesCell(q, "parked", q.messages_parked)),
      { ...figure("Consumers", "consumers", (q) => countCell(q.consumers)), minor: "folded" },
      figure("In", "message_stats.publish_details.rate", (q) => rateCell(q.message_stats?.publish_details)),
      figure("Out", "message_stats.deliver_get_details.rate", (q) => rateCell(q.message_stats?.deliver_get_details)),
    ],
  });
  const create = button({
    label: "New queue",
    icon: "plus",
    kind: "primary",
    forbidden: lacksEverywhere("configure"),
    onClick: askForQueue,
  });
  return [pageHead({ title: "Queues", actions: create }), list];
}

function QueueForm() {
  const [type, setType] = useState("quorum");
  return html`
    ${field("Name", input({ name: "name", required: true }))}
    ${fieldRow(
      vhostField(vhostsWith("configure")),
      field("Type", select({ name: "type", value: type, onInput: setType }, ["quorum", "classic", "stream"])),
    )}
    ${
      type === "classic" && [
        checkbox({
          name: "transient",
          label: "Transient",
          help: "Kept in one node's memory, and lost when that stops.",
        }),
        checkbox({ name: "auto_delete", label: "Auto-delete", help: "Deleted when its last consumer leaves." }),
      ]
    }
    ${h(TableEditor, {
      name: "arguments",
      label: "Arguments",
      noun: "argument",
      offer: "queue",
      fits: (known) => known.name !== "x-queue-type" && (known.applies_to?.includes(type) ?? true),
    })}`;
}

function askForQueue() {
  ask({
    title: "New queue",
    body: h(QueueForm, null),
    confirm: "Create queue",
    async submit(form) {
      const [vhost, name] = [textOf(form, "vhost"), textOf(form, "name")];
      const { status } = await request("PUT", at`queues/${vhost}/${name}`, {
        body: {
          durable: !form.has("transient"),
          auto_delete: form.has("auto_delete"),
          arguments: { "x-queue-type": textOf(form, "type"), ...readTable(form, "arguments") },
        },
      });
      go(hrefOf("queue", vhost, name));
      return status === 201 ? `Created queue ${quote(name)}.` : `Queue ${quote(name)} exists already.`;
    },
  });
}
