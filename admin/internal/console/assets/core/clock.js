// The node's clock. Ages and countdowns are differences from times that a node gave, and the browser's clock may be wrong.

/** The header Date is cut to whole seconds. */
const resolution = 1000;

/** What to add to the browser's clock. */
let offset = 0;

/** The time on the node, in milliseconds since 1970. */
export const now = () => Date.now() + offset;

/**
 * Corrects the clock by the least that makes it agree with an answer, so a browser whose clock is right keeps its precision.
 * @param {string | null} date the answer's header Date
 * @param {number} sent when the request left, by performance.now()
 */
export function setClock(date, sent) {
  const earliest = Date.parse(date ?? "");
  if (Number.isNaN(earliest)) return;
  const latest = earliest + resolution + Math.ceil(performance.now() - sent);
  const believed = now();
  offset += Math.min(Math.max(believed, earliest), latest) - believed;
}
