/** @import { ClusterNode, Link, Overview, Page, Queue, Refusal, Unroutable, View } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
/** @import { Tone } from "../ui/parts.js" */
import { h, html } from "../third_party/preact.min.js";
import { withQuery } from "../core/api.js";
import { bytes, count, plural, quote } from "../core/format.js";
import { href, hrefOf } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { is } from "../core/rights.js";
import { depthChart, rateChart, withHistory } from "../ui/chart.js";
import { card, columns, empty, figures, icon, loaded, pageHead, sentence, toneIcon } from "../ui/parts.js";
import { byName, keyedRows } from "../ui/rows.js";
import { table } from "../ui/table.js";
import { code, name } from "../ui/text.js";
import { renewalDue } from "./certificates.js";
import { hrefOfLink, linkKinds, linkTones } from "./links.js";
import { nodeColumns, unfinishedUpgrade } from "./nodes.js";
import { decisionsQueue } from "./prepared.js";
import { queueColumns } from "./queues.js";
import { explanationOf } from "./unroutable.js";

/** These lists make the node look at every queue, or ask every other node. */
const leisurely = { every: 10_000 };
const shown = 5;
/** Older troubles are not worth the front page. */
const recent = 15 * 60_000;

export function OverviewPage() {
  /** @type {Polled<Overview>} */
  const overview = usePoll(withHistory("overview"));
  /** @type {Polled<Page<Queue>>} */
  const deepest = usePoll("queues?page=1&page_size=50&sort=messages&sort_reverse=true&diagnose=true", leisurely);
  /** @type {Polled<ClusterNode[]>} */
  const nodes = usePoll(is("monitoring") && "nodes");

  return loaded(overview, ({ product_version, node, object_totals: totals, message_stats, queue_totals }) => [
    pageHead({ title: "Overview", about: `Warren ${product_version}, seen from ${node}` }),
    figures(
      /** @type {const} */ (["queues", "exchanges", "connections", "channels", "consumers"]).map((kind) => ({
        label: kind,
        value: count(totals[kind]),
        href: href(kind),
      })),
    ),
    h(Attention, {
      queues: deepest.data?.items,
      nodes: nodes.data ?? [],
      unknown: queue_totals.queues_unknown,
      stopped: queue_totals.queues_stopped,
      parked: queue_totals.messages_parked,
    }),
    columns(rateChart("clients", message_stats), depthChart(queue_totals)),
    columns(
      card(
        { title: "Deepest queues", flush: true },
        loaded(deepest, ({ items }) =>
          items.length
            ? table([queueColumns.name, queueColumns.state, queueColumns.ready], items.slice(0, shown), byName)
            : empty("inbox", "No queues yet", "Declare one from a client, or on the page of queues."),
        ),
      ),
      is("monitoring") &&
        card(
          { title: "Nodes", flush: true },
          loaded(nodes, (all) => table([nodeColumns.name, nodeColumns.state, nodeColumns.memory], all, byName)),
        ),
    ),
  ]);
}

/** @type {(tone: Tone, target: string, headline: View, detail: View) => View} */
const trouble = (tone, target, headline, detail) => html`
  <li key=${target}>
    <a href=${target}>
      ${toneIcon(tone)}<span><strong>${headline}</strong> <span class="muted">${detail}</span></span>${icon("chevron-right")}
    </a>
  </li>`;

/** @param {ClusterNode} node */
function heaviest(node) {
  const queues = (node.mem_alarm ? node.mem_alarm_queues : node.disk_free_alarm_queues) ?? [];
  const named = queues.map((q) => `${quote(q.name)} in ${quote(q.vhost)} (${bytes(q.bytes)})`);
  return named.length ? `These queues weigh most: ${named.join(", ")}.` : "";
}

