// How a page shows that it does not know.
/** @import { View } from "../core/types" */
/** @import { Icon, Tone } from "./parts.js" */
import { h } from "../third_party/preact.min.js";
import { doubt, isStale } from "../core/doubt.js";
import { visibleName } from "../core/format.js";
import { badge, empty } from "./parts.js";

/**
 * A sentence that names the nodes that do not answer.
 * @param {string[]} nodes
 */
export function doNotAnswer(nodes) {
  const names = new Intl.ListFormat("en").format(nodes.map(visibleName));
  return nodes.length === 1 ? `Node ${names} does not answer.` : `Nodes ${names} do not answer.`;
}

/** @param {{ known: View, unknown: View, node?: string }} props */
function WhileKnown({ known, unknown, node }) {
  const reasons = doubt.use();
  return isStale(reasons) || (node && reasons.missing.includes(node)) ? unknown : known;
}

/**
 * Shows a statement about the present for as long as the page's answers bear it out, and else its stand-in.
 * @param {View} known
 * @param {View} unknown
 * @param {string} [node] one that has to answer as well
 */
export const whileKnown = (known, unknown, node) => h(WhileKnown, { known, unknown, node });

export const unknownBadge = () => badge("plain", "Unknown");

/**
 * A badge with the present state of something.
 * @param {Tone} tone
 * @param {View} label
 * @param {string} [title]
 */
export const stateBadge = (tone, label, title) => whileKnown(badge(tone, label, title), unknownBadge());

/** @param {{ picture: Icon, headline: string, detail?: View }} props */
function EmptyOnNodes({ picture, headline, detail }) {
  const { missing } = doubt.use();
  return missing.length
    ? empty("circle-off", "None on the nodes that answer", `${doNotAnswer(missing)} There may be some there.`)
    : empty(picture, headline, detail);
}

/**
 * Stands for an empty list of what each node keeps to itself, such as its clients.
 * @type {(picture: Icon, headline: string, detail?: View) => View}
 */
export const emptyOnNodes = (picture, headline, detail) => h(EmptyOnNodes, { picture, headline, detail });
