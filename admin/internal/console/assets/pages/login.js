import { html, useEffect, useRef, useState } from "../third_party/preact.min.js";
import { asFailure, read, request, session } from "../core/api.js";
import { field, input, submitting } from "../ui/controls.js";
import { notice, sentence } from "../ui/parts.js";

/** @param {{ expired: boolean }} props */
export function Login({ expired }) {
  const element = useRef(/** @type {HTMLFormElement | null} */ (null));
  const [busy, setBusy] = useState(false);
  const [refusal, setRefusal] = useState("");
  useEffect(() => {
    document.title = "Log in · Warren";
    if (document.activeElement === document.body) element.current?.querySelector("input")?.focus();
  }, []);

  /** @param {FormData} form */
  async function logIn(form) {
    setBusy(true);
    try {
      session.set(await read(await request("POST", "login", { body: Object.fromEntries(form) })));
    } catch (thrown) {
      setRefusal(asFailure(thrown).message);
      setBusy(false);
    }
  }

  return html`
    <main class="login">
      <form class="card" ref=${element} onSubmit=${submitting(logIn)}>
        <img src="logo.svg" alt="" />
        <h1>Log in to Warren</h1>
        ${
          refusal
            ? notice("bad", sentence(refusal))
            : expired && notice("info", "Your session has ended.", "Log in to go on where you were.")
        }
        ${field("Username", input({ name: "username", autocomplete: "username", required: true }))}
        ${field("Password", input({ name: "password", type: "password", autocomplete: "current-password", required: true }))}
        <button class="button primary" aria-busy=${busy}>Log in</button>
      </form>
    </main>`;
}
