// Who changed what.
/** @import { AuditEntry, Page } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
import { html, useEffect } from "../third_party/preact.min.js";
import { inVhost, withQuery } from "../core/api.js";
import { capitalize, plural } from "../core/format.js";
import { isTable } from "../core/json.js";
import { param, setParams } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { is } from "../core/rights.js";
import { auditTimes } from "../core/times.js";
import { select } from "../ui/controls.js";
import { badge, card, empty, loaded, muted, pageHead } from "../ui/parts.js";
import { useVhostFilter } from "../ui/pickers.js";
import { pager, table, useSearchBox } from "../ui/table.js";
import { chips, name, twoLines } from "../ui/text.js";

const pageSize = 50;

/** @type {[string, string][]} the first words of events */
const subjects = [
  ["", "All changes"],
  ["queue", "Queues"],
  ["exchange", "Exchanges"],
  ["binding", "Bindings"],
  ["policy", "Policies"],
  ["vhost", "Vhosts"],
  ["user", "Users"],
  ["permission", "Permissions"],
  ["topic.permission", "Topic permissions"],
  ["parameter", "Parameters"],
  ["definitions", "Imports"],
  ["connection", "Closed connections"],
  ["node", "Nodes"],
];

/** @type {Record<AuditEntry["via"], string>} */
const ways = {
  amqp: "AMQP",
  http: "HTTP",
  console: "Console",
  ctl: "Control socket",
  file: "Definitions file",
  broker: "Warren itself",
};

/** @param {Date} time */
const when = (time) => twoLines(time.toLocaleTimeString().replaceAll(" ", "\u00a0"), time.toLocaleDateString());

/** @param {string} event */
function eventBadge(event) {
  const removes = /\.(deleted|purged|cleared|terminated|forgotten)$/.test(event);
  return badge(removes ? "warn" : "info", capitalize(event.replaceAll(".", " ")));
}

/** @param {AuditEntry} entry */
function subject(entry) {
  const isVhost = entry.event.startsWith("vhost.") && entry.name === entry.vhost;
  return twoLines(name(entry.name), entry.vhost && !isVhost && ["in ", name(entry.vhost)]);
}

/** @param {AuditEntry} entry */
function actor({ user, address, via, client_name }) {
  if (!user) return twoLines(ways[via], client_name && name(client_name));
  const client = via === "amqp" && client_name && [", ", name(client_name)];
  return twoLines(name(user), [`${ways[via]} from `, name(address), client]);
}

/** @param {AuditEntry} entry */
function details(entry) {
  const given = Object.entries(entry.details).filter(([, value]) => !isTable(value) || Object.keys(value).length > 0);
  return given.length > 0 && chips(Object.fromEntries(given), auditTimes);
}

/** @param {AuditEntry[]} entries */
const entryTable = (entries) =>
  table(
    [
      { label: "When", minor: "folded", cell: (e) => when(new Date(e.time)) },
      { label: "Change", cell: (e) => eventBadge(e.event) },
      { label: "Of", cell: subject },
      { label: "By", minor: "folded", cell: actor },
      { label: "Node", minor: "folded", cell: (e) => muted(name(e.node)) },
      { label: "Details", minor: "folded", cell: details },
    ],
    entries,
    (e) => e.id,
  );

export function AuditTrail() {
  const { vhost, filter } = useVhostFilter();
  const [text, event] = ["q", "event"].map(param);
  const page = Math.max(1, Math.floor(Number(param("page"))) || 1);
  const turn = (/** @type {number} */ to) => setParams({ page: to > 1 && to });
  /** @type {Polled<Page<AuditEntry>>} */
  const polled = usePoll(withQuery(inVhost("audit", vhost), { event, search: text, page, page_size: pageSize }));
  useEffect(() => {
    if (page !== 1 && polled.error?.status === 400) turn(1); // there is no such page
  }, [polled.error]);
  const box = useSearchBox("Search changes", text, (q) => setParams({ q, page: null }));
  const onInput = (/** @type {string} */ chosen) => setParams({ event: chosen, page: null });

  const total = polled.data?.filtered_count ?? 0;
  const limited = is("administrator") ? "" : " You see those to nodes, to connections and in your vhosts.";
  return [
    pageHead({ title: "Audit trail", about: `The latest changes to the cluster, and who made them.${limited}` }),
    card(
      { flush: true },
      html`
        <div class="toolbar">
          ${box}${select({ label: "Kind of change", value: event, onInput }, subjects)}${filter}
          ${total > 0 && html`<span class="total">${plural(total, "entry", "entries")}</span>`}
        </div>`,
      loaded(polled, ({ items }) =>
        items.length
          ? [entryTable(items), pager({ page, size: pageSize, total, turn })]
          : empty("search", text || event || vhost ? "No entry matches" : "Nothing has been changed yet"),
      ),
    ),
  ];
}
