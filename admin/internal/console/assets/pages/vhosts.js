/** @import { Limits, Page, Queue, Vhost } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
/** @import { Column } from "../ui/table.js" */
import { h, html } from "../third_party/preact.min.js";
import { at, withQuery } from "../core/api.js";
import { count, plural, quote, visible } from "../core/format.js";
import { go, href } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { is, lacksTag } from "../core/rights.js";
import { depthChart, rateChart, withHistory } from "../ui/chart.js";
import { button, checkbox, field, input, linkButton, select, textOf } from "../ui/controls.js";
import { ask, askToDelete, live, save } from "../ui/dialog.js";
import { badge, card, columns, empty, facts, loaded, pageHead } from "../ui/parts.js";
import { byName } from "../ui/rows.js";
import { useList } from "../ui/table.js";
import { countCell, link, name as nameOf, rateCell, twoLines } from "../ui/text.js";
import { limitsCard } from "./limits.js";
import { Grants } from "./permissions.js";

/** @param {Vhost} [vhost] */
function askForVhost(vhost) {
  ask({
    title: vhost ? `Edit vhost ${quote(vhost.name)}` : "New vhost",
    body: [
      !vhost && field("Name", input({ name: "name", required: true })),
      field("Description", input({ name: "description", value: vhost?.description })),
      field(
        "Default queue type",
        select({ name: "type", value: vhost?.default_queue_type }, ["classic", "quorum", "stream"]),
      ),
      checkbox({ name: "protected", label: "Protect from deletion", checked: vhost?.protected_from_deletion }),
    ],
    confirm: "Save vhost",
    async submit(form) {
      const name = vhost?.name ?? textOf(form, "name");
      const body = {
        description: textOf(form, "description"),
        default_queue_type: textOf(form, "type"),
        protected_from_deletion: form.has("protected"),
      };
      await save({ what: `vhost ${quote(name)}`, path: at`vhosts/${name}`, isNew: !vhost }, body);
      go(href("vhosts", name));
      return `Saved vhost ${quote(name)}.`;
    },
  });
}

export function Vhosts() {
  /** @type {Column<Vhost>[]} */
  const listed = [
    {
      label: "Vhost",
      sort: "name",
      cell: (v) => twoLines(link(href("vhosts", v.name), v.name), nameOf(v.description)),
    },
    { label: "Default type", sort: "default_queue_type", minor: true, cell: (v) => v.default_queue_type },
    {
      label: "Ready",
      sort: "messages_ready",
      number: true,
      cell: (v) => [Boolean(v.queues_unknown && v.messages) && "at least ", countCell(v.messages_ready)],
    },
    {
      label: "Unacked",
      sort: "messages_unacknowledged",
      number: true,
      minor: true,
      cell: (v) => countCell(v.messages_unacknowledged),
    },
    {
      label: "In",
      sort: "message_stats.publish_details.rate",
      number: true,
      cell: (v) => rateCell(v.message_stats.publish_details),
    },
    {
      label: "Out",
      sort: "message_stats.deliver_get_details.rate",
      number: true,
      minor: true,
      cell: (v) => rateCell(v.message_stats.deliver_get_details),
    },
  ];
  const none = empty("folder-tree", "No vhosts", "You have no permission in any. An administrator can give you one.");
  const list = useList({ path: "vhosts", noun: "vhosts", identify: byName, none, columns: listed });
  const create = button({
    label: "New vhost",
    icon: "plus",
    kind: "primary",
    forbidden: lacksTag("administrator"),
    onClick: () => askForVhost(),
  });
  return [
    pageHead({ title: "Vhosts", about: "Each has its own queues, exchanges and permissions.", actions: create }),
    list,
  ];
}

/** @param {Vhost | undefined} vhost */
const messagesOf = (vhost) =>
  vhost?.messages === undefined || vhost.queues_unknown
    ? "an unknown number of messages"
    : plural(vhost.messages + (vhost.messages_delayed ?? 0), "message");

/** @param {Vhost} vhost */
function losses(vhost) {
  const queues = live(
    `${at`queues/${vhost.name}`}?page=1&page_size=1&disable_stats=true`,
    (/** @type {Page<Queue> | undefined} */ page) => (page ? plural(page.total_count, "queue") : "queues"),
  );
  const held = live(at`vhosts/${vhost.name}`, messagesOf, vhost);
  return html`This destroys <strong>its ${queues} with ${held}</strong>, and its exchanges, policies and permissions. Its connections are closed. It cannot be undone.`;
}

/** @param {{ name: string }} props */
export function VhostPage({ name }) {
  const path = at`vhosts/${name}`;
  /** @type {Polled<Vhost>} */
  const polled = usePoll(withHistory(path));
  /** @type {Polled<{ value: Limits }[]>} */
  const limits = usePoll(at`vhost-limits/${name}`);
  const forbidden = lacksTag("administrator");
  return loaded(polled, (vhost) => [
    pageHead({
      parent: ["Vhosts", href("vhosts")],
      title: nameOf(name),
      about: [vhost.protected_from_deletion && badge("info", "Protected"), visible(vhost.description)],
      actions: [
        linkButton(withQuery(href("queues"), { vhost: name }), "Queues", "inbox"),
        button({ label: "Edit", icon: "pencil", forbidden, onClick: () => askForVhost(vhost) }),
        button({
          label: "Delete",
          icon: "trash",
          kind: "danger",
          forbidden:
            forbidden ?? (vhost.protected_from_deletion ? "This vhost is protected. Edit it to lift that." : undefined),
          onClick: () => askToDelete({ kind: "vhost", name, path, loses: losses(vhost), then: href("vhosts") }),
        }),
      ],
    }),
    columns(rateChart("clients", vhost.message_stats), depthChart(vhost)),
    is("administrator") && h(Grants, { base: `${path}/`, vhost: name }),
    columns(
      card(
        { title: "Details" },
        facts([
          ["Default queue type", vhost.default_queue_type],
          ["Queues without a leader", count(vhost.queues_unknown ?? 0)],
        ]),
      ),
      limits.data && limitsCard("vhost", name, limits.data[0]?.value ?? {}),
    ),
  ]);
}
