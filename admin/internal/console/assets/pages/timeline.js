// A trace's events in order of time. Each queue has a line of its own, so that a fan-out shows as lines side by side.
/** @import { EventName, TraceEvent, View } from "../core/types" */
/** @import { Icon, Tone } from "../ui/parts.js" */
import { html, useMemo } from "../third_party/preact.min.js";
import { duration, plural } from "../core/format.js";
import { param, setParams } from "../core/location.js";
import { select } from "../ui/controls.js";
import { card, icon } from "../ui/parts.js";
import { pager } from "../ui/table.js";
import { code, linkTo, name } from "../ui/text.js";

const pageSize = 100;
/** With more queues than this, all share one line. */
const maxLines = 6;

/** @type {Record<EventName, { label: string, place: string, tone: Tone, icon: Icon }>} place leads to the queue's name */
export const kinds = {
  published: { label: "Published", place: "to", tone: "info", icon: "inbox" },
  prepared: { label: "Prepared", place: "in", tone: "info", icon: "hourglass" },
  rewound: { label: "Rewound", place: "to", tone: "info", icon: "rewind" },
  delivered: { label: "Delivered", place: "from", tone: "plain", icon: "arrow-right" },
  requeued: { label: "Requeued", place: "in", tone: "warn", icon: "rotate-ccw" },
  parked: { label: "Parked", place: "in", tone: "warn", icon: "lock" },
  released: { label: "Released", place: "in", tone: "plain", icon: "send" },
  acked: { label: "Acked", place: "in", tone: "good", icon: "check" },
  dead_lettered: { label: "Dead-lettered", place: "from", tone: "bad", icon: "split" },
  dropped: { label: "Dropped", place: "from", tone: "bad", icon: "x" },
  unroutable: { label: "Dropped", place: "from", tone: "bad", icon: "circle-off" },
  moved: { label: "Moved", place: "from", tone: "plain", icon: "arrow-right" },
  discarded: { label: "Discarded", place: "from", tone: "bad", icon: "trash" },
  purged: { label: "Purged", place: "from", tone: "bad", icon: "eraser" },
  rolled_back: { label: "Rolled back", place: "in", tone: "plain", icon: "x" },
  duplicate: { label: "Dropped", place: "by", tone: "warn", icon: "x" },
  refused: { label: "Refused", place: "by", tone: "bad", icon: "circle-off" },
};

/**
 * By an event's reason, or by its name where that is the reason.
 * @type {Record<string, string | undefined>}
 */
const reasons = {
  nack: "Nacked",
  reject: "Rejected",
  consumer_lost: "Its consumer went away",
  unsent: "It was never sent",
  peeked: "It was only looked at",
  rejected: "Rejected",
  expired: "Expired",
  maxlen: "Over the length limit",
  delivery_limit: "Over the delivery limit",
  no_route: "Dead letter with no route",
  unroutable: "Dead letter with no route",
  cycle: "Dead letter in a cycle",
  duplicate: "A duplicate",
  refused: "The queue was full",
};

/** @param {TraceEvent} event */
export const reasonOf = ({ event, reason }) => reasons[reason || event] ?? reason;

/**
 * What the events of one message in one queue share.
 * @param {TraceEvent} event
 */
export const copyOf = ({ id, queue }) => `${id} ${queue}`;

const clock = new Intl.DateTimeFormat("en", {
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  fractionalSecondDigits: 3,
  hourCycle: "h23",
});
const calendar = new Intl.DateTimeFormat("en", { dateStyle: "full" });

/**
 * The queue from which an event brings a message, or "".
 * @param {TraceEvent} event
 */
const sourceOf = ({ event, other_queue = "" }) => (event === "published" || event === "rewound" ? other_queue : "");

/**
 * Finds each queue's first and last row, and the event of the same copy that came before each event.
 * @param {TraceEvent[]} events
 */
function layOut(events) {
  /** @type {Map<string, { first: number, last: number }>} */
  const spans = new Map();
  /** @type {Map<string, TraceEvent>} */
  const latest = new Map();
  const previous = events.map((event, row) => {
    spans.set(event.queue, { first: spans.get(event.queue)?.first ?? row, last: row });
    const source = spans.get(sourceOf(event));
    if (source) source.last = row;
    const before = latest.get(copyOf(event));
    latest.set(copyOf(event), event);
    return before;
  });
  const lines =
    spans.size > maxLines
      ? [{ queue: undefined, first: 0, last: events.length - 1 }]
      : [...spans].map(([queue, span]) => ({ queue, ...span }));
  return { lines, previous };
}

