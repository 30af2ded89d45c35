/** @import { Identity } from "./types" */
import { setClock } from "./clock.js";
import { parse } from "./json.js";
import { Store } from "./store.js";

/** Who is logged in, or why nobody is. */
export const session = new Store(/** @type {Identity | "unknown" | "anonymous" | "expired"} */ ("unknown"));

/** It counts the changes made from this page, so that what is shown can follow at once. */
export const revision = new Store(0);

export const refresh = () => revision.set(revision.value + 1);

export class Failure extends Error {
  /**
   * @param {number} status 0 if the node gave no answer
   * @param {string} reason
   * @param {{ kind?: string, missing?: string[] }} [more] the API's word for the error, and the nodes that it has not heard
   */
  constructor(status, reason, { kind = "", missing = [] } = {}) {
    super(reason);
    this.status = status;
    this.kind = kind;
    this.missing = missing;
  }
}

/**
 * @param {unknown} thrown by the browser
 * @returns {never}
 */
function noAnswer(thrown) {
  const late = thrown instanceof DOMException && thrown.name === "TimeoutError";
  throw new Failure(0, late ? "The node has not answered in time." : "The node does not answer.");
}

/**
 * The nodes whose part an answer lacks.
 * @param {Headers | undefined} headers
 */
export const missingNodes = (headers) =>
  headers?.get("Warren-Missing-Nodes")?.split(/, ?/).map(decodeURIComponent) ?? [];

/** @param {unknown} thrown */
export const asFailure = (thrown) =>
  thrown instanceof Failure ? thrown : new Failure(400, thrown instanceof Error ? thrown.message : String(thrown));

/**
 * A template tag that encodes each value as one segment of a path of the API.
 * A browser would fold the segments . and .. away, so the API takes them after an equals sign.
 * @param {TemplateStringsArray} parts
 * @param {(string | number)[]} names
 */
export function at(parts, ...names) {
  return String.raw(parts, ...names.map((name) => encodeURIComponent(name).replace(/^\.\.?$/, "=$&")));
}

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/**
 * Adds to a path those parameters that are set.
 * @param {string} path
 * @param {Query} query
 */
export function withQuery(path, query) {
  const set = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return set.length ? `${path}${path.includes("?") ? "&" : "?"}${new URLSearchParams(set)}` : path;
}

/**
 * The list of one vhost, or that of all.
 * @param {string} list
 * @param {string} vhost
 */
export const inVhost = (list, vhost) => (vhost ? list + at`/${vhost}` : list);

/**
 * An exchange's name in a path, where it cannot be empty.
 * @param {string} name
 */
export const exchangeSegment = (name) => name || "amq.default";

/** @typedef {{ body?: object, headers?: Record<string, string>, signal?: AbortSignal }} Options */

/**
 * Calls the API, and throws a Failure unless it succeeds. A file is sent as its bytes, and any other body as JSON.
 * @param {string} method
 * @param {string} path
 * @param {Options} [options]
 */
export async function request(method, path, { body, headers, signal } = {}) {
  const sent = performance.now();
  const response = await fetch(`api/${path}`, {
    method,
    signal,
    headers: { "X-Requested-With": "XMLHttpRequest", "Content-Type": "application/json", ...headers },
    body: body instanceof Blob ? body : JSON.stringify(body),
  }).catch(noAnswer);
  setClock(response.headers.get("Date"), sent);
  if (response.ok) return response;

  /** @type {{ error?: string, reason?: string, detail?: string }} */
  const { error, reason, detail } = await response.json().catch(() => ({})); // a proxy's errors are not JSON
  if (error === "login_required" && typeof session.value === "object") session.set("expired");
  const message = detail ?? reason ?? `The answer was ${response.status} ${response.statusText}.`;
  throw new Failure(response.status, message, { kind: error, missing: missingNodes(response.headers) });
}

/**
 * Reads an answer, which the caller knows to be a T.
 * @template T
 * @param {Response} response
 */
export const read = async (response) => /** @type {T} */ (parse(await response.text().catch(noAnswer)));

/**
 * @template T
 * @param {string} path
 * @returns {Promise<T>}
 */
export const get = async (path) => read(await request("GET", path));
