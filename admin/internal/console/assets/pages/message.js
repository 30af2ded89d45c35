/** @import { Browsed, Identified, Message, MessageState, ParkReason, Waiting } from "../core/types" */
import { h, html, useMemo, useState } from "../third_party/preact.min.js";
import { asFailure, get, withQuery } from "../core/api.js";
import { download } from "../core/download.js";
import { bytes, count, visible } from "../core/format.js";
import { isJSON, layOut } from "../core/json.js";
import { href, traceOf } from "../core/location.js";
import { propertyTimes } from "../core/times.js";
import { button, linkButton, segments } from "../ui/controls.js";
import { badge, facts, muted } from "../ui/parts.js";
import { clientLink, code, fields, link, linkTo, moment, name, twoLines } from "../ui/text.js";
import { toast } from "../ui/toast.js";

// How much of a body each view shows, so that a large one cannot freeze the tab. A download has all of it.
const maxText = 1 << 20;
const maxHex = 64 << 10;
const maxColoredTokens = 20_000;

/** @type {Record<ParkReason, string>} */
export const parkReasons = {
  delivery_limit: "Over the default delivery limit",
  no_route: "Dead letter with no route",
  cycle: "Dead letter in a cycle",
};

/** @param {NonNullable<Waiting["holder"]>} holder */
const holderLink = (holder) => (holder.connection ? clientLink(holder) : ["A client of ", name(holder.node)]);

/** @type {Record<MessageState, string>} */
export const stateLabels = {
  ready: "Ready",
  unacked: "Unacked",
  delayed: "Delayed",
  retrying: "Retrying",
  forwarding: "Leaving",
  parked: "Parked",
  prepared: "Prepared",
};

/**
 * A message's state in a table, with what or whom it waits for.
 * @param {MessageState} state
 * @param {Waiting} message
 */
export function stateCell(state, { holder, due_at, parked_reason }) {
  const label = badge(state === "parked" ? "warn" : "info", stateLabels[state]);
  if (parked_reason) return twoLines(label, parkReasons[parked_reason]);
  if (holder) return twoLines(label, [holderLink(holder), holder.user && [" as ", name(holder.user)]]);
  return due_at ? twoLines(label, ["Due ", moment(due_at)]) : label;
}

/**
 * A message by the ID that its publisher gave it, linked to its trace.
 * @param {string} vhost
 * @param {Identified} message
 */
export function traceLink(vhost, message) {
  const trace = traceOf(vhost, message);
  return trace ? link(trace, message.message_id || message.correlation_id || "") : muted("No message ID");
}

/** How far a message is looked for, towards the head, if others have left the queue since it was listed. */
const searchWindow = 1000;

/**
 * Reads a message again, with more of its body.
 * @param {{ message: Message, path: string, offset: number }} listed
 * @param {number} length
 */
async function reread({ message, path, offset }, length) {
  const from = Math.max(0, offset - searchWindow + 1);
  /** @type {Browsed} */
  const near = await get(withQuery(path, { offset: from, limit: searchWindow, truncate: 1 }));
  const index = near.messages.findIndex(({ id }) => id === message.id);
  /** @type {Browsed} */
  const exact = await get(withQuery(path, { offset: index < 0 ? offset : from + index, limit: 1, truncate: length }));
  if (exact.messages[0]?.id !== message.id) throw new Error("The message has moved on. Refresh the list.");
  return exact.messages[0];
}

/** @param {Message} message */
const bodyBytes = ({ payload, payload_encoding }) =>
  payload_encoding === "base64"
    ? Uint8Array.from(atob(payload), (c) => c.charCodeAt(0))
    : new TextEncoder().encode(payload);

/** @param {Uint8Array} body */
function hexDump(body) {
  const perLine = matchMedia("(width < 720px)").matches ? 8 : 16;
  const lines = [];
  for (let at = 0; at < body.length; at += perLine) {
    const row = [...body.subarray(at, at + perLine)];
    const digits = row.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const letters = row.map((byte) => (byte >= 0x20 && byte < 0x7f ? String.fromCharCode(byte) : "·")).join("");
    lines.push(`${at.toString(16).padStart(4, "0")}  ${digits.padEnd(3 * perLine - 1)}  ${letters}`);
  }
  return lines.join("\n");
}

