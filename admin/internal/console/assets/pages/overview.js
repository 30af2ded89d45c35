/** @import { ClusterNode, Link, Overview, Page, Queue, Refusal, Unroutable, View } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
/** @import { Tone } from "../ui/parts.js" */
import { h, html } from "../third_party/preact.min.js";
import { withQuery } from "../core/api.js";
import { now } from "../core/clock.js";
import { bytes, count, duration, plural, quote } from "../core/format.js";
import { href, hrefOf } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { is } from "../core/rights.js";
import { depthChart, rateChart, withHistory } from "../ui/chart.js";
import { card, columns, empty, figures, icon, loaded, pageHead, sentence, toneIcon } from "../ui/parts.js";
import { byName, keyedRows } from "../ui/rows.js";
import { table } from "../ui/table.js";
import { code, moment, name } from "../ui/text.js";
import { renewalDue } from "./certificates.js";
import { hrefOfLink, linkKinds, linkTones } from "./links.js";
import { nodeColumns, unfinishedUpgrade } from "./nodes.js";
import { decisionsQueue } from "./prepared.js";
import { queueColumns } from "./queues.js";
import { explanationOf } from "./unroutable.js";

/** These lists make the node look at every queue, or ask every other node. */
const leisurely = { every: 10_000 };
const shown = 5;
/** So many are asked for where only some will turn out to be troubles. */
const examined = 50;
/** Older troubles are not worth the front page. A refusal's recent_count covers the same span. */
const recent = 15 * 60_000;

