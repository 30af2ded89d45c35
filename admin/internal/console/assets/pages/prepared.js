// The IDs under which messages are prepared, and that have no decision yet.
/** @import { Named, Queue, Undecided } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
import { html, useEffect } from "../third_party/preact.min.js";
import { at, request, withQuery } from "../core/api.js";
import { now } from "../core/clock.js";
import { count, duration, plural, quote } from "../core/format.js";
import { href, param, setParams } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { is, me } from "../core/rights.js";
import { button, linkButton } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { badge, card, empty, facts, figures, loaded, muted, notice, pageHead } from "../ui/parts.js";
import { useOneVhost } from "../ui/pickers.js";
import { pager, table, useSearchBox } from "../ui/table.js";
import { code, linkTo, moment, name, twoLines } from "../ui/text.js";
import { traceLink } from "./message.js";

/** The queue in which Warren keeps a vhost's undecided IDs and its decisions. */
export const decisionsQueue = "amq.warren.decisions";

const pageSize = 50;
const queuesShown = 3;

/**
 * The URL that lists the IDs with messages in a queue.
 * @param {Named} queue
 */
export const undecidedIn = ({ vhost, name }) => withQuery(href("prepared"), { vhost, queue: name });

/** @param {string} user */
const owner = (user) => (user ? name(user) : "the control socket");

export function PreparedPage() {
  const { vhost, filter } = useOneVhost();
  const [id, user, queue] = ["id", "user", "queue"].map(param);
  const page = Math.max(1, Math.floor(Number(param("page"))) || 1);
  const turn = (/** @type {number} */ to) => setParams({ page: to > 1 && to });
  const query = { id, user, queue, offset: (page - 1) * pageSize, limit: pageSize };
  /** @type {Polled<{ total: number, items: Undecided[] }>} */
  const polled = usePoll(Boolean(vhost) && withQuery(at`prepared/${vhost}`, query));
  useEffect(() => {
    if (page !== 1 && polled.data?.items.length === 0) turn(1); // the list has shrunk
  }, [polled.data]);
  const idBox = useSearchBox("Exact ID", id, (text) => setParams({ id: text, page: null }));
  const userBox = useSearchBox("User", user, (text) => setParams({ user: text, page: null }));

  const none = id
    ? empty(
        "search",
        `User ${quote(user || me().name)} has no undecided ID ${quote(id)}`,
        "Each user has IDs of their own.",
      )
    : empty("circle-check", user || queue ? "No undecided ID matches" : "Nothing waits for a decision", [
        "A message that is published with the header ",
        code("x-prepare"),
        " shows here until its ID is committed or rolled back.",
      ]);
  const total = polled.data?.total ?? 0;
  const list = card(
    { flush: true },
    html`
      <div class="toolbar">
        ${idBox}${is("administrator") && userBox}${filter}
        ${queue && muted(["In queue ", linkTo("queue", vhost, queue)])}
        ${queue && button({ label: "Show all queues", icon: "x", kind: "bare", onClick: () => setParams({ queue: null, page: null }) })}
        ${total > 0 && html`<span class="total">${plural(total, "undecided ID")}</span>`}
      </div>`,
    loaded(polled, ({ items }) =>
      items.length ? [undecidedTable(vhost, items), pager({ page, size: pageSize, total, turn })] : none,
    ),
  );
  return [
    pageHead({
      title: "Prepared messages",
      about: `They are stored, and hidden until their application commits or rolls back their ID.${is("administrator") ? "" : " You see only your own."}`,
    }),
    vhost ? list : empty("lock", "You have no permission in any vhost"),
  ];
}

/**
 * @param {string} vhost
 * @param {Undecided[]} items
 */
const undecidedTable = (vhost, items) =>
  table(
    [
      { label: "ID", cell: (u) => twoLines(code(u.id), ["of ", owner(u.user)]) },
      { label: "Queues", minor: "folded", cell: (u) => queueLinks(vhost, u.queues) },
      {
        label: "Age",
        cell: (u) => twoLines(duration(Math.max(0, now() - u.prepared_at)), u.checks > 0 && badge("warn", "Overdue")),
      },
      { label: "Check queue", minor: "folded", cell: (u) => checkQueue(vhost, u) },
      {
        label: "Checks due",
        minor: true,
        cell: (u) => twoLines(count(u.checks), u.next_check_at ? ["Next ", moment(u.next_check_at)] : null),
      },
      {
        label: "",
        cell: (u) =>
          html`<div class="choices">${[decideButton("commit", vhost, u), decideButton("rollback", vhost, u)]}</div>`,
      },
    ],
    items,
    (u) => [u.user, u.id_base64 ?? u.id],
  );

/**
 * @param {string} vhost
 * @param {string[]} queues
 */
function queueLinks(vhost, queues) {
  if (!queues.length) return muted("None");
  const links = queues.slice(0, queuesShown).map((queue, i) => [i > 0 && ", ", linkTo("queue", vhost, queue)]);
  return [links, queues.length > queuesShown && muted(` and ${count(queues.length - queuesShown)} more`)];
}

/**
 * @param {string} vhost
 * @param {Undecided} undecided
 */
function checkQueue(vhost, { check_queue, check_queue_exists }) {
  if (!check_queue) return twoLines(muted("None"), "Nobody is asked");
  if (check_queue_exists) return linkTo("queue", vhost, check_queue);
  return twoLines([name(check_queue), " ", badge("bad", "Missing")], "Nobody is asked");
}

const decisions = {
  commit: { label: "Commit", did: "Committed", effect: "Its messages enter their queues, and consumers get them." },
  rollback: { label: "Roll back", did: "Rolled back", effect: "Its messages are destroyed, and never delivered." },
};

/**
 * @param {keyof typeof decisions} decision
 * @param {string} vhost
 * @param {Undecided} undecided
 */
function decideButton(decision, vhost, undecided) {
  const { label, did, effect } = decisions[decision];
  const { id, id_base64, user } = undecided;
  const danger = decision === "rollback";
  const onClick = () =>
    ask({
      title: `${label} ${quote(id)}?`,
      body: [
        notice(
          "warn",
          "The decision is final.",
          `${effect} If the application decides otherwise later, it is refused, so look in its database first.`,
        ),
        facts([
          ["Prepared", [moment(undecided.prepared_at), " by ", owner(user)]],
          ["Queues", queueLinks(vhost, undecided.queues)],
          ["One of its messages", traceLink(vhost, undecided)],
          ["Routing key", code(undecided.routing_key)],
          ["Check queue", checkQueue(vhost, undecided)],
        ]),
      ],
      confirm: label,
      danger,
      async submit() {
        await request("POST", at`prepared/${vhost}`, {
          body: { ...(id_base64 ? { id_base64 } : { id }), user, decision },
        });
        return `${did} ${quote(id)}.`;
      },
    });
  return button({ label, kind: danger ? "danger" : undefined, onClick });
}

/**
 * What the page of the decisions' queue shows in place of messages.
 * @param {Queue} queue
 */
export function decisionsSummary({ vhost, ids_undecided, ids_overdue }) {
  const list = withQuery(href("prepared"), { vhost });
  return [
    notice(
      "info",
      "Warren keeps the decisions on this vhost's prepared messages here.",
      "It made this queue when the first message was prepared. The queue knows each undecided ID, sends the checks, and remembers a decision for 24 hours. The messages themselves wait in their own queues.",
      linkButton(list, "See prepared messages"),
    ),
    figures([
      { label: "Undecided IDs", value: count(ids_undecided), href: list },
      { label: "Overdue IDs", value: count(ids_overdue), href: list },
    ]),
  ];
}
