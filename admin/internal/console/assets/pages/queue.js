/** @import { Diagnosis, Queue, Replica, View } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
import { h, html } from "../third_party/preact.min.js";
import { at, request, withQuery } from "../core/api.js";
import { bytes, count, duration, plural, quote, unknown } from "../core/format.js";
import { href, hrefOf } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { lacks } from "../core/rights.js";
import { settingTimes } from "../core/times.js";
import { depthChart, rateChart, withHistory } from "../ui/chart.js";
import { button, linkButton } from "../ui/controls.js";
import { ask, askToDelete, live } from "../ui/dialog.js";
import { stateBadge, whileKnown } from "../ui/doubt.js";
import { card, columns, empty, facts, figures, loaded, muted, notice, pageHead, sentence, tabs } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { chips, code, countCell, fields, name as nameOf, nodeLink } from "../ui/text.js";
import { Progress } from "./act.js";
import { BindingsTo } from "./bindings.js";
import { Browser, hrefOfCounted } from "./browse.js";
import { consumerTable } from "./channels.js";
import { autoDeletes } from "./forecasts.js";
import { HeldKeys, orderedBy } from "./keys.js";
import { decisionsQueue, decisionsSummary } from "./prepared.js";
import { askToPublish } from "./publish.js";
import { queueState, queueTraits } from "./queues.js";
import { reviveButton } from "./revive.js";
import { retainedCard, retention, rewindButton } from "./rewind.js";

/** @param {{ vhost: string, name: string, tab: string }} props */
export function QueuePage({ vhost, name, tab }) {
  const path = withQuery(at`queues/${vhost}/${name}`, { allow_unknown: true, diagnose: true });
  /** @type {Polled<Queue>} */
  const polled = usePoll(tab ? path : withHistory(path));

  return loaded(polled, (queue) => {
    const head = {
      parent: /** @type {[string, string]} */ (["Queues", href("queues")]),
      title: nameOf(name),
      about: [queueState(queue), html`<span>${queueTraits(queue)} · in vhost ${nameOf(vhost)}</span>`],
    };
    if (name === decisionsQueue)
      return [pageHead(head), stoppedNotice(queue), decisionsSummary(queue), h(Copies, { queue })];

    /** @type {[string, string, () => View, number?][]} */
    const views = [
      ["", "Overview", () => h(Summary, { queue })],
      ["messages", "Messages", () => h(Browser, { queue }), held(queue)],
      ["bindings", "Bindings", () => h(BindingsTo, { kind: "queue", vhost, name })],
      ["consumers", "Consumers", () => consumerTable(queue.consumer_details ?? []), queue.consumers],
    ];
    // Messages keep their keys when the policy that gave them is taken away.
    if (orderedBy(queue) || queue.ordering_keys) views.push(["keys", "Held keys", () => h(HeldKeys, { queue })]);
    const current = views.find(([id]) => id === tab) ?? views[0];
    return [
      pageHead({ ...head, actions: actions(queue) }),
      tabs(
        views.map(([id, label, , n]) => ({
          label,
          href: hrefOf("queue", vhost, name, ...(id ? [id] : [])),
          current: id === current[0],
          count: n ? count(n) : undefined,
        })),
      ),
      queue.type !== "stream" && h(Progress, { queue }),
      current[2](),
    ];
  });
}

/** @param {Queue} queue */
const held = ({ messages, messages_delayed = 0, messages_dlx = 0, messages_parked = 0, messages_prepared = 0 }) =>
  messages === undefined ? undefined : messages + messages_delayed + messages_dlx + messages_parked + messages_prepared;

/**
 * @param {number | undefined} n
 * @param {string} noun
 */
const its = (n, noun) => html`<strong>${n === undefined ? `an unknown number of ${noun}s` : plural(n, noun)}</strong>`;

/**
 * A queue whose counts cannot be had now.
 * @param {Queue} queue
 * @returns {Queue}
 */