/** @type {Record<"JSON" | "Text" | "Hex", (message: Message) => import("../core/types").View>} */
const views = {
  JSON({ payload }) {
    const tokens = layOut(payload);
    if (tokens.length > maxColoredTokens) return visible(tokens.map(({ text }) => text).join(""));
    return tokens.map(({ kind, text }) => html`<span class="json-${kind}">${visible(text)}</span>`);
  },
  Text: ({ payload }) => visible(payload),
  Hex: (message) => hexDump(bodyBytes(message).subarray(0, maxHex)),
};

/** @param {{ message: Message, path: string, offset: number }} listed */
function Body(listed) {
  const [fuller, setFuller] = useState(/** @type {Message | undefined} */ (undefined));
  const [picked, pick] = useState(/** @type {keyof typeof views | undefined} */ (undefined));
  const message = fuller ?? listed.message;
  const { payload, payload_encoding, payload_bytes, truncated } = message;

  const offered = useMemo(() => {
    /** @type {(keyof typeof views)[]} */
    const all = ["JSON", "Text", "Hex"];
    return all.slice(payload_encoding === "base64" ? 2 : !truncated && isJSON(payload) ? 0 : 1);
  }, [payload]);
  const view = picked && offered.includes(picked) ? picked : offered[0];
  const content = useMemo(() => views[view](message), [view, payload]);

  const explain = (/** @type {unknown} */ thrown) => toast(asFailure(thrown).message, "info");
  const showMore = () => reread(listed, maxText).then(setFuller, explain);
  const save = () =>
    (truncated ? reread(listed, payload_bytes) : Promise.resolve(message)).then(
      (whole) => download(`message-${whole.id}.bin`, bodyBytes(whole)),
      explain,
    );
  const partial = truncated || (view === "Hex" && payload_bytes > maxHex);

  return html`
    <div class="body">
      <div class="actions">
        ${segments(
          "View of the body",
          offered.map((v) => [v, v]),
          view,
          pick,
        )}
        ${muted(partial ? `The start of ${bytes(payload_bytes)}` : bytes(payload_bytes))}
        ${truncated && !fuller && button({ label: "Show more", kind: "quiet", onClick: showMore })}
        ${button({ label: "Download the body", icon: "download", kind: "bare", onClick: save })}
      </div>
      <pre class=${view === "Hex" ? "hex" : ""} tabindex="0" role="region" aria-label="Body">${payload ? content : muted("Empty")}</pre>
    </div>`;
}

/** @param {{ message: Message, vhost: string, path: string, offset: number }} props path and offset say where it was listed */
export function MessageDetail({ message, vhost, path, offset }) {
  const { headers = {}, ...properties } = message.properties;
  const { holder, dead_letter, published_at, due_at, expires_at, stream_offset, prepare_id, prepare_user } = message;
  const trace = traceOf(vhost, message.properties);
  const decision = withQuery(href("prepared"), {
    vhost,
    user: prepare_user,
    id: !message.prepare_id_base64 && prepare_id,
  });
  const time = (/** @type {number | undefined} */ t) => (t ? moment(t) : null);
  return html`
    <div class="message-detail">
      ${h(Body, { message, path, offset })}
      <div>
        ${facts([
          ["Exchange", linkTo("exchange", vhost, message.exchange)],
          ["Routing key", code(message.routing_key)],
          ["Protocol", message.protocol],
          ["Published", time(published_at)],
          ["Prepared as", prepare_id && link(decision, prepare_id)],
          ["Prepared by", prepare_user && name(prepare_user)],
          ["Due", time(due_at)],
          ["Expires", time(expires_at)],
          ["Offset", stream_offset !== undefined && count(stream_offset)],
          ["Deliveries", message.deliveries > 0 && count(message.deliveries)],
          ["Parked", message.parked_reason && parkReasons[message.parked_reason]],
          ["Died here", message.death_reason?.replace("_", " ")],
          ["Died in", dead_letter && linkTo("queue", vhost, dead_letter.queue)],
          ["Held by", holder && holderLink(holder)],
          ["Consumer tag", holder?.consumer_tag && code(holder.consumer_tag)],
        ])}
        ${Object.keys(properties).length > 0 && html`<h3>Properties</h3>${fields(properties, propertyTimes)}`}
        ${Object.keys(headers).length > 0 && html`<h3>Headers</h3>${fields(headers)}`}
        ${trace && html`<div class="actions">${linkButton(trace, "Trace this message", "footprints")}</div>`}
      </div>
    </div>`;
}
