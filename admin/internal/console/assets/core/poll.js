/** @import { Failure } from "./api.js" */
import { useEffect, useState } from "../third_party/preact.min.js";
import { asFailure, read, request, revision } from "./api.js";

const defaultInterval = 3000;
const defaultTimeout = 20_000;
/** A slow answer is asked for less often, so that an open page keeps a node busy for a fifth of the time at most. */
const restPerWork = 4;
const maxRest = 15_000;

/**
 * @template T
 * @typedef {object} Polled
 * @property {T} [data] the latest answer, which outlasts a node's silence
 * @property {Failure} [error]
 * @property {Headers} [headers]
 */

/**
 * A hook that keeps an answer of the API fresh while the tab is visible. When only the path's query
 * changes, the old answer stays until the new one is here, so that a list does not flicker as one types.
 * @template T
 * @param {string | false} path false to ask nothing
 * @param {{ every?: number, timeout?: number, body?: object }} [options] every 0 asks only once and after a change; a body is posted
 * @returns {Polled<T>}
 */
export function usePoll(path, { every = defaultInterval, timeout = defaultTimeout, body } = {}) {
  const subject = path && path.split("?")[0];
  const [state, setState] = useState(/** @type {Polled<T> & { subject?: string | false }} */ ({}));

  useEffect(() => {
    if (!path) return;
    const left = new AbortController();
    let timer = 0;
    const whenVisible = () => {
      if (document.hidden) document.addEventListener("visibilitychange", ask, { once: true, signal: left.signal });
      else ask();
    };
    const ask = async () => {
      const started = performance.now();
      const signal = AbortSignal.any([left.signal, AbortSignal.timeout(timeout)]);
      try {
        const response = await request(body ? "POST" : "GET", path, { body, signal });
        /** @type {T} */
        const data = await read(response);
        if (!left.signal.aborted) setState({ subject, data, headers: response.headers });
      } catch (thrown) {
        if (left.signal.aborted) return;
        const error = asFailure(thrown);
        setState((old) => ({ ...(error.status === 0 && old.subject === subject && old), subject, error }));
      }
      const rest = Math.min(maxRest, restPerWork * (performance.now() - started));
      if (every && !left.signal.aborted) timer = setTimeout(whenVisible, Math.max(every, rest));
    };
    ask();
    return () => {
      left.abort();
      clearTimeout(timer);
    };
  }, [path, every, JSON.stringify(body), revision.use()]);

  return state.subject === subject ? state : {};
}