/** @param {{ vhost: string, events: TraceEvent[] }} props */
export function Timeline({ vhost, events: all }) {
  const queues = useMemo(() => [...new Set(all.map(({ queue }) => queue))], [all]);
  const several = useMemo(() => all.some(({ message_id }) => message_id !== all[0].message_id), [all]);
  const only = queues.includes(param("queue")) ? param("queue") : "";
  const events = useMemo(() => (only ? all.filter(({ queue }) => queue === only) : all), [all, only]);
  const { lines, previous } = useMemo(() => layOut(events), [events]);
  const page = Math.min(Math.ceil(events.length / pageSize), Math.max(1, Math.floor(Number(param("page"))) || 1));
  const offset = (page - 1) * pageSize;

  /** @type {(event: TraceEvent, i: number) => View} */
  function entry(event, i) {
    const row = offset + i;
    const day = calendar.format(event.time);
    const newDay = i === 0 || day !== calendar.format(events[row - 1].time);
    return html`
      ${newDay && html`<li class="day">${day}</li>`}
      <li class="event">
        <div class="when">
          <time datetime=${new Date(event.time).toISOString()}>${clock.format(event.time)}</time>
          <small title="Since the first event">+${duration(event.time - all[0].time)}</small>
        </div>
        <div class="lines" aria-hidden="true">${drawLines(lines, event, row)}</div>
        <div class="what">
          <p>${headline(vhost, event, previous[row])}</p>
          <p class="small">${details(vhost, event, previous[row], several)}</p>
        </div>
      </li>`;
  }

  const onInput = (/** @type {string} */ queue) => setParams({ queue, page: null });
  return card(
    { flush: true },
    html`
      <div class="toolbar">
        <h2>Timeline</h2>
        <span class="total">${plural(events.length, "event")} in ${duration(events[events.length - 1].time - events[0].time)}</span>
        ${queues.length > 1 && select({ label: "Queue", value: only, onInput }, [["", "All queues"], ...queues])}
      </div>
      <ol class="timeline">${events.slice(offset, offset + pageSize).map(entry)}</ol>`,
    pager({ page, size: pageSize, total: events.length, turn: (to) => setParams({ page: to > 1 && to }) }),
  );
}

/**
 * One row's part of each line, with the event's dot, and a link from the queue that the message came from.
 * @param {ReturnType<typeof layOut>["lines"]} lines
 * @param {TraceEvent} event
 * @param {number} row
 */
function drawLines(lines, event, row) {
  const { tone, icon: picture } = kinds[event.event];
  const own = Math.max(
    0,
    lines.findIndex(({ queue }) => queue === event.queue),
  );
  const source = lines.findIndex(({ queue }) => queue === sourceOf(event));
  const [left, right] = source < 0 ? [own, own] : [Math.min(own, source), Math.max(own, source)];
  return lines.map(({ first, last }, i) => {
    const arms = [
      first < row && row <= last && "up",
      first <= row && row < last && "down",
      left < i && i <= right && "left",
      left <= i && i < right && "right",
    ];
    return html`
      <span class="line">
        ${arms.map((arm) => arm && html`<span class="arm ${arm}" />`)}
        ${i === own && html`<span class="dot ${tone}">${icon(picture)}</span>`}
      </span>`;
  });
}

/**
 * @param {string} vhost
 * @param {TraceEvent} event
 * @param {TraceEvent | undefined} previous
 */
function headline(vhost, { event, queue, other_queue }, previous) {
  const other = other_queue && other_queue !== queue && linkTo("queue", vhost, other_queue);
  let { label, place } = kinds[event];
  if (event === "published" && previous?.event === "prepared") [label, place] = ["Committed", "in"];
  else if (event === "published" && other_queue) [label, place] = ["Arrived", "in"];
  return [
    html`<strong>${label}</strong>`,
    ` ${place} `,
    linkTo("queue", vhost, queue),
    other && [event === "moved" ? " to " : " from ", other],
  ];
}

/**
 * @param {string} vhost
 * @param {TraceEvent} event
 * @param {TraceEvent | undefined} previous
 * @param {boolean} several whether the trace has more than one message ID
 */
function details(vhost, event, previous, several) {
  const { user, client_name, message_id, exchange, routing_key, protocol } = event;
  const who = client_name ? [name(client_name), user && [" as ", name(user)]] : user && name(user);
  const routed = !previous && event.event !== "rewound";
  const parts = [
    several && message_id && code(message_id),
    reasonOf(event),
    who && [event.event === "delivered" ? "to " : "by ", who],
    routed && [exchange && ["through ", linkTo("exchange", vhost, exchange), " "], "with key ", code(routing_key)],
    routed && protocol && `in ${protocol}`,
    previous && event.time > previous.time && `after ${duration(event.time - previous.time)}`,
  ];
  return parts.filter(Boolean).map((part, i) => [i > 0 && " · ", part]);
}
