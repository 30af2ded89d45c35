/** @import { Failure } from "./api.js" */
import { useEffect, useState } from "../third_party/preact.min.js";
import { asFailure, missingNodes, read, request, revision } from "./api.js";
import { useDoubt } from "./doubt.js";

const defaultInterval = 3000;
const defaultTimeout = 20_000;
/** A slow answer is asked for less often, so that an open page keeps a node busy for a fifth of the time at most. */
const restPerWork = 4;
const maxRest = 15_000;
/** An answer is outdated when the next has taken twice as long as it did, and this much more. */
const grace = 4000;
/** A browser opens six connections to a node. The rest are kept free for changes, and for the probe of the node. */
const maxUnderWay = 4;

let underWay = 0;
/** @type {(() => void)[]} */
const waiting = [];

/**
 * Runs a request when its turn has come.
 * @template T
 * @param {() => Promise<T>} run
 */
async function inTurn(run) {
  if (underWay < maxUnderWay) underWay++;
  else await /** @type {Promise<void>} */ (new Promise((go) => waiting.push(go)));
  try {
    return await run();
  } finally {
    const next = waiting.shift();
    if (next) next();
    else underWay--;
  }
}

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
 * An answer that is outdated, or lacks a node's part, puts the page in doubt.
 * @template T
 * @param {string | false} path false to ask nothing
 * @param {{ every?: number, timeout?: number, body?: object }} [options] every 0 asks only once and after a change; a body is posted
 * @returns {Polled<T>}
 */
export function usePoll(path, { every = defaultInterval, timeout = defaultTimeout, body } = {}) {
  const subject = path && path.split("?")[0];
  const [state, setState] = useState(/** @type {Polled<T> & { subject?: string | false, expires?: number }} */ ({}));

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
      /** @type {Polled<T>} */
      const answer = await inTurn(async () => {
        const response = await request(body ? "POST" : "GET", path, { body, signal });
        return { data: /** @type {T} */ (await read(response)), headers: response.headers };
      }).catch((thrown) => ({ error: asFailure(thrown) }));
      if (left.signal.aborted) return;

      const took = performance.now() - started;
      const cutOff = answer.headers?.has("Warren-Stale");
      // The page stays in doubt until each of its answers is sound again, so none is left for long.
      const troubled = cutOff || answer.error || missingNodes(answer.headers).length;
      // A node that is cut off is slow for waiting, not for working.
      const earned = cutOff ? 0 : Math.min(maxRest, restPerWork * took);
      const rest = Math.max(troubled ? Math.min(every, defaultInterval) : every, earned);
      const expires = performance.now() + rest + 2 * took + grace;
      setState((old) =>
        answer.error?.status === 0 && old.subject === subject ? { ...old, ...answer } : { ...answer, subject, expires },
      );
      if (every) timer = setTimeout(whenVisible, rest);
    };
    ask();
    return () => {
      left.abort();
      clearTimeout(timer);
    };
  }, [path, every, JSON.stringify(body), revision.use()]);

  const polled = state.subject === subject ? state : {};
  const live = every ? polled : {};
  const expired = usePassed(live.expires);
  useDoubt({
    outdated: live.data !== undefined && (expired || Boolean(live.error)),
    cutOff: live.headers?.has("Warren-Stale"),
    missing: missingNodes(live.headers),
  });
  return polled;
}

/**
 * A hook that tells whether a moment has passed.
 * @param {number | undefined} moment by performance.now()
 */
function usePassed(moment) {
  const [passed, setPassed] = useState(0);
  useEffect(() => {
    if (moment === undefined) return;
    const timer = setTimeout(() => setPassed(moment), moment - performance.now());
    return () => clearTimeout(timer);
  }, [moment]);
  return passed === moment;
}
