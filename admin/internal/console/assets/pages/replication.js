/** @import { NodeSafety, Overview, Replica, Replication } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
/** @import { Column } from "../ui/table.js" */
import { html } from "../third_party/preact.min.js";
import { inVhost, withQuery } from "../core/api.js";
import { count, plural } from "../core/format.js";
import { param, setParams } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { is } from "../core/rights.js";
import { segments } from "../ui/controls.js";
import { unknownBadge, whileKnown } from "../ui/doubt.js";
import { badge, card, empty, muted, pageHead, sentence } from "../ui/parts.js";
import { useVhostFilter } from "../ui/pickers.js";
import { byName, rows } from "../ui/rows.js";
import { useList } from "../ui/table.js";
import { countCell, linkTo, name, nodeLink } from "../ui/text.js";
import { reviveAllButton } from "./revive.js";

const namedCritical = 5;

/**
 * @param {NodeSafety} node
 * @param {import("../core/types").View} title
 */
export function safetyCard(node, title) {
  const { running, safe_to_stop, reason, leaders, replicas, critical, critical_count, zone, zone_critical_count } =
    node;
  const stopped = zone_critical_count ? plural(zone_critical_count, "queue") : "no queue";
  const unknownCard = (/** @type {string} */ why) =>
    card({ title, actions: unknownBadge() }, html`<p>${sentence(why)}</p>`);
  if (safe_to_stop === null) return unknownCard(reason);
  const safetyBadge = !running
    ? badge("bad", "Down")
    : safe_to_stop
      ? badge("good", "Safe to stop")
      : badge("warn", "Do not stop");
  const named = critical.slice(0, namedCritical);
  const others = critical_count - named.length;
  const known = card(
    { title, actions: safetyBadge },
    html`
      <p>${sentence(reason)}</p>
      ${
        named.length > 0 &&
        html`
        <p>${named.map((q, i) => [i > 0 && ", ", linkTo("queue", q.vhost, q.name)])}${others > 0 && ` and ${count(others)} more`}</p>`
      }
      <p class="muted">Leads ${plural(leaders, "queue")}, and has copies of ${count(replicas)}.</p>
      ${zone !== "" && html`<p class="muted">Losing its zone, ${name(zone)}, would stop ${stopped}.</p>`}`,
  );
  return whileKnown(known, unknownCard("The latest answer is too old to tell whether it can be stopped."));
}

/** @param {Replica} replica */
function copy({ node, leader, online, lag }) {
  if (!online) return badge("bad", [name(node), " down"]);
  return leader
    ? badge("good", [name(node), " leads"])
    : badge("plain", name(node), lag === null ? undefined : `${count(lag)} entries behind`);
}

/** @param {Replication} queue */
function tolerance({ replicated, state, stopped, spare }) {
  if (stopped) return badge("bad", "Stopped");
  if (spare < 0) return badge("bad", replicated ? "No majority" : "Down");
  if (state !== "running") return badge("bad", "No leader");
  if (!replicated) return muted("Not replicated");
  return spare ? `Can lose ${plural(spare, "node")}` : badge("warn", "No node to spare");
}

export function ReplicationPage() {
  const { vhost, column, filter } = useVhostFilter();
  /** @type {Polled<NodeSafety[]>} */
  const nodes = usePoll(is("monitoring") && "replication/nodes");
  /** @type {Polled<Pick<Overview, "queue_totals">>} */
  const totals = usePoll("overview?columns=queue_totals");
  const degraded = param("degraded");
  /** @type {(Column<Replication> | false)[]} */
  const columns = [
    { label: "Queue", sort: "name", cell: (q) => linkTo("queue", q.vhost, q.name) },
    column,
    {
      label: "Copies",
      sort: "leader",
      minor: "folded",
      cell: (q) =>
        html`<span class="chips">${q.replicas.map((r) => whileKnown(copy(r), badge("plain", name(r.node))))}</span>`,
    },
    { label: "Safety", sort: "spare", cell: (q) => whileKnown(tolerance(q), unknownBadge()) },
    { label: "Lag", sort: "max_lag", number: true, cell: (q) => whileKnown(countCell(q.max_lag), countCell(null)) },
  ];
  const list = useList({
    path: withQuery(inVhost("replication/queues", vhost), { degraded }),
    noun: "queues",
    identify: byName,
    tools: [
      filter,
      segments(
        "Which queues",
        [
          ["", "All"],
          ["true", "In trouble"],
        ],
        degraded,
        (to) => setParams({ degraded: to, page: null }),
      ),
    ],
    none: degraded
      ? whileKnown(empty("circle-check", "Every queue has all its copies"), empty("circle-off", "Unknown"))
      : empty("layers", "No queues yet"),
    columns,
  });
  return [
    pageHead({
      title: "Replication",
      about: "A queue works while most of its copies are up. Lag is how many log entries its slowest copy is behind.",
      actions: Boolean(totals.data?.queue_totals.queues_stopped) && reviveAllButton(vhost),
    }),
    nodes.data &&
      html`<div class="columns narrow">${rows(nodes.data, byName, (node) => safetyCard(node, nodeLink(node.name)))}</div>`,
    list,
  ];
}
