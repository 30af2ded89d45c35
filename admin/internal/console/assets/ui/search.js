// Searching a list that is all in the browser. The node searches the others, by the same rule.
/** @import { View } from "../core/types" */

/**
 * The text of a view, without its times, which change as they are read.
 * @param {View} view
 * @returns {string}
 */
function textIn(view) {
  if (typeof view === "string" || typeof view === "number") return String(view);
  if (Array.isArray(view)) return view.map(textIn).join("");
  if (!view || typeof view !== "object" || !("props" in view) || view.type === "time") return "";
  return textIn(view.props.children);
}

/**
 * Tells whether a view shows every word of a search, in any case.
 * @param {View} view
 * @param {string} search
 */
export function shows(view, search) {
  const text = textIn(view).toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}