export function OverviewPage() {
  /** @type {Polled<Overview>} */
  const overview = usePoll(withHistory("overview"));
  /** @type {Polled<Page<Queue>>} */
  const deepest = usePoll(`queues?page=1&page_size=${shown}&sort=messages&sort_reverse=true&diagnose=true`, leisurely);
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
            ? table([queueColumns.name, queueColumns.state, queueColumns.ready], items, byName)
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

/**
 * The first troubles of a kind, and a line for the rest.
 * @param {View[]} troubles
 * @param {{ target: string, one: string, many: string, unseen?: number }} rest unseen are those that the answer left out
 */
function firstFew(troubles, { target, one, many, unseen = 0 }) {
  const more = Math.max(0, troubles.length - shown) + unseen;
  return [
    ...troubles.slice(0, shown),
    more > 0 && trouble("warn", target, `And ${plural(more, `more ${one}`, `more ${many}`)}.`, null),
  ];
}

/** @param {Page<unknown> | undefined} page */
const pastPage = (page) => page && page.filtered_count - page.items.length;

/**
 * A queue without a leader, and the one that keeps decisions, have lines of their own.
 * @param {Page<Queue>} stuck
 */
const stuckQueues = (stuck) =>
  firstFew(
    stuck.items
      .filter((q) => q.state === "running" && q.name !== decisionsQueue)
      .map((q) =>
        trouble(
          "warn",
          hrefOf("queue", q.vhost, q.name),
          [name(q.name), " in vhost ", name(q.vhost), " is stuck."],
          sentence(q.diagnosis?.summary ?? ""),
        ),
      ),
    { target: `${href("queues")}?q=stuck`, one: "stuck queue", many: "stuck queues", unseen: pastPage(stuck) },
  );

/** @param {Page<Link> | undefined} links */
const troubledLinks = (links) =>
  firstFew(
    (links?.items ?? []).map((link) =>
      trouble(
        linkTones[link.state],
        hrefOfLink(link),
        ["Link ", name(link.name), link.state === "unknown" ? " cannot be reached." : ` is ${link.state}.`],
        [`The ${linkKinds[link.kind].label} to `, name(link.to.description), ". ", sentence(link.reason ?? "")],
      ),
    ),
    { target: href("links"), one: "link in trouble", many: "links in trouble", unseen: pastPage(links) },
  );

/** @param {Queue[]} decisions */
const overdueIds = (decisions) =>
  firstFew(
    decisions
      .filter((q) => q.ids_overdue)
      .map(({ vhost, ids_overdue = 0 }) =>
        trouble(
          "warn",
          withQuery(href("prepared"), { vhost }),
          [`${plural(ids_overdue, "prepared ID is", "prepared IDs are")} overdue in vhost `, name(vhost), "."],
          "The messages stay hidden until someone commits or rolls back.",
        ),
      ),
    { target: href("prepared"), one: "vhost with overdue IDs", many: "vhosts with overdue IDs" },
  );

/**
 * An exchange's count is not of the recent past alone, so only its latest message is told of.
 * @param {Unroutable[]} exchanges
 */
const unroutableLately = (exchanges) =>
  firstFew(
    exchanges
      .filter(({ samples: [latest] }) => latest && now() - latest.last_at < recent)
      .map((x) => {
        const [latest] = x.samples;
        return trouble(
          "warn",
          explanationOf(x, latest),
          [name(x.name || "The default exchange"), " in vhost ", name(x.vhost), " could not route a message."],
          [
            "The latest had the key ",
            code(latest.routing_key),
            ` and was ${latest.returned ? "returned" : "dropped"} `,
            moment(latest.last_at),
            ".",
          ],
        );
      }),
    {
      target: href("unroutable"),
      one: "exchange with unroutable messages",
      many: "exchanges with unroutable messages",
    },
  );

/** @param {Refusal[]} errors newest first */
function refusedLately(errors) {
  const refused = errors.reduce((sum, refusal) => sum + refusal.recent_count, 0);
  const who = refused > 1 ? `Clients were refused ${count(refused)} times` : "A client was refused";
  return (
    refused > 0 &&
    trouble("warn", href("errors"), `${who} in the last ${duration(recent)}.`, sentence(errors[0].reason))
  );
}

/** @param {ClusterNode} node */
function heaviest(node) {
  const queues = (node.mem_alarm ? node.mem_alarm_queues : node.disk_free_alarm_queues) ?? [];
  const named = queues.map((q) => `${quote(q.name)} in ${quote(q.vhost)} (${bytes(q.bytes)})`);
  return named.length ? `These queues weigh most: ${named.join(", ")}.` : "";
}

/** @param {{ nodes: ClusterNode[], unknown?: number, stopped?: number, parked?: number }} props */
function Attention({ nodes, unknown, stopped, parked }) {
  /** @type {Polled<Unroutable[]>} */
  const unroutable = usePoll("unroutable", leisurely);
  /** @type {Polled<Refusal[]>} */
  const errors = usePoll("errors", leisurely);
  const deepestStuck = {
    stuck: true,
    diagnose: true,
    page: 1,
    page_size: examined,
    sort: "messages",
    sort_reverse: true,
  };
  /** @type {Polled<Page<Queue>>} */
  const stuck = usePoll(withQuery("queues", deepestStuck), leisurely);
  const mostOverdue = { page: 1, page_size: examined, name: decisionsQueue, sort: "ids_overdue", sort_reverse: true };
  /** @type {Polled<Page<Queue>>} */
  const decisions = usePoll(withQuery("queues", mostOverdue), leisurely);
  /** @type {Polled<Page<Link>>} */
  const links = usePoll(withQuery("links", { troubled: true, page: 1, page_size: shown }), leisurely);
  if (!stuck.data || !unroutable.data || !errors.data) return null;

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
    ...troubledLinks(links.data),
    upgrade && trouble("warn", href("nodes"), upgrade.headline, upgrade.detail),
    parked &&
      trouble(
        "warn",
        `${href("queues")}?sort=messages_parked&desc=true`,
        `${plural(parked, "message is", "messages are")} parked.`,
        "Their queues have nowhere to put them, and keep them aside.",
      ),
    ...overdueIds(decisions.data?.items ?? []),
    ...stuckQueues(stuck.data),
    ...unroutableLately(unroutable.data),
    refusedLately(errors.data),
  ].filter(Boolean);
  return troubles.length
    ? card({ title: "Needs a look", flush: true }, html`<ul class="troubles">${keyedRows(troubles)}</ul>`)
    : null;
}
