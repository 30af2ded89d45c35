// The pieces that pages are made of. They hold no state, so they are plain functions, whose arguments tsc checks.
/** @import { View } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
/** @import { Failure } from "../core/api.js" */
import shapes from "../third_party/icons.min.js";
import { h, html } from "../third_party/preact.min.js";
import { capitalize, visibleName } from "../core/format.js";
import { readable } from "../core/wording.js";

/** @typedef {keyof typeof shapes} Icon */
/** @typedef {"good" | "warn" | "bad" | "info" | "plain"} Tone */

/** @param {Icon} name */
export function icon(name) {
  const strokes = shapes[name].map(([tag, attributes]) => h(tag, attributes));
  return html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true">${strokes}</svg>`;
}

/** @type {Record<Tone, Icon>} */
const toneIcons = {
  good: "circle-check",
  warn: "triangle-exclamation-point",
  bad: "circle-exclamation-point",
  info: "info",
  plain: "info",
};

/** @param {Tone} tone */
export const toneIcon = (tone) => html`<span class="mark ${tone}">${icon(toneIcons[tone])}</span>`;

/**
 * @param {Tone} tone
 * @param {View} label
 * @param {string} [title]
 */
export const badge = (tone, label, title) => html`<span class="badge ${tone}" title=${title}>${label}</span>`;

/** @param {View} content */
export const muted = (content) => html`<span class="muted">${content}</span>`;

/**
 * A sentence from the node, which has keys and values between backticks.
 * @param {string} text
 */
export const sentence = (text) =>
  text.split(/`([^`]*)`/).map((part, i) => {
    if (i % 2) return html`<code>${visibleName(part)}</code>`;
    return i ? readable(part) : capitalize(readable(part));
  });

/**
 * @param {Tone} tone
 * @param {View} headline
 * @param {View} [detail]
 * @param {View} [actions]
 */
export const notice = (tone, headline, detail, actions) => html`
  <div class="notice ${tone}" role=${tone === "bad" ? "alert" : "status"}>
    ${toneIcon(tone)}
    <div class="notice-text"><strong>${headline}</strong>${detail && html`<div>${detail}</div>`}</div>
    ${actions && html`<div class="actions">${actions}</div>`}
  </div>`;

/**
 * @param {Icon} picture
 * @param {string} headline
 * @param {View} [detail]
 */
export const empty = (picture, headline, detail) => html`
  <div class="empty">${icon(picture)}<strong>${headline}</strong>${detail && html`<p>${detail}</p>`}</div>`;

/** @param {Failure} error */
export function failed({ status, message }) {
  if (status === 0) return empty("circle-off", "No answer", `${message} The console keeps trying.`);
  if (status === 401) return empty("lock", "You may not see this", sentence(message));
  if (status === 404) return empty("search", "Not found", sentence(message));
  return empty("triangle-exclamation-point", "That did not work", sentence(message));
}

/**
 * Shows an answer once it is here, and else why it is not.
 * @template T
 * @param {Polled<T>} polled
 * @param {(data: T) => View} show
 */
export function loaded({ data, error }, show) {
  if (data !== undefined) return show(data);
  return error ? failed(error) : html`<div class="empty loading" role="status">Loading…</div>`;
}

/**
 * @param {{ title?: View, actions?: View, flush?: boolean }} head flush content reaches the edges, as a table does
 * @param {View[]} content
 */
export const card = ({ title, actions, flush }, ...content) => html`
  <section class="card">
    ${title && html`<header><h2>${title}</h2><div class="actions">${actions}</div></header>`}
    <div class=${flush ? "flush" : "padded"}>${content}</div>
  </section>`;

/**
 * Puts cards side by side, where there is room.
 * @param {View[]} cards
 */
export const columns = (...cards) => html`<div class="columns">${cards}</div>`;

/**
 * Terms and their values. One without a value is left out.
 * @param {[View, View][]} entries
 */
export const facts = (entries) => html`
  <dl class="facts">
    ${entries.map(([term, value]) => value && html`<div><dt>${term}</dt><dd>${value}</dd></div>`)}
  </dl>`;

/** @param {{ label: string, value: string, href?: string }[]} tiles */
export const figures = (tiles) => html`
  <div class="figures">
    ${tiles.map(({ label, value, href }) =>
      h(href ? "a" : "div", { href }, html`<span>${label}</span><strong>${value}</strong>`),
    )}
  </div>`;

/**
 * @param {{ title: View, about?: View, parent?: [string, string], actions?: View }} head parent is a label and a URL
 */
export const pageHead = ({ title, about, parent, actions }) => html`
  <header class="page-head">
    <div>
      ${parent && html`<a class="parent" href=${parent[1]}>${icon("chevron-left")}${parent[0]}</a>`}
      <h1>${title}</h1>
      ${about && html`<div class="about">${about}</div>`}
    </div>
    <div class="actions">${actions}</div>
  </header>`;

/** @param {{ label: string, href: string, current: boolean, count?: string }[]} links */
export const tabs = (links) => html`
  <nav class="tabs" aria-label="Sections">
    ${links.map(
      ({ label, href, current, count }) => html`
        <a href=${href} aria-current=${current ? "page" : undefined}>${label}${count && badge("plain", count)}</a>`,
    )}
  </nav>`;
