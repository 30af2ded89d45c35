// Buttons and form fields. A field keeps its own value, so that drawing it again never undoes what was typed.
/** @import { View } from "../core/types" */
/** @import { Icon } from "./parts.js" */
import { html } from "../third_party/preact.min.js";
import { visibleName } from "../core/format.js";
import { icon } from "./parts.js";
import { toast } from "./toast.js";

/**
 * @typedef {object} Button
 * @property {string} label
 * @property {() => void} onClick
 * @property {Icon} [icon]
 * @property {"primary" | "danger" | "quiet" | "bare"} [kind] a bare one shows only its icon
 * @property {string} [forbidden] why it cannot be used. It can still be reached and pressed, and then says so
 * @property {boolean} [disabled]
 */

/** @param {Button} options */
export const button = ({ label, onClick, icon: picture, kind, forbidden, disabled }) => html`
  <button
    type="button"
    class="button ${kind ?? ""}"
    disabled=${disabled}
    aria-disabled=${forbidden ? "true" : undefined}
    aria-label=${kind === "bare" ? label : undefined}
    title=${forbidden ?? (kind === "bare" ? label : "")}
    onClick=${() => (forbidden ? toast(forbidden, "info") : onClick())}
  >
    ${picture && icon(picture)}${kind !== "bare" && label}
  </button>`;

/**
 * @param {string} href
 * @param {string} label
 * @param {Icon} [picture]
 */
export const linkButton = (href, label, picture) =>
  html`<a class="button" href=${href}>${picture && icon(picture)}${label}</a>`;

/**
 * A few choices, of which one holds.
 * @template {string} T
 * @param {string} label
 * @param {[T, View][]} choices
 * @param {T} chosen
 * @param {(choice: T) => void} choose
 */
export const segments = (label, choices, chosen, choose) => html`
  <div class="segments" role="group" aria-label=${label}>
    ${choices.map(
      ([choice, text]) =>
        html`<button type="button" aria-pressed=${choice === chosen} onClick=${() => choose(choice)}>${text}</button>`,
    )}
  </div>`;

/**
 * @typedef {object} Input
 * @property {string} [name]
 * @property {string} [value] the first one
 * @property {string} [label] for a control that no field labels
 * @property {(value: string) => void} [onInput]
 * @property {boolean} [required]
 */

/** @param {Input} options */
const common = ({ name, label, onInput, required }) => ({
  name,
  required,
  "aria-label": label,
  onInput: (/** @type {{ currentTarget: { value: string } }} */ event) => onInput?.(event.currentTarget.value),
});

/** @param {Input & { type?: string, placeholder?: string, list?: string, autocomplete?: string, readOnly?: boolean, step?: string }} options */
export const input = (options) => html`
  <input
    ...${common(options)}
    type=${options.type ?? "text"}
    defaultValue=${options.value}
    placeholder=${options.placeholder}
    list=${options.list}
    step=${options.step}
    readOnly=${options.readOnly}
    autocomplete=${options.autocomplete ?? "off"}
    autocapitalize="off"
    spellcheck=${false}
  />`;

/** @param {Input} options */
export const textarea = (options) => html`<textarea ...${common(options)} rows="6" spellcheck=${false}></textarea>`;

/**
 * @param {Input} options
 * @param {(string | [string, string])[]} choices values, or values with their labels
 */
export const select = (options, choices) => html`
  <select ...${common(options)}>
    ${choices.map((choice) => {
      const [value, text] = typeof choice === "string" ? [choice, choice] : choice;
      return html`<option key=${value} value=${value} selected=${value === options.value}>${visibleName(text)}</option>`;
    })}
  </select>`;

/**
 * @param {string} label
 * @param {View} control
 * @param {View} [help]
 */
export const field = (label, control, help) => html`
  <div class="field"><label><span>${label}</span>${control}</label>${help && html`<small>${help}</small>`}</div>`;

/** @param {View[]} fields */
export const fieldRow = (...fields) => html`<div class="field-row">${fields}</div>`;

/** @param {{ name: string, value?: string, label: string, help?: string, checked?: boolean }} options */
export const checkbox = ({ name, value = "on", label, help, checked }) => html`
  <label class="check">
    <input type="checkbox" name=${name} value=${value} defaultChecked=${checked} />
    <span>${label}${help && html`<small>${help}</small>`}</span>
  </label>`;

/**
 * @param {FormData} form
 * @param {string} name
 */
export const textOf = (form, name) => String(form.get(name) ?? "");

/**
 * Makes a form's handler for submit.
 * @param {(form: FormData) => void} handle
 */
export const submitting = (handle) => (/** @type {SubmitEvent} */ event) => {
  event.preventDefault();
  handle(new FormData(/** @type {HTMLFormElement} */ (event.currentTarget)));
};
