// What the user may do. The node decides; this only spares the user a refusal, and says why.
/** @import { Right } from "./types" */
import { exchangeSegment, session } from "./api.js";
import { quote } from "./format.js";

export const me = () => (typeof session.value === "object" ? session.value : { name: "", tags: [], permissions: [] });

/** @typedef {"administrator" | "monitoring" | "policymaker"} Tag */

/** @param {Tag} tag */
export const is = (tag) => me().tags.includes(tag) || me().tags.includes("administrator");

/**
 * Says why the user cannot act, if that is so.
 * @param {Tag} tag
 */
export const lacksTag = (tag) => (is(tag) ? undefined : `This needs the tag ${tag}.`);

/** The vhosts in which the user holds a right to some name. */
export const vhostsWith = (/** @type {Right} */ right) => me().permissions.flatMap((p) => (p[right] ? p.vhost : []));

/** @param {Right} right */
export const lacksEverywhere = (right) =>
  vhostsWith(right).length ? undefined : `You have no ${right} permission in any vhost.`;

/**
 * @param {Right} right
 * @param {{ vhost: string, name: string }} resource a queue or an exchange
 */
export function lacks(right, { vhost, name }) {
  const pattern = me().permissions.find((p) => p.vhost === vhost)?.[right];
  const checked = exchangeSegment(name);
  return pattern && mayMatch(pattern, checked) ? undefined : `You have no ${right} permission on ${quote(checked)}.`;
}

/**
 * @param {string} pattern
 * @param {string} name
 */
function mayMatch(pattern, name) {
  try {
    return new RegExp(pattern, "u").test(name);
  } catch {
    return true; // the node's dialect is the wider one
  }
}
