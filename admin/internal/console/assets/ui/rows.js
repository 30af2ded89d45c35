// The rows of a list that changes while it is read.
/** @import { View } from "../core/types" */
import { h, useLayoutEffect } from "../third_party/preact.min.js";

/**
 * Tells an item from the others in its list, by what stays the same for as long as it is there.
 * @template T
 * @typedef {(item: T) => unknown} Identify
 */

/** @type {Identify<{ vhost?: string, name: string }>} */
export const byName = ({ vhost, name }) => [vhost, name];

/**
 * Draws a row for each item. The focus stays with its item when the order changes, and goes to no other when that leaves.
 * @template T
 * @param {T[]} items
 * @param {Identify<T>} identify
 * @param {(item: T) => View} draw
 */
export function rows(items, identify, draw) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  const drawn = items.map((item) => {
    const identity = JSON.stringify(identify(item));
    const repeats = seen.get(identity) ?? 0;
    seen.set(identity, repeats + 1);
    return h(Row, { key: `${identity} ${repeats}` }, draw(item));
  });
  return keyedRows(drawn);
}

/**
 * Does the same for rows that have keys of their own.
 * @param {View[]} drawn
 */
export const keyedRows = (drawn) => h(KeepFocus, null, drawn);

/** @param {{ children?: View }} props */
const Row = ({ children }) => children;

/**
 * A browser takes the focus from an element that is moved, so this gives it back.
 * @param {{ children?: View }} props
 */
function KeepFocus({ children }) {
  const focused = document.activeElement;
  useLayoutEffect(() => {
    const lost = document.activeElement === document.body && focused !== document.body;
    if (lost && focused instanceof HTMLElement && focused.isConnected) focused.focus({ preventScroll: true });
  });
  return children;
}
