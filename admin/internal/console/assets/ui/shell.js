// What surrounds every page: the navigation, and the warnings about the cluster.
/** @import { Overview, View } from "../core/types" */
/** @import { Doubt } from "../core/doubt.js" */
/** @import { Polled } from "../core/poll.js" */
/** @import { Section } from "../pages/sections.js" */
import { h, html, useEffect, useLayoutEffect, useRef, useState } from "../third_party/preact.min.js";
import { asFailure, withQuery } from "../core/api.js";
import { doubt, isStale, useSilence } from "../core/doubt.js";
import { visibleName } from "../core/format.js";
import { href, param, place } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { is, me } from "../core/rights.js";
import { endSession } from "../core/signon.js";
import { button, linkButton } from "./controls.js";
import { Dialogs, dismiss } from "./dialog.js";
import { doNotAnswer } from "./doubt.js";
import { icon, notice, sentence } from "./parts.js";
import { name } from "./text.js";
import { switchTheme, theme } from "./theme.js";
import { toast } from "./toast.js";

async function logOut() {
  try {
    await endSession();
  } catch (thrown) {
    toast(`You are still logged in: ${asFailure(thrown).message}`, "info");
  }
}

/** @param {KeyboardEvent} event */
function searchOnSlash(event) {
  const box = /** @type {HTMLElement | null} */ (document.querySelector("main input[type=search]"));
  if (event.key !== "/" || !box || document.activeElement?.closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  box.focus();
}

/**
 * @param {Polled<Overview>} overview
 * @param {boolean} silent
 * @param {Doubt} doubt
 */
function warning({ error, data }, silent, { outdated, cutOff, missing }) {
  if (silent) {
    const headline = data ? doNotAnswer([data.node]) : "This node does not answer.";
    return notice(
      "bad",
      headline,
      "What you see is out of date. The console keeps trying; any other node serves it too.",
    );
  }
  if (error?.status) return notice("bad", sentence(error.message), "The console keeps trying.");
  if (cutOff) {
    const detail =
      "It shows what it knew last, and can change nothing. The nodes that it does not hear may be running, and their queues too: try the console there.";
    return notice("bad", "This node is out of touch with a majority of the cluster.", detail);
  }
  if (outdated) return notice("warn", "Waiting for a newer answer.", "What you see may be out of date.");
  if (!missing.length) return null;
  return notice(
    "warn",
    doNotAnswer(missing),
    "Lists and counts lack the clients and errors from there. Queues that have a majority carry on.",
    place.value.path !== "replication" && linkButton(href("replication"), "See replication"),
  );
}

/** @param {Section} section */
const navLink = ({ id, label, icon: picture }) => html`
  <a
    href=${withQuery(id ? href(id) : href(), { vhost: param("vhost") })}
    aria-current=${(place.value.segments[0] ?? "") === id ? "page" : undefined}
  >
    ${icon(picture)}${label}
  </a>`;

/** Scrolls the menu to the present page. scrollIntoView would also move the place from which Tab starts. */
function revealCurrentLink() {
  const link = document.querySelector("aside nav [aria-current]");
  const menu = link?.closest("nav");
  if (!link || !menu) return;
  const [inner, outer] = [link.getBoundingClientRect(), menu.getBoundingClientRect()];
  menu.scrollTop += Math.max(0, inner.bottom - outer.bottom) + Math.min(0, inner.top - outer.top);
}

/** @param {{ groups: [string, Section[]][], title: string, page: View }} props */
export function Shell({ groups, title, page }) {
  /** @type {Polled<Overview>} */
  const overview = usePoll("overview?columns=cluster_name,node,product_version");
  const silent = useSilence();
  const reasons = doubt.use();
  const [menuOpen, setMenuOpen] = useState(false);
  const main = useRef(/** @type {HTMLElement | null} */ (null));
  const menuButton = useRef(/** @type {HTMLElement | null} */ (null));
  const arrived = useRef(false);
  const dark = theme.use() === "dark";

  // A new view starts at its top, with the focus, as a new document would.
  useLayoutEffect(() => {
    document.title = `${visibleName(title)} · Warren`;
    if (arrived.current) main.current?.focus({ preventScroll: true });
    arrived.current = true;
    scrollTo(0, 0);
    revealCurrentLink();
    return dismiss;
  }, [place.value.path]);

  useEffect(() => {
    addEventListener("keydown", searchOnSlash);
    return () => removeEventListener("keydown", searchOnSlash);
  }, []);

  useLayoutEffect(() => {
    if (!menuOpen) return;
    const closeOnEscape = (/** @type {KeyboardEvent} */ event) => {
      if (event.key !== "Escape") return;
      setMenuOpen(false);
      menuButton.current?.focus();
    };
    addEventListener("keydown", closeOnEscape);
    return () => removeEventListener("keydown", closeOnEscape);
  }, [menuOpen]);

  const group = (/** @type {[string, Section[]]} */ [label, sections]) => {
    const allowed = sections.filter(({ tag }) => !tag || is(tag));
    return allowed.length > 0 && html`<div>${label && html`<p>${label}</p>`}${allowed.map(navLink)}</div>`;
  };
  return html`
    <div class="shell">
      <button class="skip button primary" onClick=${() => main.current?.focus()}>Skip to content</button>
      <aside class=${menuOpen ? "open" : ""}>
        <div class="brand">
          <img src="logo.svg" alt="" />
          <div><strong>Warren</strong><small>${name(overview.data?.cluster_name ?? "")}</small></div>
          <button ref=${menuButton} class="button bare menu" aria-label="Menu" aria-expanded=${menuOpen} onClick=${() => setMenuOpen(!menuOpen)}>
            ${icon(menuOpen ? "x" : "menu")}
          </button>
        </div>
        <nav aria-label="Main" onClick=${() => setMenuOpen(false)}>${groups.map(group)}</nav>
        <div class="account">
          <div><strong>${name(me().name)}</strong><small>${name(me().tags.join(", "))}</small></div>
          ${button({ label: dark ? "Light theme" : "Dark theme", icon: dark ? "sun" : "moon", kind: "bare", onClick: switchTheme })}
          ${button({ label: "Log out", icon: "log-out", kind: "bare", onClick: logOut })}
        </div>
      </aside>
      <main ref=${main} tabindex="-1" class=${isStale(reasons) ? "stale" : ""}>
        ${warning(overview, silent, reasons)}${page}
      </main>
      ${h(Dialogs, null)}
    </div>`;
}
