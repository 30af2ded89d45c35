// Single sign-on. The node talks to the provider and keeps the tokens, so the page only comes and goes.
/** @import { Identity } from "./types" */
import { useEffect } from "../third_party/preact.min.js";
import { asFailure, read, request, session } from "./api.js";
import { Store } from "./store.js";

/** Why the latest login has failed, or "". */
export const refusal = new Store("");

/** What the latest logout has left undone, or "". */
export const logoutCaveat = new Store("");

/** The node itself gives up on the cluster sooner. */
const logoutTimeout = 8000;

/**
 * Takes the node's word for who is logged in. The rest of the API knows a user by the name of its owner.
 * @param {Identity} identity
 */
export const identify = (identity) => session.set({ ...identity, name: identity.owner ?? identity.name });

/**
 * Asks the node for an address at the provider.
 * @param {string} path
 */
async function providerUrl(path) {
  const body = { console_url: new URL(".", location.href).href };
  /** @type {{ url: string }} */
  const { url } = await read(await request("POST", path, { body }));
  return url;
}

export async function beginSignOn() {
  const url = await providerUrl("sign-on");
  sessionStorage.setItem("sign-on-place", location.hash);
  location.assign(url);
}

/** Finishes a sign-on if the browser has just come back from the provider, and returns to where the user was. */
export async function finishSignOn() {
  const query = sessionStorage.getItem("sign-on-answer");
  if (query === null) return;
  sessionStorage.removeItem("sign-on-answer");
  location.replace(sessionStorage.getItem("sign-on-place") || "#/");
  const { code, state, error, error_description: description } = Object.fromEntries(new URLSearchParams(query));
  try {
    if (error) throw new Error(`The provider has refused: ${(description ?? error).slice(0, 200)}`);
    identify(await read(await request("POST", "sign-on-finish", { body: { code, state } })));
  } catch (thrown) {
    refusal.set(asFailure(thrown).message);
  }
}

/**
 * A hook that renews a token before it runs out. Each tab picks a moment of its own, since a provider may take a
 * refresh token only once, and the first renewal moves the others' moments.
 * @param {Identity | undefined} identity
 * @param {() => void} renewed
 */
export function useRenewal(identity, renewed) {
  useEffect(() => {
    if (identity?.expires_in_ms === undefined) return;
    const hour = 3_600_000;
    const renew = () => request("POST", "sign-on-renew").then(renewed, () => {}); // or else the session ends in its time
    const timer = setTimeout(renew, Math.min(identity.expires_in_ms, hour) * (0.4 + 0.3 * Math.random()));
    return () => clearTimeout(timer);
  }, [identity?.expires]);
}

/** Ends the session, and that at the provider too: otherwise the next person at this browser would be let in. */
export async function endSession() {
  const signedOn = typeof session.value === "object" && session.value.source === "oauth2";
  await request("POST", "logout", { signal: AbortSignal.timeout(logoutTimeout) }).catch((thrown) => {
    const failure = asFailure(thrown);
    if (failure.kind !== "logout_incomplete") throw failure;
    logoutCaveat.set(failure.message);
  });
  const url = signedOn && (await providerUrl("sign-on-logout").catch(() => ""));
  if (url) location.assign(url);
  else session.set("anonymous");
}