/** @param {{ queues: Queue[] | undefined, nodes: ClusterNode[], unknown?: number, stopped?: number, parked?: number }} props */
function Attention({ queues, nodes, unknown, stopped, parked }) {
  /** @type {Polled<Unroutable[]>} */
  const unroutable = usePoll("unroutable", leisurely);
  /** @type {Polled<Refusal[]>} */
  const errors = usePoll("errors", leisurely);
  const mostOverdue = { page: 1, page_size: shown, name: decisionsQueue, sort: "ids_overdue", sort_reverse: true };
  /** @type {Polled<Page<Queue>>} */
  const decisions = usePoll(withQuery("queues", mostOverdue), leisurely);
  /** @type {Polled<Page<Link>>} */
  const links = usePoll(withQuery("links", { troubled: true, page: 1, page_size: shown }), leisurely);
  if (!queues || !unroutable.data || !errors.data) return null;

  const isRecent = (/** @type {{ last_at: number } | undefined} */ event) =>
    event && Date.now() - event.last_at < recent;
  const refusals = errors.data.filter(isRecent);
  const refused = refusals.reduce((sum, refusal) => sum + refusal.count, 0);
  const upgrade = unfinishedUpgrade(nodes);
  const troubles = [
    unknown &&
      trouble(
        "bad",
        `${href("replication")}?degraded=true`,
        stopped
          ? `${plural(stopped, "queue is", "queues are")} stopped, for want of a majority.`
          : `${plural(unknown, "queue has", "queues have")} no leader.`,
        "The totals count what they last held.",
      ),
    ...nodes
      .filter((node) => node.mem_alarm || node.disk_free_alarm)
      .map((node) =>
        trouble(
          "bad",
          href("nodes", node.name),
          [name(node.name), ` is low on ${node.mem_alarm ? "memory" : "disk space"}.`],
          `Publishers are blocked. ${heaviest(node)}`,
        ),
      ),
    ...nodes.map((node) => {
      const due = renewalDue(node);
      const headline = ["A certificate of ", name(node.name), ` ${due?.end}.`];
      return due && trouble("warn", href("nodes", node.name), headline, due.detail);
    }),
    ...(links.data?.items ?? []).map((link) =>
      trouble(
        linkTones[link.state],
        hrefOfLink(link),
        ["Link ", name(link.name), link.state === "unknown" ? " cannot be reached." : ` is ${link.state}.`],
        [`The ${linkKinds[link.kind].label} to `, name(link.to.description), ". ", sentence(link.reason ?? "")],
      ),
    ),
    upgrade && trouble("warn", href("nodes"), upgrade.headline, upgrade.detail),
    parked &&
      trouble(
        "warn",
        `${href("queues")}?sort=messages_parked&desc=true`,
        `${plural(parked, "message is", "messages are")} parked.`,
        "Their queues have nowhere to put them, and keep them aside.",
      ),
    ...(decisions.data?.items ?? []).map(
      ({ vhost, ids_overdue }) =>
        ids_overdue &&
        trouble(
          "warn",
          withQuery(href("prepared"), { vhost }),
          [`${plural(ids_overdue, "prepared ID is", "prepared IDs are")} overdue in vhost `, name(vhost), "."],
          "The messages stay hidden until someone commits or rolls back.",
        ),
    ),
    ...queues
      .flatMap((q) =>
        q.diagnosis?.stuck && q.state === "running" && q.name !== decisionsQueue
          ? [
              trouble(
                "warn",
                hrefOf("queue", q.vhost, q.name),
                [name(q.name), " is stuck."],
                sentence(q.diagnosis.summary),
              ),
            ]
          : [],
      )
      .slice(0, shown),
    ...unroutable.data
      .filter((x) => isRecent(x.samples[0]))
      .slice(0, shown)
      .map((x) =>
        trouble(
          "warn",
          explanationOf(x, x.samples[0]),
          [name(x.name || "The default exchange"), ` could not route ${plural(x.count, "message")}.`],
          ["The latest had the key ", code(x.samples[0].routing_key), "."],
        ),
      ),
    refused > 0 &&
      trouble(
        "warn",
        href("errors"),
        refused > 1 ? `Clients were refused ${count(refused)} times.` : "A client was refused.",
        sentence(refusals[0].reason),
      ),
  ].filter(Boolean);
  return troubles.length
    ? card({ title: "Needs a look", flush: true }, html`<ul class="troubles">${keyedRows(troubles)}</ul>`)
    : null;
}
