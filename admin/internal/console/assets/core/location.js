/** @import { Query } from "./api.js" */
import { exchangeSegment, withQuery } from "./api.js";
import { Store } from "./store.js";

/** The view that the URL's fragment names: #/queues/%2F/orders/messages?state=delayed */
export const place = new Store(readLocation());

addEventListener("hashchange", () => place.set(readLocation()));

function readLocation() {
  const [, path, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { path, segments: path.split("/").filter(Boolean).map(decode), query: new URLSearchParams(query) };
}

/** @param {string} segment */
function decode(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment; // typed by hand, with a bare %
  }
}

/** @param {string[]} segments */
export const href = (...segments) => `#/${segments.map(encodeURIComponent).join("/")}`;

/**
 * @param {"queue" | "exchange"} kind
 * @param {string} vhost
 * @param {string} name
 * @param {string[]} tab
 */
export const hrefOf = (kind, vhost, name, ...tab) => href(`${kind}s`, vhost, exchangeSegment(name), ...tab);

/**
 * The URL that traces a message, by its message ID if it has one. There is none for a message with neither ID.
 * @param {string} vhost
 * @param {import("./types").Identified} message
 */
export function traceOf(vhost, { message_id, correlation_id }) {
  if (!message_id && !correlation_id) return undefined;
  return withQuery(href("trace"), { vhost, ...(message_id ? { message_id } : { correlation_id }) });
}

/** @param {string} target */
export const go = (target) => void (location.hash = target);

/** @param {string} name */
export const param = (name) => place.value.query.get(name) ?? "";

/**
 * Changes some of the view's parameters, without a step in the browser's history.
 * @param {Query} changes
 */
export function setParams(changes) {
  const { path, query } = place.value;
  history.replaceState(null, "", withQuery(`#/${path}`, { ...Object.fromEntries(query), ...changes }));
  place.set(readLocation());
}
