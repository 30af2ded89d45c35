import { html, useEffect, useRef, useState } from "../third_party/preact.min.js";
import { asFailure, get, read, request } from "../core/api.js";
import { beginSignOn, identify, logoutCaveat, refusal } from "../core/signon.js";
import { field, input, submitting } from "../ui/controls.js";
import { notice, sentence } from "../ui/parts.js";

/** @typedef {{ oauth_enabled?: boolean, oauth_disable_basic_auth?: boolean }} Settings */

/** @param {{ expired: boolean }} props */
export function Login({ expired }) {
  const element = useRef(/** @type {HTMLFormElement | null} */ (null));
  const [busy, setBusy] = useState(false);
  const [settings, setSettings] = useState(/** @type {Settings} */ ({}));
  const refused = refusal.use();
  const caveat = logoutCaveat.use();
  const farewell = caveat
    ? notice("warn", "You are logged out of this browser.", sentence(caveat))
    : expired && notice("info", "Your session has ended.", "Log in to go on where you were.");
  useEffect(() => {
    document.title = "Log in · Warren";
    if (document.activeElement === document.body) element.current?.querySelector("input")?.focus();
    /** @type {Promise<Settings>} */ (get("auth")).then(setSettings, () => {}); // a login would say what is wrong
    return () => {
      refusal.set("");
      logoutCaveat.set("");
    };
  }, []);

  /** @param {() => Promise<void>} way */
  async function attempt(way) {
    setBusy(true);
    await way().catch((thrown) => refusal.set(asFailure(thrown).message));
    setBusy(false);
  }

  /** @param {FormData} form */
  const logIn = (form) =>
    attempt(async () => identify(await read(await request("POST", "login", { body: Object.fromEntries(form) }))));

  return html`
    <main class="login">
      <form class="card" ref=${element} onSubmit=${submitting(logIn)}>
        <img src="logo.svg" alt="" />
        <h1>Log in to Warren</h1>
        ${refused ? notice("bad", sentence(refused)) : farewell}
        ${
          settings.oauth_enabled &&
          html`<button type="button" class="button primary" onClick=${() => attempt(beginSignOn)}>Use single sign-on</button>`
        }
        ${
          !settings.oauth_disable_basic_auth &&
          html`
            ${field("Username", input({ name: "username", autocomplete: "username", required: true }))}
            ${field("Password", input({ name: "password", type: "password", autocomplete: "current-password", required: true }))}
            <button class=${settings.oauth_enabled ? "button" : "button primary"} aria-busy=${busy}>Log in</button>`
        }
      </form>
    </main>`;
}