const uncounted = (queue) => ({
  ...queue,
  ...Object.fromEntries(
    Object.keys(queue)
      .filter((key) => /^(messages|consumers)/.test(key))
      .map((key) => [key, undefined]),
  ),
});

/** @param {Queue} queue */
const purgeLosses = (queue) => html`
  <p>
    This destroys ${its(queue.messages_ready, "ready message")}, ${its(queue.messages_delayed, "delayed message")} and
    ${" "}${its(queue.messages_parked, "parked message")}, with any that arrive meanwhile. They are not dead-lettered. Messages that consumers hold stay.
    ${Boolean(queue.messages_prepared) && " So do prepared messages."}
    ${retention(queue) && " The queue retains what is purged, so a rewind can bring it back."}
  </p>`;

/** @param {Queue} queue */
const deletionLosses = (queue) => [
  "This destroys the queue with its bindings and ",
  its(held(queue), "message"),
  ", and cancels ",
  its(queue.consumers, "consumer"),
  ". ",
  Boolean(queue.messages_prepared) && [
    "That includes ",
    its(queue.messages_prepared, "prepared message"),
    ", which a later commit will not bring back. ",
  ],
  Boolean(retention(queue)) && [
    "It also destroys ",
    its(queue.messages_retained, "retained message"),
    ", which can then be neither traced nor rewound. ",
  ],
  "It cannot be undone.",
];

/** @param {Queue} queue */
function actions(queue) {
  const { vhost, name } = queue;
  const path = at`queues/${vhost}/${name}`;
  const purge = () =>
    ask({
      title: `Purge queue ${quote(name)}?`,
      body: live(path, (now) => purgeLosses(now ?? uncounted(queue)), queue),
      confirm: "Purge messages",
      danger: true,
      submit: () => request("DELETE", `${path}/contents`).then(() => `Purged queue ${quote(name)}.`),
    });
  const loses = [live(path, (now) => deletionLosses(now ?? uncounted(queue)), queue), autoDeletes(path)];
  return [
    linkButton(withQuery(href("map"), { vhost, queue: name }), "Map", "waypoints"),
    button({
      label: "Publish",
      icon: "send",
      forbidden: lacks("write", { vhost, name: "" }),
      onClick: () => askToPublish({ vhost, name: "" }, name),
    }),
    retention(queue) && rewindButton(queue),
    queue.type !== "stream" &&
      button({ label: "Purge", icon: "eraser", kind: "danger", forbidden: lacks("read", queue), onClick: purge }),
    button({
      label: "Delete",
      icon: "trash",
      kind: "danger",
      forbidden: lacks("configure", queue),
      onClick: () => askToDelete({ kind: "queue", name, path, loses, then: href("queues") }),
    }),
  ];
}

/** @param {{ queue: Queue }} props */
function Summary({ queue }) {
  const { diagnosis, messages_behind_key: behindKey, messages_prepared: prepared } = queue;
  const known = queue.messages !== undefined;
  const age = diagnosis?.oldest_message_age_ms;

  return [
    stoppedNotice(queue) || (diagnosis && diagnosisNotice(diagnosis, known)),
    figures([
      { label: "Ready", value: count(queue.messages_ready), href: hrefOfCounted(queue, "ready") },
      { label: "Unacked", value: count(queue.messages_unacknowledged), href: hrefOfCounted(queue, "unacked") },
      { label: "Delayed", value: count(queue.messages_delayed), href: hrefOfCounted(queue, "delayed") },
      { label: "Parked", value: count(queue.messages_parked), href: hrefOfCounted(queue, "parked") },
      ...(prepared ? [{ label: "Prepared", value: count(prepared), href: hrefOfCounted(queue, "prepared") }] : []),
      ...(orderedBy(queue) || behindKey
        ? [{ label: "Behind a key", value: count(behindKey), href: hrefOf("queue", queue.vhost, queue.name, "keys") }]
        : []),
      { label: "Oldest ready", value: age !== undefined ? duration(age) : known ? "–" : unknown },
      { label: "Size", value: bytes(queue.message_bytes_stored) },
    ]),
    columns(rateChart("queue", queue.message_stats), depthChart(queue)),
    retainedCard(queue),
    columns(
      card(
        { title: "Dropped and dead-lettered", flush: true },
        known && diagnosis ? losses(diagnosis) : empty("circle-off", "Unknown"),
      ),
      h(Copies, { queue }),
    ),
    columns(card({ title: "Arguments" }, fields(queue.arguments)), card({ title: "Policy" }, policyFacts(queue))),
  ];
}

