/** @import { View } from "../core/types" */
import { h, html, useLayoutEffect, useRef, useState } from "../third_party/preact.min.js";
import { asFailure, refresh, request } from "../core/api.js";
import { quote } from "../core/format.js";
import { go } from "../core/location.js";
import { Store } from "../core/store.js";
import { button, submitting } from "./controls.js";
import { notice, sentence } from "./parts.js";
import { toast } from "./toast.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {View} body
 * @property {string} confirm the label of the button
 * @property {boolean} [danger]
 * @property {(form: FormData) => Promise<View>} submit
 *   A string closes the dialog and is told in a toast. Other results are shown in it, and so is what it throws.
 * @property {{ label: string, run: (form: FormData) => Promise<Forecast> }} [dryRun]
 *   It runs when the dialog opens, and by its own button. Only the fields that it has seen can be confirmed.
 */

/** @typedef {{ view: View, confirm?: string }} Forecast confirm labels the button, and is absent if there is nothing to do */

const open = new Store(/** @type {Question | undefined} */ (undefined));

/** @param {Question} question */
export const ask = (question) => open.set(question);

export const dismiss = () => open.set(undefined);

/**
 * Asks before deleting what is at a path of the API.
 * @param {{ kind: string, name: string, path: string, loses: View, then?: string }} target
 *   loses says what goes with it, and then is the URL to go to afterwards
 */
export function askToDelete({ kind, name, path, loses, then }) {
  ask({
    title: `Delete ${kind} ${quote(name)}?`,
    body: html`<p>${loses}</p>`,
    confirm: `Delete ${kind}`,
    danger: true,
    async submit() {
      await request("DELETE", path);
      if (then) go(then);
      return `Deleted ${kind} ${quote(name)}.`;
    },
  });
}

/**
 * Throws if there is something at a path of the API, where a PUT from a form for a new one would overwrite it.
 * @param {string} kind
 * @param {string} name
 * @param {string} path
 */
export async function refuseIfTaken(kind, name, path) {
  const found = await request("GET", path).catch((thrown) => {
    if (asFailure(thrown).status !== 404) throw thrown;
  });
  if (found) throw new Error(`The ${kind} ${quote(name)} exists already. Edit it, or choose another name.`);
}

export function Dialogs() {
  const question = open.use();
  return question ? h(Dialog, { key: question.title, question }) : null;
}

/** @param {{ question: Question }} props */
function Dialog({ question }) {
  const { dryRun } = question;
  const element = useRef(/** @type {HTMLDialogElement | null} */ (null));
  const [busy, setBusy] = useState(false);
  const [outcome, setOutcome] = useState(/** @type {View} */ (null));
  const [forecast, setForecast] = useState(/** @type {Forecast | undefined} */ (undefined));
  /** It grows with each edit and dry run, so that a late answer is not taken for that of other fields. */
  const version = useRef(0);
  const fields = () => new FormData(element.current?.querySelector("form") ?? undefined);

  // The browser keeps the focus inside, and gives it back on close.
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    foresee(fields());
    return () => dialog?.close();
  }, []);

  function edited() {
    version.current++;
    setForecast(undefined);
  }

  /** @param {FormData} form */
  async function foresee(form) {
    if (!dryRun) return;
    const asked = ++version.current;
    setOutcome(null);
    setForecast({ view: notice("plain", "Counting…") });
    const answer = await dryRun
      .run(form)
      .catch((thrown) => ({ view: notice("bad", sentence(asFailure(thrown).message)) }));
    if (asked === version.current) setForecast(answer);
  }

  /** @param {FormData} form */
  async function submit(form) {
    if (busy) return;
    setBusy(true);
    setOutcome(null);
    try {
      const result = await question.submit(form);
      if (typeof result === "string") {
        toast(result);
        if (open.value === question) dismiss();
      } else setOutcome(result);
    } catch (thrown) {
      const { status, message } = asFailure(thrown);
      setOutcome(notice("bad", sentence(message), status === 0 && "It may have been done all the same."));
    }
    setForecast(undefined);
    setBusy(false);
    refresh();
  }

  // With a dry run, Enter starts that, and never the real thing.
  return html`
    <dialog ref=${element} aria-labelledby="dialog-title" onClose=${() => open.value === question && dismiss()}>
      <form onSubmit=${submitting(dryRun ? foresee : submit)} onInput=${edited}>
        <h2 id="dialog-title">${question.title}</h2>
        <div class="stack">${question.body}</div>
        ${outcome ?? forecast?.view}
        <footer>
          ${button({ label: outcome ? "Close" : "Cancel", onClick: dismiss })}
          ${dryRun && html`<button class="button ${forecast ? "" : "primary"}">${dryRun.label}</button>`}
          <button
            type=${dryRun ? "button" : "submit"}
            class="button ${question.danger ? "destroy" : "primary"}"
            disabled=${dryRun && !forecast?.confirm}
            aria-busy=${busy}
            onClick=${dryRun && (() => submit(fields()))}
          >
            ${forecast?.confirm ?? question.confirm}
          </button>
        </footer>
      </form>
    </dialog>`;
}
