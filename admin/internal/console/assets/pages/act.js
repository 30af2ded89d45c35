// Replaying, moving, releasing and discarding messages. The queue does the work, so it goes on if the page is closed.
/** @import { Action, Message, MessageState, Named, Queue, Verb, View } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
import { h, html, useEffect, useRef, useState } from "../third_party/preact.min.js";
import { asFailure, at, read, refresh, request } from "../core/api.js";
import { now } from "../core/clock.js";
import { count, plural, quote } from "../core/format.js";
import { usePoll } from "../core/poll.js";
import { lacks, lacksEverywhere } from "../core/rights.js";
import { button, field, textOf } from "../ui/controls.js";
import { ask, dismiss, live } from "../ui/dialog.js";
import { notice } from "../ui/parts.js";
import { NameInput } from "../ui/pickers.js";
import { linkTo } from "../ui/text.js";
import { toast } from "../ui/toast.js";

/** @type {Record<Verb, { label: string, doing: string, did: string, icon: import("../ui/parts.js").Icon, effect: string }>} */
const verbs = {
  replay: {
    label: "Replay",
    doing: "Replaying",
    did: "Replayed",
    icon: "rotate-ccw",
    effect:
      "Each goes back to the queue in which it last died, and leaves this one when that has it. Messages that are no dead letters stay.",
  },
  move: {
    label: "Move",
    doing: "Moving",
    did: "Moved",
    icon: "arrow-right",
    effect: "Each leaves this queue when the other has it, so none is lost if a node dies. What does not fit stays.",
  },
  release: {
    label: "Release",
    doing: "Releasing",
    did: "Released",
    icon: "send",
    effect: "They stop waiting, and become ready for consumers now.",
  },
  discard: {
    label: "Discard",
    doing: "Discarding",
    did: "Discarded",
    icon: "trash",
    effect: "They are destroyed: never delivered, and not dead-lettered. This cannot be undone.",
  },
};

/** @param {Named} queue */
const actionPath = ({ vhost, name }) => at`queues/${vhost}/${name}/action`;

/** The action that was last started from this page, with the number of messages that the user was shown. */
let latest = { path: "", number: 0, expected: 0 };

/**
 * Starts an action, and closes its dialog. Only the queue's Progress can say how it went.
 * Chosen messages are taken whatever state they have come to since they were shown.
 * @param {Named} queue
 * @param {{ verb: Verb, target?: string } & ({ ids: string[] } | { all: true, states: MessageState[] })} action
 * @param {number} expected
 * @param {string} what
 */
export async function startAction(queue, action, expected, what) {
  const path = actionPath(queue);
  /** @type {{ number: number, partial: boolean }} */
  const { number, partial } = await read(await request("POST", path, { body: action }));
  latest = { path, number, expected: partial ? 0 : expected };
  const { doing } = verbs[action.verb];
  dismiss();
  toast(partial ? `${doing} the first part. Replay again for the rest.` : `${doing} ${what}.`, "info");
  return null;
}

/**
 * @typedef {object} Selection
 * @property {Queue} queue
 * @property {MessageState} state
 * @property {number} total in that state
 * @property {Message[]} chosen if there are none, an action takes all in the state
 * @property {Message[]} shown
 * @property {() => void} clear takes the ticks away
 */

/** @param {Selection} selection */
export function actionButtons(selection) {
  const { queue, state, total, chosen, shown } = selection;
  // Only a message's headers say that it is a dead letter, so any that is not on this page may be one.
  const replayable = shown.length < total || [...shown, ...chosen].some((m) => m.dead_letter);
  /** @type {(Verb | false)[]} */
  const offered = [replayable && "replay", state !== "ready" && "release", "move", "discard"];
  return offered.map(
    (verb) =>
      verb &&
      button({
        label: `${verbs[verb].label} ${chosen.length ? count(chosen.length) : "all"}`,
        icon: verbs[verb].icon,
        kind: verb === "discard" ? "danger" : undefined,
        forbidden:
          lacks("read", queue) ?? (verb === "replay" || verb === "move" ? lacksEverywhere("write") : undefined),
        onClick: () => askToAct(verb, selection),
      }),
  );
}

/**
 * @param {Verb} verb
 * @param {Selection} selection
 */
