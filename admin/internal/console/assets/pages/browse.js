// A queue's messages, read in place. The page holds still until it is refreshed, so that it can be read.
/** @import { Browsed, Message, MessageState, Named, Queue, View } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
import { h, html, useLayoutEffect, useState } from "../third_party/preact.min.js";
import { at, refresh, withQuery } from "../core/api.js";
import { bytes, count, plural, visible } from "../core/format.js";
import { hrefOf, param, setParams } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { button, linkButton, segments } from "../ui/controls.js";
import { badge, card, empty, icon, loaded, muted } from "../ui/parts.js";
import { pager } from "../ui/table.js";
import { code, moment, name } from "../ui/text.js";
import { actionButtons } from "./act.js";
import { MessageDetail, parkReasons, stateLabels } from "./message.js";
import { undecidedIn } from "./prepared.js";

const pageSize = 25;
const previewLength = 160;

/** @type {{ state: MessageState, about: string }[]} */
const states = [
  { state: "ready", about: "Ready messages wait for a consumer." },
  { state: "unacked", about: "Unacked messages are with a consumer, which has yet to ack them." },
  { state: "delayed", about: "Delayed messages wait for the time in their x-deliver-at or x-delay." },
  { state: "retrying", about: "Retrying messages were requeued, and wait for their next delivery." },
  { state: "forwarding", about: "Dead letters and moved messages stay until their targets have them." },
  {
    state: "parked",
    about: "Parked messages passed the default delivery limit, or are dead letters with nowhere to go.",
  },
  {
    state: "prepared",
    about: "Prepared messages are hidden from consumers until their ID, or their transaction, is committed.",
  },
];

/** Most queues never have messages in these states, so they are offered only when there are some. */
const rareStates = ["forwarding", "prepared"];

/**
 * The URL of the messages that one of a queue's figures counts. Its figure of delayed ones includes the retrying.
 * @param {Named} queue
 * @param {MessageState} state
 */
export const hrefOfCounted = ({ vhost, name }, state) =>
  `${hrefOf("queue", vhost, name, "messages")}?state=${state === "delayed" ? "delayed,retrying" : state}`;

/** The states that the URL names, or all if it names none. The first that has messages is shown. */
function askedStates() {
  const asked = states.filter(({ state }) => param("state").split(",").includes(state));
  return asked.length ? asked : states;
}

/** @param {{ queue: Queue }} props */
export function Browser({ queue }) {
  const asked = askedStates();
  const { state, about } = asked[0];
  const page = Math.max(1, Math.floor(Number(param("page"))) || 1);
  const path = at`queues/${queue.vhost}/${queue.name}/messages`;
  /** @type {Polled<Browsed>} */
  const polled = usePoll(withQuery(path, { state, offset: (page - 1) * pageSize, limit: pageSize }), { every: 0 });
  // The choice goes to the URL, so that the view does not move on to other messages once these are gone.
  useLayoutEffect(() => {
    const counts = polled.data?.counts;
    if (counts && asked.length > 1) setParams({ state: asked.find((s) => counts[s.state])?.state ?? state });
  }, [polled.data, asked.length]);
  // A tick holds on other pages, and when its message has left: with no tick, the buttons would take all messages.
  const [ticked, setTicked] = useState(/** @type {Partial<Record<MessageState, Message[]>>} */ ({}));

  /** @param {Browsed} browsed */
  function show(browsed) {
    const { counts, messages, offset } = browsed;
    const total = counts[browsed.state];
    const movable = queue.type !== "stream" && browsed.state !== "unacked" && !rareStates.includes(browsed.state);
    const chosen = ticked[browsed.state] ?? [];
    const choose = (/** @type {Message[]} */ those) => setTicked((old) => ({ ...old, [browsed.state]: those }));
    const toggle = (/** @type {Message} */ m) => choose(has(chosen, m) ? without(chosen, [m]) : [...chosen, m]);
    const offered = states.filter((s) => !rareStates.includes(s.state) || counts[s.state] || state === s.state);

    return html`
      <div class="toolbar">
        ${segments(
          "State of the messages",
          offered.map((s) => [
            s.state,
            html`${stateLabels[s.state]} <span class="muted">${count(counts[s.state])}</span>`,
          ]),
          state,
          (to) => setParams({ state: to, page: null }),
        )}
        <span class="total minor">Looking takes nothing from the queue.</span>
        ${button({ label: "Refresh", icon: "refresh-cw", onClick: refresh })}
      </div>
      ${
        movable &&
        messages.length > 0 &&
        selectionBar({ queue, state: browsed.state, total, chosen, shown: messages, clear: () => choose([]) }, choose)
      }
      ${
        browsed.state === "prepared" &&
        messages.length > 0 &&
        html`<div class="toolbar selection">${muted(about)}${linkButton(undecidedIn(queue), "Commit or roll back")}</div>`
      }
      ${messages.length === 0 && browsed.state === state && empty("inbox", total ? "This page is past the end" : `No ${stateLabels[state].toLowerCase()} messages`, about)}
      <ol class="messages">
        ${messages.map((message, i) =>
          h(Row, {
            key: message.id,
            message,
            number: offset + i + 1,
            detail: () =>
              h(MessageDetail, {
                message,
                vhost: queue.vhost,
                path: withQuery(path, { state: browsed.state }),
                offset: offset + i,
              }),
            tick: movable && { ticked: has(chosen, message), toggle: () => toggle(message) },
          }),
        )}
      </ol>
      ${pager({ page, size: pageSize, total, turn: (to) => setParams({ page: to > 1 && to }) })}`;
  }

  return card({ flush: true }, loaded(polled, show));
}

