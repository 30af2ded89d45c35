// The keys of an ordered queue whose messages wait for an earlier one.
/** @import { HeldKey, Queue } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
import { html } from "../third_party/preact.min.js";
import { at, withQuery } from "../core/api.js";
import { count, plural, quote } from "../core/format.js";
import { usePoll } from "../core/poll.js";
import { lacks } from "../core/rights.js";
import { button } from "../ui/controls.js";
import { ask, live } from "../ui/dialog.js";
import { card, empty, loaded, muted } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { code, moment, twoLines } from "../ui/text.js";
import { startAction } from "./act.js";
import { stateCell, traceLink } from "./message.js";

const limit = 50;

/** @param {Queue} queue */
const keysPath = ({ vhost, name }) => withQuery(at`queues/${vhost}/${name}/keys`, { limit });

/**
 * Where a queue finds its messages' keys, if it orders by any.
 * @param {Queue} queue
 */
export function orderedBy(queue) {
  const source = queue.arguments["x-ordered-by"] ?? queue.effective_policy_definition["ordered-by"];
  return queue.type !== "stream" && typeof source === "string" ? source : undefined;
}

/** @param {{ queue: Queue }} props */
export function HeldKeys({ queue }) {
  /** @type {Polled<{ total: number, keys: HeldKey[] }>} */
  const polled = usePoll(keysPath(queue));
  const source = orderedBy(queue);
  const total = polled.data?.total ?? 0;
  const rule = source
    ? ["Ordered by ", code(source), ": the first message of a key holds up the rest."]
    : "No longer ordered, but earlier messages keep their keys.";
  return card(
    { flush: true },
    html`
      <div class="toolbar">
        ${muted(rule)}
        ${total > 0 && html`<span class="total">${total > limit ? `The ${limit} longest of ${count(total)}` : plural(total, "key")} held up</span>`}
      </div>`,
    loaded(polled, ({ keys }) =>
      keys.length
        ? keyTable(queue, keys)
        : empty(
            "circle-check",
            "No key is held up",
            "A key shows here while its first message is unacked, retrying or parked, and others wait behind it.",
          ),
    ),
  );
}

/**
 * @param {Queue} queue
 * @param {HeldKey[]} keys
 */
const keyTable = (queue, keys) =>
  table(
    [
      { label: "Key", cell: (k) => code(k.key) },
      { label: "Behind", number: true, cell: (k) => count(k.messages_behind) },
      {
        label: "First message",
        minor: "folded",
        cell: (k) => twoLines(traceLink(queue.vhost, k), ["Published ", moment(k.published_at)]),
      },
      {
        label: "Its state",
        // A parked dead letter frees its key, so only the delivery limit parks one that holds it.
        cell: (k) => stateCell(k.state, k.state === "parked" ? { parked_reason: "delivery_limit" } : k),
      },
      { label: "Deliveries", number: true, minor: true, cell: (k) => count(k.deliveries) },
      {
        label: "",
        cell: (k) =>
          (k.state === "parked" || k.state === "retrying") &&
          html`<div class="choices">${[freeButton("release", queue, k), freeButton("discard", queue, k)]}</div>`,
      },
    ],
    keys,
    (k) => [k.key, k.id],
  );

const ways = {
  release: {
    label: "Release",
    effect: "It becomes ready for consumers now, and the rest of its key follow once it is acked.",
  },
  discard: {
    label: "Discard",
    effect: "It is destroyed, and not dead-lettered. The rest of its key go on without it.",
  },
};

/**
 * @param {keyof typeof ways} verb
 * @param {Queue} queue
 * @param {HeldKey} held
 */
function freeButton(verb, queue, held) {
  const { key, id, state } = held;
  const { label, effect } = ways[verb];
  const what = `the first message of key ${quote(key)}`;
  /** @param {{ keys: HeldKey[] } | undefined} answer */
  function behind(answer) {
    const now = answer?.keys.find((k) => k.key === key && k.id === id);
    return now ? plural(now.messages_behind, "message") : "an unknown number of messages";
  }
  const onClick = () =>
    ask({
      title: `${label} ${what}?`,
      body: html`<p>It is ${state}, with <strong>${live(keysPath(queue), behind, { keys: [held] })}</strong> behind it. ${effect}</p>`,
      confirm: label,
      danger: verb === "discard",
      submit: () => startAction(queue, { verb, ids: [id] }, 1, what),
    });
  return button({ label, kind: verb === "discard" ? "danger" : undefined, forbidden: lacks("read", queue), onClick });
}