function askToAct(verb, { queue, state, total, chosen, clear }) {
  const { label, effect } = verbs[verb];
  const what = chosen.length ? plural(chosen.length, "message") : `all ${state} messages`;
  const counted = `${at`queues/${queue.vhost}/${queue.name}/messages`}?state=${state}&limit=1`;
  let lastShown = total;
  /** @param {{ counts: Record<string, number> } | undefined} answer */
  function inState(answer) {
    lastShown = answer?.counts[state] ?? 0;
    return answer ? plural(lastShown, "message") : "An unknown number of messages";
  }
  const target = h(NameInput, { name: "target", list: "queues", vhost: queue.vhost, required: true });
  ask({
    title: `${label} ${what} of ${quote(queue.name)}?`,
    body: [
      html`<p>${!chosen.length && html`<strong>${live(counted, inState, { counts: { [state]: total } })}</strong> now, and any that come meanwhile. `}${effect}</p>`,
      verb === "move" && field("To queue", target),
    ],
    confirm: label,
    danger: verb === "discard",
    async submit(form) {
      const action = { verb, ...(verb === "move" && { target: textOf(form, "target") }) };
      if (chosen.length) await startAction(queue, { ...action, ids: chosen.map(({ id }) => id) }, chosen.length, what);
      else await startAction(queue, { ...action, all: true, states: [state] }, lastShown, what);
      clear();
      return null;
    },
  });
}

/** @param {Action["verb"]} verb */
function whyMissed(verb) {
  if (verb === "rewind") return "no longer retained";
  return verb === "release"
    ? "already ready, with a consumer, or gone from the queue"
    : "by then in another state, with a consumer, or gone from the queue";
}

/** An action that had ended before the page opened is told of for this long after its start. */
const newsworthy = 60_000;

/**
 * The queue's latest action, whoever started it.
 * @param {{ queue: Named, started?: number }} props started is the number of one that the page has just begun
 * @returns {View}
 */
export function Progress({ queue, started }) {
  const [hurried, setHurried] = useState(false);
  /** @type {Polled<Action>} */
  const { data: action } = usePoll(actionPath(queue), { every: hurried ? 500 : undefined });
  const endedBefore = useRef(started && started - 1);
  if (action) endedBefore.current ??= action.running ? action.number - 1 : action.number;
  const witnessed = action && action.number !== endedBefore.current;

  useEffect(() => {
    setHurried(Boolean(action?.running));
    if (witnessed && !action.running) refresh();
  }, [action?.number, action?.running]);

  if (!action?.number || (!witnessed && now() - action.started_at > newsworthy)) return null;
  const { doing, did } = action.verb === "rewind" ? { doing: "Rewinding", did: "Rewound" } : verbs[action.verb];
  const { done, total, skipped, target, halted, target_gone, target_full } = action;
  const where = target && [" to ", linkTo("queue", queue.vhost, target)];
  if (action.running) {
    const halt = () =>
      request("DELETE", `${actionPath(queue)}/${action.number}`).then(refresh, (thrown) =>
        toast(asFailure(thrown).message, "info"),
      );
    return notice(
      "info",
      [`${doing} messages`, where, `: ${count(done)} of ${count(total)}`],
      html`<progress max=${total} value=${done + skipped} aria-label="Progress" />`,
      button({ label: "Stop", forbidden: lacks("read", queue), onClick: halt }),
    );
  }
  const stay = action.verb === "rewind" ? "were not copied" : "stay here";
  const expected = latest.path === actionPath(queue) && latest.number === action.number ? latest.expected : 0;
  const missed = halted || target_gone || target_full ? 0 : Math.max(total, expected) - done - skipped;
  const remarks = [
    missed > 0 && `${plural(missed, "was", "were")} not ${did.toLowerCase()}: ${whyMissed(action.verb)}.`,
    skipped > 0 && `${plural(skipped, "was", "were")} ${action.verb === "rewind" ? "left out" : "put back"}.`,
    target_full && `A target queue is full, so those that do not fit ${stay}.`,
    target_gone ? `The target queue is gone, so the rest ${stay}.` : halted && `It was stopped, and the rest ${stay}.`,
  ].filter(Boolean);
  return notice(
    remarks.length || !done ? "warn" : "good",
    [`${did} ${plural(done, "message")}`, where, "."],
    remarks.join(" "),
  );
}
