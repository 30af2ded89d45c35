// Names and values that clients chose. They are always text, and cannot pass for anything around them.
/** @import { Client, Table, View } from "../core/types" */
import { html } from "../third_party/preact.min.js";
import { count, exchangeLabel, rate, relative, unknown, visibleName } from "../core/format.js";
import { isTable, toText } from "../core/json.js";
import { href, hrefOf } from "../core/location.js";
import { is, me } from "../core/rights.js";
import { facts, muted } from "./parts.js";

/** @param {string} text */
export const name = (text) => html`<bdi class="name" title=${visibleName(text)}>${visibleName(text)}</bdi>`;

/** @param {string} text */
export const code = (text) => (text ? html`<code>${visible(text)}</code>` : muted("(empty)"));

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
 * A field table in little space.
 * @param {Table} table
 */
export const chips = (table) => html`
  <span class="chips">${Object.entries(table).map(([key, value]) => code(`${key}: ${toText(value)}`))}</span>`;

/**
 * A field table in full. Tables within it, such as those of x-death, are laid out too; deeper ones stay JSON.
 * @param {Table} table
 * @returns {View}
 */
export function fields(table, nested = false) {
  const rows = Object.entries(table).map(([key, value]) => {
    const parts = Array.isArray(value) ? value : [value];
    const laidOut = !nested && parts.length > 0 && parts.every(isTable);
    return /** @type {[View, View]} */ ([
      name(key),
      laidOut ? parts.map((part) => fields(part, true)) : code(toText(value)),
    ]);
  });
  return rows.length ? facts(rows) : muted("None");
}