/** @type {(messages: Message[], message: Message) => boolean} */
const has = (messages, { id }) => messages.some((m) => m.id === id);

/** @type {(messages: Message[], others: Message[]) => Message[]} */
const without = (messages, others) => messages.filter((m) => !has(others, m));

/**
 * @param {import("./act.js").Selection} selection
 * @param {(messages: Message[]) => void} choose
 */
function selectionBar(selection, choose) {
  const { chosen, shown, clear } = selection;
  const elsewhere = without(chosen, shown);
  const here = chosen.length - elsewhere.length;
  return html`
    <div class="toolbar selection">
      <div class="actions">
        <label class="check">
          <input
            type="checkbox"
            aria-label="Choose all on this page"
            checked=${here === shown.length}
            indeterminate=${here > 0 && here < shown.length}
            onChange=${() => choose(here === shown.length ? elsewhere : [...elsewhere, ...shown])}
          />
          <span>
            ${chosen.length ? count(chosen.length) : "None"} chosen${elsewhere.length > 0 && `, ${count(elsewhere.length)} not on this page`}
          </span>
        </label>
        ${chosen.length > 0 && button({ label: "Clear", kind: "quiet", onClick: clear })}
      </div>
      <div class="actions">${actionButtons(selection)}</div>
    </div>`;
}

/** @param {Message} message */
function status({ holder, due_at, dead_letter, deliveries, parked_reason, prepare_id }) {
  if (prepare_id) return badge("info", ["Prepared as ", name(prepare_id)]);
  if (parked_reason) return badge("warn", parkReasons[parked_reason]);
  if (holder) return badge("info", ["Held by ", name(holder.client_name || holder.consumer_tag || holder.node)]);
  if (due_at) return badge("info", ["Due ", moment(due_at)]);
  if (dead_letter)
    return badge("warn", ["Died in ", name(dead_letter.queue), `: ${dead_letter.reason.replace("_", " ")}`]);
  return deliveries > 0 && badge("plain", plural(deliveries, "delivery", "deliveries"));
}

/**
 * @param {object} props
 * @param {Message} props.message
 * @param {number} props.number
 * @param {() => View} props.detail
 * @param {{ ticked: boolean, toggle: () => void } | false} props.tick
 */
function Row({ message, number, detail, tick }) {
  const [open, setOpen] = useState(false);
  const id = message.properties.message_id;
  const isText = message.payload_encoding === "string";
  const preview = isText ? message.payload.slice(0, previewLength) : (message.properties.content_type ?? "binary");
  return html`
    <li>
      <div class="message-row">
        ${tick && html`<input type="checkbox" aria-label="Choose message ${number}" checked=${tick.ticked} onChange=${tick.toggle} />`}
        <button type="button" aria-expanded=${open} onClick=${() => setOpen(!open)}>
          ${icon(open ? "chevron-down" : "chevron-right")}
          <span class="position minor">${count(number)}</span>
          ${code(message.routing_key)}
          ${id && html`<span class="message-id">ID ${name(id)}</span>`}
          <bdi class="preview">${visible(preview)}</bdi>
          ${status(message)}
          <span class="size minor">${bytes(message.payload_bytes)}</span>
          <span class="age minor">${message.published_at > 0 && moment(message.published_at)}</span>
        </button>
      </div>
      ${open && detail()}
    </li>`;
}
