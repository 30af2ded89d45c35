/** @import { View } from "../core/types" */
import { h, html, useLayoutEffect, useRef, useState } from "../third_party/preact.min.js";
import { asFailure, refresh, request } from "../core/api.js";
import { quote } from "../core/format.js";
import { go } from "../core/location.js";
import { usePoll } from "../core/poll.js";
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
 * @property {DryRun} [dryRun]
 */

/**
 * @typedef {object} DryRun It runs when the dialog opens, and by its own button. Only the fields that it has seen can be confirmed.
 * @property {string} label
 * @property {(form: FormData) => Promise<Forecast>} run
 * @property {boolean} [live] it is cheap, so it also runs after each edit, and again and again
 */

/**
 * @typedef {object} Forecast
 * @property {View} view
 * @property {string} [confirm] labels the button, and is absent if there is nothing to do
 * @property {boolean} [danger]
 */

const liveInterval = 1000;
const typingPause = 300;
/** A slow dry run is repeated less often. */
const restPerWork = 4;
/** A forecast is withdrawn when the next takes this long. */
const outdatedAfter = 5000;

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
 * Saves a form. That for a new thing overwrites nothing, and that for an edit does not bring back what has been deleted.
 * @param {{ what: string, path: string, isNew: boolean }} target what is its kind and its quoted name
 * @param {object} body
 */
export async function save({ what, path, isNew }, body) {
  await request("PUT", path, { body, headers: { [isNew ? "If-None-Match" : "If-Match"]: "*" } }).catch((thrown) => {
    if (asFailure(thrown).status !== 412) throw thrown;
    throw new Error(
      isNew
        ? `The ${what} exists already. Edit it, or choose another name.`
        : `The ${what} has been deleted meanwhile, so nothing was saved.`,
    );
  });
}

/**
 * A part of a dialog that follows an answer of the API.
 * @template T
 * @param {string} path
 * @param {(data: T | undefined) => View} show gets nothing while there is no current answer
 * @param {T} [first] what the page knows already
 * @returns {View}
 */
export const live = (path, show, first) => h(Live, { path, show: (data) => show(/** @type {T} */ (data)), first });

/** @param {{ path: string, show: (data: unknown) => View, first: unknown }} props */
function Live({ path, show, first }) {
  const { data = first, error } = usePoll(path, { every: liveInterval });
  return show(error ? undefined : data);
}

export function Dialogs() {
  const question = open.use();
  return question ? h(Dialog, { key: question.title, question }) : null;
}

/**
 * A hook that keeps a dry run's forecast in step with the fields of a form.
 * @param {DryRun | undefined} dryRun
 * @param {{ current: HTMLFormElement | null }} form
 * @param {() => void} onStart
 */
function useForecast(dryRun, form, onStart) {
  const [forecast, setForecast] = useState(/** @type {Forecast | undefined} */ (undefined));
  /** version grows with each edit and dry run, so that a late answer is not taken for that of other fields. */
  const state = useRef({ version: 0, timer: 0, fields: "" }).current;
  const fields = () => new FormData(form.current ?? undefined);
  const showCounting = () => setForecast({ view: notice("plain", "Counting…") });

  function stop() {
    clearTimeout(state.timer);
    state.version++;
  }

  async function update() {
    if (!dryRun) return;
    stop();
    const [asked, started] = [state.version, performance.now()];
    state.timer = setTimeout(showCounting, outdatedAfter);
    const answer = await dryRun
      .run(fields())
      .catch((thrown) => ({ view: notice("bad", sentence(asFailure(thrown).message)) }));
    if (asked !== state.version) return;
    clearTimeout(state.timer);
    setForecast(answer);
    if (dryRun.live) updateAfter(Math.max(liveInterval, restPerWork * (performance.now() - started)));
  }

  /** @param {number} rest */
  function updateAfter(rest) {
    state.timer = setTimeout(() => (document.hidden ? updateAfter(liveInterval) : update()), rest);
  }

  function start() {
    if (!form.current?.checkValidity()) return;
    onStart();
    showCounting();
    update();
  }

  function noticeEdit() {
    const now = JSON.stringify([...fields()]);
    if (now === state.fields) return;
    state.fields = now;
    stop();
    setForecast(undefined);
    if (dryRun?.live) state.timer = setTimeout(start, typingPause);
  }

  useLayoutEffect(() => {
    if (!dryRun || !form.current) return;
    noticeEdit();
    start();
    // Adding or removing a row of fields is an edit that sends no event.
    const rows = new MutationObserver(noticeEdit);
    rows.observe(form.current, { childList: true, subtree: true });
    form.current.addEventListener("input", noticeEdit);
    return () => {
      rows.disconnect();
      stop();
    };
  }, []);

  return { forecast, start, stop, forget: () => setForecast(undefined) };
}

/** @param {{ question: Question }} props */
function Dialog({ question }) {
  const { dryRun } = question;
  const element = useRef(/** @type {HTMLDialogElement | null} */ (null));
  const form = useRef(/** @type {HTMLFormElement | null} */ (null));
  const [busy, setBusy] = useState(false);
  const [outcome, setOutcome] = useState(/** @type {View} */ (null));

  // The browser keeps the focus inside, and gives it back on close.
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    return () => dialog?.close();
  }, []);
  const { forecast, start, stop, forget } = useForecast(dryRun, form, () => setOutcome(null));

  /** @param {FormData} fields */
  async function submit(fields) {
    if (busy) return;
    stop();
    setBusy(true);
    setOutcome(null);
    try {
      const result = await question.submit(fields);
      if (typeof result === "string") {
        toast(result);
        if (open.value === question) dismiss();
      } else setOutcome(result);
    } catch (thrown) {
      const { status, message } = asFailure(thrown);
      setOutcome(notice("bad", sentence(message), status === 0 && "It may have been done all the same."));
    }
    forget();
    setBusy(false);
    refresh();
  }

  // An answer that appears or grows must not cover the field that is being typed in.
  useLayoutEffect(() => {
    const fields = form.current?.querySelector(".dialog-question");
    const resized = new ResizeObserver(() => fields?.querySelector(":focus")?.scrollIntoView({ block: "nearest" }));
    if (fields) resized.observe(fields);
    return () => resized.disconnect();
  }, []);

  // With a dry run, Enter starts that, and never the real thing.
  const answer = outcome ?? forecast?.view;
  return html`
    <dialog ref=${element} aria-labelledby="dialog-title" onClose=${() => open.value === question && dismiss()}>
      <form ref=${form} onSubmit=${submitting(dryRun ? start : submit)}>
        <div class="dialog-question stack">
          <h2 id="dialog-title">${question.title}</h2>
          ${question.body}
        </div>
        ${answer && html`<div class="dialog-answer stack">${answer}</div>`}
        <footer>
          ${button({ label: outcome ? "Close" : "Cancel", onClick: dismiss })}
          ${dryRun && html`<button class="button ${forecast ? "" : "primary"}">${dryRun.label}</button>`}
          <button
            type=${dryRun ? "button" : "submit"}
            class="button ${question.danger || forecast?.danger ? "destroy" : "primary"}"
            disabled=${dryRun && !forecast?.confirm}
            aria-busy=${busy}
            onClick=${dryRun && (() => submit(new FormData(form.current ?? undefined)))}
          >
            ${forecast?.confirm ?? question.confirm}
          </button>
        </footer>
      </form>
    </dialog>`;
}
