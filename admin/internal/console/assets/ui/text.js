// Names and values that clients chose. They are always text, and cannot pass for anything around them.
/** @import { Client, Table, Value, View } from "../core/types" */
/** @import { TimeFields } from "../core/times.js" */
import { html } from "../third_party/preact.min.js";
import { count, exchangeLabel, rate, relative, unknown, visible, visibleName } from "../core/format.js";
import { isTable, toText } from "../core/json.js";
import { href, hrefOf } from "../core/location.js";
import { is, me } from "../core/rights.js";
import { argumentTimes, deathTimes, timeInWords } from "../core/times.js";
import { facts, muted } from "./parts.js";

/** In a table, a text of up to this many characters is never broken. */
const shortLength = 12;

/** @param {string} shown */
const lengthClass = (shown) => (shown.length > shortLength ? "long" : "short");

/** @param {string} text */
export function name(text) {
  const shown = visibleName(text);
  return html`<bdi class="name ${lengthClass(shown)}" title=${shown}>${shown}</bdi>`;
}

/**
 * @param {string} shown
 * @param {string} [title]
 */
const codeBox = (shown, title) => html`<code class=${lengthClass(shown)} title=${title}>${shown}</code>`;

/** @param {string} text */
export const code = (text) => (text ? codeBox(visibleName(text)) : muted("(empty)"));

/**
 * @param {string} target
 * @param {string} text
 */
export const link = (target, text) => html`<a href=${target}>${name(text)}</a>`;

/**
 * @param {"queue" | "exchange"} kind
 * @param {string} vhost
 * @param {string} text
 */
export const linkTo = (kind, vhost, text) => link(hrefOf(kind, vhost, text), exchangeLabel(text));

/** @param {string} node */
export const nodeLink = (node) => (is("monitoring") ? link(href("nodes", node), node) : name(node));

/**
 * @param {View} first
 * @param {View} second
 */
export const twoLines = (first, second) => html`<div>${first}</div><div class="muted small">${second}</div>`;

/**
 * A client by the name that it gave, linked to its connection if the user may see that.
 * @param {Client} client
 */
export function clientLink({ client_name, connection = "", user, protocol }) {
  const label = client_name || connection || unknown;
  const hasPage = connection && protocol !== "http" && (is("monitoring") || user === me().name);
  return hasPage ? link(href("connections", connection), label) : name(label);
}

/** @param {number} time */
export const moment = (time) => html`<time title=${new Date(time).toLocaleString()}>${relative(time)}</time>`;

/**
 * A count in a table, where what is not 0 should stand out.
 * @param {number | null | undefined} n
 */
export const countCell = (n) => (n ? count(n) : muted(count(n)));

/** @param {{ rate: number } | undefined} details */
export const rateCell = (details) => (details?.rate ? rate(details.rate) : muted(rate(details?.rate)));

/**
 * A field's value, with the times in it in words. A text of several lines, such as a stack trace, keeps its layout.
 * @param {TimeFields} times
 * @param {string} key
 * @param {Value} value
 */
function valueText(times, key, value) {
  const text =
    typeof value === "string" ? value : JSON.stringify(value, (inner, part) => timeInWords(times, inner, part) ?? part);
  return timeInWords(times, key, value) ?? (text.trim().includes("\n") ? visible(text) : visibleName(text));
}

/**
 * A field table in little space. Each field's title has its value as it was given.
 * @param {Table} table
 * @param {TimeFields} [times]
 */
export const chips = (table, times = argumentTimes) => html`
  <span class="chips">
    ${Object.entries(table).map(([key, value]) => codeBox(`${visibleName(key)}: ${valueText(times, key, value)}`, visible(toText(value))))}
  </span>`;

/**
 * A field table in full. Tables within it, such as those of x-death, are laid out too; deeper ones stay JSON.
 * @param {Table} table
 * @param {TimeFields} [times]
 * @returns {View}
 */
export function fields(table, times = argumentTimes, nested = false) {
  const rows = Object.entries(table).map(([key, value]) => {
    const parts = Array.isArray(value) ? value : [value];
    const laidOut = !nested && parts.length > 0 && parts.every(isTable);
    const shown = laidOut
      ? parts.map((part) => fields(part, key === "x-death" ? deathTimes : times, true))
      : value === ""
        ? code(value)
        : codeBox(valueText(times, key, value), visible(toText(value)));
    return /** @type {[View, View]} */ ([name(key), shown]);
  });
  return rows.length ? facts(rows) : muted("None");
}
