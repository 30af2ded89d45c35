// What a queue retains, and putting it in again.
/** @import { Named, Queue, RewindCount, TraceEvent, View } from "../core/types" */
import { h, html } from "../third_party/preact.min.js";
import { at, read, request, withQuery } from "../core/api.js";
import { now } from "../core/clock.js";
import { bytes, count, plural, quote } from "../core/format.js";
import { href } from "../core/location.js";
import { lacks, lacksEverywhere } from "../core/rights.js";
import { button, field, fieldRow, input, linkButton, textOf } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { card, facts, muted, notice } from "../ui/parts.js";
import { NameInput } from "../ui/pickers.js";
import { code, moment } from "../ui/text.js";

/** How far back the dialog starts, unless the queue retains less. */
const defaultSpan = 3_600_000;

/**
 * For how long and up to what size a queue keeps settled messages, if it does.
 * An argument wins over a policy, but of two sizes the lower holds.
 * @param {Queue} queue
 */
export function retention({ type, durable, exclusive, arguments: own, effective_policy_definition: policy }) {
  const age = own["x-retain"] ?? policy.retain;
  if (typeof age !== "string" || type === "stream" || !durable || exclusive) return undefined;
  const sizes = [own["x-retain-bytes"], policy["retain-bytes"]].filter((size) => typeof size === "number");
  return { age, maxBytes: sizes.length ? Math.min(...sizes) : undefined };
}

/** @param {Queue} queue */
export function retainedCard(queue) {
  const kept = retention(queue);
  if (!kept) return null;
  const { vhost, messages_retained, retained_bytes, oldest_retained_at, messages_rewound, retained_gave_way } = queue;
  return card(
    { title: "Retained messages", actions: linkButton(withQuery(href("trace"), { vhost }), "Trace one", "footprints") },
    facts([
      ["Kept", ["For ", code(kept.age), " after they leave", kept.maxBytes && `, up to ${bytes(kept.maxBytes)}`]],
      ["Messages", [count(messages_retained), Boolean(messages_retained) && muted(` · ${bytes(retained_bytes)}`)]],
      ["Oldest", oldest_retained_at ? ["Published ", moment(oldest_retained_at)] : null],
      ["Rewound", messages_rewound ? count(messages_rewound) : null],
      ["Dropped early", retained_gave_way ? [count(retained_gave_way), muted(", as a disk was nearly full")] : null],
    ]),
  );
}

/** @param {Named} queue */
const mayNotRewind = (queue) => lacks("read", queue) ?? lacksEverywhere("write");

/**
 * A time as a field of type datetime-local has it, to the second.
 * @param {number} time
 */
const localTime = (time) => new Date(time - new Date(time).getTimezoneOffset() * 60_000).toISOString().slice(0, 19);

/** @param {Queue} queue */
export function rewindButton(queue) {
  function onClick() {
    const oldest = queue.oldest_retained_at;
    const since = localTime(Math.max(oldest ?? 0, now() - defaultSpan));
    const time = { type: "datetime-local", step: "1" };
    const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    askToRewind(queue, {
      title: `Rewind queue ${quote(queue.name)}`,
      fields: [
        html`<p>Copies of the retained messages that you choose are appended to a queue, in order and flagged as redelivered. No other queue gets them.</p>`,
        fieldRow(
          field(
            "Published since",
            input({ ...time, name: "since", value: since, required: true }),
            oldest ? `The oldest is from ${new Date(oldest).toLocaleString()}.` : null,
          ),
          field("Until", input({ ...time, name: "until" }), `Empty for no end. Times are in ${zone}.`),
        ),
        field("Message ID", input({ name: "message_id", placeholder: "Any" })),
      ],
      selection: (form) => ({
        since: new Date(textOf(form, "since")).getTime(),
        until: form.get("until") ? new Date(textOf(form, "until")).getTime() + 999 : undefined, // the whole second
        message_id: textOf(form, "message_id"),
      }),
    });
  }
  return button({ label: "Rewind", icon: "rewind", forbidden: mayNotRewind(queue), onClick });
}

/**
 * A button that rewinds one message, which was stored from `since` to its arrival.
 * @param {string} vhost
 * @param {TraceEvent} arrival
 * @param {number} since
 * @param {(action: number) => void} onStart
 */
export function rewindOneButton(vhost, { queue: name, time, message_id }, since, onStart) {
  const onClick = () =>
    askToRewind(
      { vhost, name },
      {
        title: `Rewind ${message_id ? quote(message_id) : "a message"} in ${quote(name)}`,
        fields: html`
          <p>
            A copy is appended to a queue, flagged as redelivered. No other queue gets it.
            ${!message_id && " It has no message ID, so any other that arrived in the same millisecond comes with it."}
          </p>`,
        selection: () => ({ since, until: time, message_id }),
        onStart,
      },
    );
  return button({ label: "Rewind", forbidden: mayNotRewind({ vhost, name }), onClick });
}

/**
 * @param {Named} queue
 * @param {object} options
 * @param {string} options.title
 * @param {View} options.fields
 * @param {(form: FormData) => { since: number, until?: number, message_id?: string }} options.selection
 * @param {(action: number) => void} [options.onStart]
 */
function askToRewind({ vhost, name }, { title, fields, selection, onStart }) {
  /** @type {(form: FormData, dry_run: boolean) => Promise<Response>} */
  const post = (form, dry_run) =>
    request("POST", at`queues/${vhost}/${name}/rewind`, {
      body: { ...selection(form), target: textOf(form, "target"), dry_run },
    });

  /** @param {FormData} form */
  async function forecast(form) {
    /** @type {RewindCount} */
    const found = await read(await post(form, true));
    if (!found.messages) {
      return {
        view: notice("warn", "No retained message matches.", "Those that are still in the queue are not rewound."),
      };
    }
    const what = plural(found.messages, "message");
    const headline = `${what} (${bytes(found.bytes)}) would go to ${quote(textOf(form, "target") || name)}.`;
    const detail = selection(form).until
      ? "Nothing has changed yet."
      : "Nothing has changed yet. With no end, those that leave the queue before you confirm come too.";
    return { view: notice("info", headline, detail), confirm: `Rewind ${what}` };
  }

  ask({
    title,
    body: [fields, field("To queue", h(NameInput, { name: "target", list: "queues", vhost, placeholder: name }))],
    dryRun: { label: "Count", run: forecast },
    confirm: "Rewind",
    async submit(form) {
      /** @type {RewindCount & { number: number }} */
      const { number, messages } = await read(await post(form, false));
      onStart?.(number);
      return `Rewinding ${plural(messages, "message")}.`;
    },
  });
}