/** @param {Queue} queue */
function stoppedNotice(queue) {
  const { stopped, diagnosis, last_known } = queue;
  const depth = last_known && `When it stopped, it held ${plural(last_known.messages, "message")}.`;
  return stopped && diagnosis && notice("bad", sentence(diagnosis.summary), depth, reviveButton(queue));
}

/**
 * @param {Diagnosis} diagnosis
 * @param {boolean} led
 */
function diagnosisNotice({ stuck, summary, findings }, led) {
  const others = findings.slice(1).map(({ text }) => html`<p>${sentence(text)}</p>`);
  const deadEnd = findings.some(({ cause }) => cause === "dead_letter_exchange");
  const tone = !led ? "bad" : stuck || deadEnd ? "warn" : findings.length ? "info" : "good";
  const found = notice(tone, sentence(summary), others.length > 0 && others);
  return tone === "good" ? whileKnown(found, notice("plain", "The queue's state is unknown.")) : found;
}

/** @type {Record<string, string | undefined>} */
const lossReasons = {
  rejected: "Rejected by a consumer",
  expired: "Expired",
  maxlen: "Over the length limit",
  delivery_limit: "Over the delivery limit",
  purged: "Purged or discarded",
  duplicate: "Duplicate",
  dead_letter_unroutable: "Dead letter with no route",
  dead_letter_cycle: "Dead letter in a cycle",
  refused: "Refused by the full queue",
};

/** @param {Diagnosis} diagnosis */
function losses({ dropped, dead_lettered, refused }) {
  /** @type {Record<string, number>} */
  const lost = { ...dropped, ...(refused ? { refused } : {}) };
  const reasons = Object.keys({ ...lost, ...dead_lettered });
  if (!reasons.length) return empty("circle-check", "Nothing dropped or dead-lettered");
  return table(
    [
      { label: "Reason", cell: (reason) => lossReasons[reason] ?? reason },
      { label: "Dropped", number: true, cell: (reason) => countCell(lost[reason] ?? 0) },
      { label: "Dead-lettered", number: true, cell: (reason) => countCell(dead_lettered?.[reason] ?? 0) },
    ],
    reasons,
    (reason) => reason,
  );
}

/** @param {{ queue: Queue }} props */
function Copies({ queue }) {
  /** @type {Polled<Replica[]>} */
  const replicas = usePoll(at`queues/${queue.vhost}/${queue.name}/replicas`);
  return card({ title: "Copies", flush: true }, loaded(replicas, replicaTable));
}

/** @param {Replica[]} replicas */
const replicaTable = (replicas) =>
  table(
    [
      { label: "Node", cell: (r) => nodeLink(r.node) },
      {
        label: "Role",
        cell: (r) =>
          !r.online
            ? stateBadge("bad", "Down")
            : r.leader
              ? stateBadge("good", "Leader")
              : stateBadge("plain", "Follower"),
      },
      { label: "Entries behind", number: true, cell: (r) => whileKnown(countCell(r.lag), countCell(null)) },
    ],
    replicas,
    (r) => r.node,
  );

/** @param {Queue} queue */
function policyFacts({ policy, operator_policy, effective_policy_definition: definition }) {
  if (!policy && !operator_policy) return muted("No policy matches this queue.");
  return facts([
    ["Policy", policy && code(policy)],
    ["Operator policy", operator_policy && code(operator_policy)],
    ["In effect", chips(definition, settingTimes)],
  ]);
}
