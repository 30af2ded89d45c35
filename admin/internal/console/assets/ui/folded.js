// The columns that a narrow screen has no room for, and that its user cannot do without.
/** @import { View } from "../core/types" */
import { h, html } from "../third_party/preact.min.js";
import { Store } from "../core/store.js";

/** The width below which the styles hide minor columns. */
const narrowScreen = matchMedia("(width < 720px)");
const narrow = new Store(narrowScreen.matches);
narrowScreen.addEventListener("change", ({ matches }) => narrow.set(matches));

/** @param {{ span: number, cells: () => [string, View][] }} props */
function FoldedRow({ span, cells }) {
  const shown = narrow.use() ? cells().filter(([, value]) => value) : [];
  if (!shown.length) return null;
  return html`
    <tr class="folded">
      <td colspan=${span}>
        <dl>${shown.map(([label, value]) => html`<div><dt>${label}</dt><dd>${value}</dd></div>`)}</dl>
      </td>
    </tr>`;
}

/**
 * A row that follows an item's own on a narrow screen, with the item's folded columns.
 * @template T
 * @param {{ label: string, cell: (item: T) => View, minor?: boolean | "folded" }[]} columns
 * @param {T} item
 */
export function foldedRow(columns, item) {
  const folded = columns.filter(({ minor }) => minor === "folded");
  const span = columns.filter(({ minor }) => !minor).length;
  const cells = () => folded.map(({ label, cell }) => /** @type {[string, View]} */ ([label, cell(item)]));
  return folded.length > 0 && h(FoldedRow, { span, cells });
}
