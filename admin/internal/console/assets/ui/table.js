/** @import { Page, View } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
/** @import { Identify } from "./rows.js" */
import { html, useEffect, useRef } from "../third_party/preact.min.js";
import { withQuery } from "../core/api.js";
import { count, quote } from "../core/format.js";
import { param, setParams } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { button } from "./controls.js";
import { foldedRow } from "./folded.js";
import { card, empty, icon, loaded } from "./parts.js";
import { rows } from "./rows.js";

const pageSize = 50;
const typingPause = 200;

/**
 * @template T
 * @typedef {object} Column
 * @property {string} label empty for a column of buttons
 * @property {(item: T) => View} cell
 * @property {string} [sort] the field by which the API sorts
 * @property {boolean} [number]
 * @property {boolean | "folded"} [minor] a narrow screen does without it, or shows it below the row if it is "folded"
 */

/** @typedef {{ field: string, descending: boolean, set: (field: string, descending: boolean) => void }} Order */

/**
 * @template T
 * @param {(Column<T> | false)[]} allColumns
 * @param {T[]} items
 * @param {Identify<T>} identify
 * @param {Order} [order]
 */
export function table(allColumns, items, identify, order) {
  const columns = allColumns.filter((column) => column !== false);
  const style = (/** @type {Column<T>} */ { number, minor, label }) =>
    [number && "number", minor && "minor", !label && "buttons"].filter(Boolean).join(" ");

  /** @param {Column<T>} column */
  function heading(column) {
    const { label, sort, number } = column;
    if (!label) return html`<td></td>`;
    if (!order || !sort) return html`<th class=${style(column)}>${label}</th>`;
    const sorted = order.field === sort;
    return html`
      <th class=${style(column)} aria-sort=${sorted ? (order.descending ? "descending" : "ascending") : undefined}>
        <button type="button" onClick=${() => order.set(sort, sorted ? !order.descending : Boolean(number))}>
          ${label}${sorted && icon(order.descending ? "arrow-down" : "arrow-up")}
        </button>
      </th>`;
  }

  const row = (/** @type {T} */ item) => [
    html`<tr>${columns.map((column) => html`<td class=${style(column)}>${column.cell(item)}</td>`)}</tr>`,
    foldedRow(columns, item),
  ];
  return html`
    <div class="table">
      <table><thead><tr>${columns.map(heading)}</tr></thead><tbody>${rows(items, identify, row)}</tbody></table>
    </div>`;
}

/**
 * @param {{ page: number, size: number, total: number, turn: (page: number) => void }} options pages count from 1
 */
export function pager({ page, size, total, turn }) {
  const last = Math.max(1, Math.ceil(total / size));
  if (page === 1 && last === 1) return null;
  /** @type {(label: string, icon: import("./parts.js").Icon, to: number) => View} */
  const step = (label, icon, to) =>
    button({ label, icon, kind: "bare", disabled: to === page, onClick: () => turn(to) });
  return html`
    <nav class="pager" aria-label="Pages">
      <span>${count(Math.min(total, (page - 1) * size + 1))}–${count(Math.min(total, page * size))} of ${count(total)}</span>
      ${step("First page", "chevrons-left", 1)}
      ${step("Previous page", "chevron-left", Math.max(1, Math.min(last, page - 1)))}
      ${step("Next page", "chevron-right", Math.min(last, page + 1))}
      ${step("Last page", "chevrons-right", last)}
    </nav>`;
}

/**
 * A hook that gives a search box, whose text goes to the URL, without the spaces around it, when the typing pauses.
 * @param {string} label
 * @param {string} value
 * @param {(text: string) => void} search
 */
export function useSearchBox(label, value, search) {
  const box = useRef(/** @type {HTMLInputElement | null} */ (null));
  const timer = useRef(0);
  useEffect(() => () => clearTimeout(timer.current), []);
  useEffect(() => {
    if (box.current && box.current !== document.activeElement) box.current.value = value;
  }, [value]);
  const typed = () => {
    clearTimeout(timer.current);
    timer.current = setTimeout(() => search(box.current?.value.trim() ?? ""), typingPause);
  };
  return html`
    <label class="search">
      ${icon("search")}
      <input ref=${box} type="search" aria-label=${label} placeholder=${label} spellcheck=${false} onInput=${typed} />
    </label>`;
}

/**
 * @template T
 * @typedef {object} List
 * @property {string} path
 * @property {string} noun in the plural
 * @property {(Column<T> | false)[]} columns
 * @property {Identify<T>} identify
 * @property {View} none what to show if the list is empty
 * @property {string} [title]
 * @property {boolean} [searchable] true unless given
 * @property {View} [tools] beside the search box
 * @property {string} [prefix] of its parameters in the URL, where a view has two lists
 */

/**
 * A hook that gives a card with a live list. The node searches, sorts and pages it, so its length does not matter.
 * @template T
 * @param {List<T>} list
 */
export function useList({ path, noun, columns, identify, none, title, tools, searchable = true, prefix = "" }) {
  const [text, field, descending] = ["q", "sort", "desc"].map((name) => param(prefix + name));
  const page = Number(param(`${prefix}page`)) || 1;
  const turn = (/** @type {number} */ to) => setParams({ [`${prefix}page`]: to > 1 && to });
  /** @type {Order} */
  const order = {
    field,
    descending: Boolean(descending),
    set: (sort, desc) => setParams({ [`${prefix}sort`]: sort, [`${prefix}desc`]: desc, [`${prefix}page`]: null }),
  };

  /** @type {Polled<Page<T>>} */
  const polled = usePoll(
    withQuery(path, {
      page,
      page_size: pageSize,
      search: text,
      sort: field,
      sort_reverse: order.descending,
      sort_ignore_case: true,
    }),
  );
  useEffect(() => {
    if (page !== 1 && polled.error?.status === 400) turn(1); // the list has shrunk
  }, [polled.error]);
  const box = useSearchBox(`Search ${noun}`, text, (q) => setParams({ [`${prefix}q`]: q, [`${prefix}page`]: null }));

  const total = polled.data?.filtered_count;
  return card(
    { flush: true },
    html`
      <div class="toolbar">
        ${title && html`<h2>${title}</h2>`}${searchable && box}${tools}
        ${!title && Boolean(total) && html`<span class="total">${count(total)} ${text ? "found" : "in all"}</span>`}
      </div>`,
    loaded(polled, ({ items, filtered_count }) => {
      if (items.length)
        return [table(columns, items, identify, order), pager({ page, size: pageSize, total: filtered_count, turn })];
      return text ? empty("search", `No ${noun} match ${quote(text)}`) : none;
    }),
  );
}
