import { html } from "../third_party/preact.min.js";
import { capitalize } from "../core/format.js";
import { Store } from "../core/store.js";
import { readable } from "../core/wording.js";
import { toneIcon } from "./parts.js";

const shownFor = 5000;
const latest = new Store(/** @type {{ text: string, tone: "good" | "info" } | undefined} */ (undefined));
let timer = 0;

/**
 * Tells of something briefly, without asking for an answer.
 * @param {string} text
 * @param {"good" | "info"} [tone]
 */
export function toast(text, tone = "good") {
  latest.set({ text, tone });
  clearTimeout(timer);
  timer = setTimeout(() => latest.set(undefined), shownFor);
}

export function Toast() {
  const shown = latest.use();
  return html`
    <div role="status">${shown && html`<div class="toast">${toneIcon(shown.tone)}<span>${capitalize(readable(shown.text))}</span></div>`}</div>`;
}
