// Why what a page shows may not be so. Every live answer on the page adds its reasons, so no page has to ask.
import { useEffect, useLayoutEffect, useState } from "../third_party/preact.min.js";
import { asFailure, request } from "./api.js";
import { Store } from "./store.js";

const probeInterval = 1000;
const probeTimeout = 3000;

/**
 * @typedef {object} Doubt
 * @property {boolean} outdated a newer answer should be here by now
 * @property {boolean} cutOff the serving node is out of touch with a majority
 * @property {string[]} missing the nodes whose part is lacking
 */

/** @type {Set<Doubt>} */
const reasons = new Set();

/** The reasons of all answers on the page, together. */
export const doubt = new Store(/** @type {Doubt} */ ({ outdated: false, cutOff: false, missing: [] }));

function addUp() {
  const all = [...reasons];
  const sum = {
    outdated: all.some(({ outdated }) => outdated),
    cutOff: all.some(({ cutOff }) => cutOff),
    missing: [...new Set(all.flatMap(({ missing }) => missing))].sort(),
  };
  if (JSON.stringify(sum) !== JSON.stringify(doubt.value)) doubt.set(sum);
}

/**
 * A hook that adds a reason to the page's, for as long as its component is shown.
 * @param {Partial<Doubt>} given
 */
export function useDoubt({ outdated = false, cutOff = false, missing = [] }) {
  useLayoutEffect(() => {
    const reason = { outdated, cutOff, missing };
    reasons.add(reason);
    addUp();
    return () => {
      reasons.delete(reason);
      addUp();
    };
  }, [outdated, cutOff, JSON.stringify(missing)]);
}

/**
 * Tells whether nothing on the page can be taken for the present state.
 * @param {Doubt} doubt
 */
export const isStale = ({ outdated, cutOff }) => outdated || cutOff;

/**
 * A hook that tells whether the serving node has stopped answering. It asks for something that takes
 * the node no work and waits for no other node, so one that is merely busy with a long list passes.
 */
export function useSilence() {
  const [silent, setSilent] = useState(false);
  useEffect(() => {
    let asking = false;
    const probe = async () => {
      if (asking || document.hidden) return;
      asking = true;
      const status = await request("GET", "auth", { signal: AbortSignal.timeout(probeTimeout) }).then(
        (response) => response.status,
        (thrown) => asFailure(thrown).status,
      );
      asking = false;
      setSilent(status === 0 || status >= 502); // a proxy answers for a node that does not
    };
    const timer = setInterval(probe, probeInterval);
    return () => clearInterval(timer);
  }, []);
  useDoubt({ outdated: silent });
  return silent;
}
