// The search for a message, and where each copy of it is. A trace reads every queue, so it holds still until it is asked for again.
/** @import { EventName, Identified, TraceEvent } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
import { h, html, useMemo, useState } from "../third_party/preact.min.js";
import { at, refresh, withQuery } from "../core/api.js";
import { count, plural, quote } from "../core/format.js";
import { go, href, param, setParams } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { field, input, linkButton, select, submitting, textOf } from "../ui/controls.js";
import { badge, card, empty, loaded, muted, notice, pageHead } from "../ui/parts.js";
import { preferredVhost, useVhosts, vhostField } from "../ui/pickers.js";
import { pager, table } from "../ui/table.js";
import { code, linkTo, moment, twoLines } from "../ui/text.js";
import { Progress } from "./act.js";
import { stateCell, traceLink } from "./message.js";
import { rewindOneButton } from "./rewind.js";
import { Timeline, copyOf, kinds, reasonOf } from "./timeline.js";

const copiesPerPage = 10;
/** Longer than the node gives a trace. */
const traceTimeout = 150_000;

/** @typedef {{ vhost: string, by: keyof Identified, value: string }} Search */

const properties = { message_id: "message ID", correlation_id: "correlation ID" };

/** @param {Search} search */
const hrefOfSearch = ({ vhost, by, value }) => withQuery(href("trace"), { vhost, [by]: value });

const whatIsKnown = [
  "Messages that still wait are found in any queue that you may read. To find those that have left, with their deliveries and acks, give the queue the argument ",
  code("x-retain"),
  " or a policy with ",
  code("retain"),
  ", such as ",
  code("24h"),
  ".",
];

export function TracePage() {
  const vhosts = useVhosts();
  const by = param("correlation_id") && !param("message_id") ? "correlation_id" : "message_id";
  /** @type {Search} */
  const search = { vhost: preferredVhost(vhosts), by, value: param(by) };
  const key = hrefOfSearch(search);

  /** @param {FormData} form */
  function submit(form) {
    const asked = hrefOfSearch({
      vhost: textOf(form, "vhost") || search.vhost,
      by: textOf(form, "by") === "message_id" ? "message_id" : "correlation_id",
      value: textOf(form, "value"),
    });
    if (asked === key) refresh();
    else go(asked);
  }

  return [
    pageHead({ title: "Trace a message", about: "What happened to it, in every queue that it reached." }),
    html`
      <form key=${key} class="card padded trace-search" role="search" onSubmit=${submitting(submit)}>
        ${vhosts.length > 1 && vhostField(vhosts)}
        ${field(
          "By",
          select({ name: "by", value: by }, [
            ["message_id", "Message ID"],
            ["correlation_id", "Correlation ID"],
          ]),
        )}
        ${field("ID", input({ name: "value", type: "search", value: search.value, required: true }))}
        <button class="button primary">Trace</button>
      </form>`,
    !search.vhost
      ? empty("lock", "You have no permission in any vhost")
      : search.value
        ? h(Trace, { key: `trace ${key}`, search })
        : empty("footprints", "Give a message ID or a correlation ID", whatIsKnown),
  ];
}

/** @param {{ search: Search }} props */
function Trace({ search }) {
  const { vhost, by, value } = search;
  /** @type {Polled<TraceEvent[]>} */
  const polled = usePoll(withQuery(at`trace/${vhost}`, { [by]: value }), { every: 0, timeout: traceTimeout });
  const [rewind, setRewind] = useState(/** @type {{ name: string, number: number } | undefined} */ (undefined));
  if (!polled.data && !polled.error) return html`<div class="empty loading" role="status">Searching the queues…</div>`;

  const incomplete = incompleteNotice(vhost, polled.headers);
  return loaded(polled, (events) => [
    incomplete,
    rewind &&
      h(Progress, {
        key: `${rewind.number} ${rewind.name}`,
        queue: { vhost, name: rewind.name },
        started: rewind.number,
      }),
    events.length
      ? [h(Copies, { search, events, onRewind: setRewind }), h(Timeline, { vhost, events })]
      : nothingFound(search, Boolean(incomplete)),
  ]);
}

/**
 * @param {string} vhost
 * @param {Headers | undefined} headers
 */
function incompleteNotice(vhost, headers) {
  const total = Number(headers?.get("Warren-Incomplete"));
  if (!total) return null;
  const named = headers?.get("Warren-Incomplete-Queues")?.split(/, ?/).map(decodeURIComponent) ?? [];
  return notice("warn", `This trace is incomplete: ${plural(total, "queue")} could not be searched to the end.`, [
    "Events may be missing from ",
    named.map((queue, i) => [i > 0 && ", ", linkTo("queue", vhost, queue)]),
    total > named.length && ` and ${count(total - named.length)} more`,
    ". That happens when a queue has no leader, is too long to read in time without ",
    code("x-retain"),
    ", or has more matches than a trace can hold.",
  ]);
}

/**
 * @param {Search} search
 * @param {boolean} incomplete
 */
function nothingFound(search, incomplete) {
  const other = search.by === "message_id" ? "correlation_id" : "message_id";
  const sought = `the ${properties[search.by]} ${quote(search.value)}`;
  return card(
    {},
    empty(
      "search",
      incomplete ? `Nothing with ${sought} was found in what was searched` : `No queue knows ${sought}`,
      whatIsKnown,
    ),
    html`
      <div class="actions next-steps">
        ${linkButton(hrefOfSearch({ ...search, by: other }), `Try it as a ${properties[other]}`)}
        ${linkButton(withQuery(href("unroutable"), { vhost: search.vhost }), "See unroutable messages")}
      </div>`,
  );
}

/**
 * The ends after which a queue can rewind a message.
 * @type {EventName[]}
 */
const rewindable = ["acked", "dead_lettered", "dropped", "unroutable", "moved", "discarded", "purged"];

/** @typedef {{ arrival: TraceEvent, latest: TraceEvent }} Copy one message in one queue */

/** @param {TraceEvent[]} events */
function copiesIn(events) {
  /** @type {Map<string, Copy>} */
  const copies = new Map();
  for (const event of events) {
    copies.set(copyOf(event), { arrival: copies.get(copyOf(event))?.arrival ?? event, latest: event });
  }
  return [...copies.values()];
}

/**
 * A rewind goes by the time at which a message was stored. In a transaction that is before its first event, so
 * the range that finds it reaches back to the last copy from which its message ID does not tell it apart.
 * @param {TraceEvent} arrival
 * @param {Copy[]} copies
 */
function earliestStored({ queue, message_id, time }, copies) {
  if (!message_id) return time;
  const namesake = copies.findLast(
    ({ arrival: a }) => a.queue === queue && a.message_id === message_id && a.time < time,
  );
  return namesake ? namesake.arrival.time + 1 : 0;
}

/** @param {{ search: Search, events: TraceEvent[], onRewind: (rewind: { name: string, number: number }) => void }} props */
function Copies({ search: { vhost, by }, events, onRewind }) {
  const copies = useMemo(() => copiesIn(events), [events]);
  const page = Math.min(
    Math.ceil(copies.length / copiesPerPage),
    Math.max(1, Math.floor(Number(param("copies"))) || 1),
  );
  const waiting = copies.filter(({ latest }) => latest.state).length;

  /** @param {Copy} copy */
  function rewindButton({ arrival, latest }) {
    // A queue does not rewind the copies that its own rewinds made.
    const ownCopy = arrival.event === "rewound" && (arrival.other_queue || arrival.queue) === arrival.queue;
    if (latest.state || ownCopy || !rewindable.includes(latest.event)) return null;
    return rewindOneButton(vhost, arrival, earliestStored(arrival, copies), (number) =>
      onRewind({ name: arrival.queue, number }),
    );
  }

  return card(
    {
      title: "Where it is now",
      actions: muted(
        `${plural(copies.length, "copy", "copies")} · ${waiting ? count(waiting) : "none"} still in a queue`,
      ),
      flush: true,
    },
    table(
      [
        {
          label: "Queue",
          cell: ({ arrival }) => [
            linkTo("queue", vhost, arrival.queue),
            arrival.event === "rewound" && muted(" (rewound)"),
          ],
        },
        by === "correlation_id" && {
          label: "Message ID",
          minor: "folded",
          cell: ({ arrival }) => traceLink(vhost, { message_id: arrival.message_id }),
        },
        by === "message_id" &&
          copies.some(({ arrival }) => arrival.correlation_id) && {
            label: "Correlation ID",
            minor: "folded",
            cell: ({ arrival: { correlation_id } }) => correlation_id && traceLink(vhost, { correlation_id }),
          },
        { label: "Now", cell: ({ latest }) => (latest.state ? stateCell(latest.state, latest) : outcome(latest)) },
        { label: "Latest event", number: true, minor: true, cell: ({ latest }) => moment(latest.time) },
        { label: "", cell: rewindButton },
      ],
      copies.slice((page - 1) * copiesPerPage, page * copiesPerPage),
      ({ arrival }) => [arrival.queue, arrival.id],
    ),
    pager({ page, size: copiesPerPage, total: copies.length, turn: (to) => setParams({ copies: to > 1 && to }) }),
  );
}

/** @param {TraceEvent} end */
const outcome = (end) => twoLines(badge(kinds[end.event].tone, kinds[end.event].label), reasonOf(end));
