/** @import { Identity } from "./core/types" */
/** @import { Polled } from "./core/poll.js" */
import { h, render, useEffect, useErrorBoundary } from "./third_party/preact.min.js";
import { refresh, session } from "./core/api.js";
import { place } from "./core/location.js";
import { usePoll } from "./core/poll.js";
import { finishSignOn, identify, useRenewal } from "./core/signon.js";
import { Login } from "./pages/login.js";
import { groups, resolve } from "./pages/sections.js";
import { empty, loaded } from "./ui/parts.js";
import { Shell } from "./ui/shell.js";
import { Toast } from "./ui/toast.js";

/** How soon a change to the user's own tags or permissions shows. */
const identityInterval = 10_000;

function App() {
  const user = session.use();
  const { segments } = place.use();
  const loggedOut = user === "anonymous" || user === "expired";
  return loggedOut ? h(Login, { expired: user === "expired" }) : h(LoggedIn, { segments });
}

/** @param {{ segments: string[] }} props */
function LoggedIn({ segments }) {
  /** @type {Polled<Identity>} */
  const whoami = usePoll("whoami", { every: identityInterval });
  useEffect(() => {
    if (whoami.data) identify(whoami.data);
    else if (whoami.error?.status === 401) session.set(session.value === "unknown" ? "anonymous" : "expired");
  }, [whoami.data, whoami.error]);
  useRenewal(whoami.data, refresh);

  if (session.value === "unknown")
    return h(
      "div",
      null,
      loaded({ error: whoami.error?.status === 401 ? undefined : whoami.error }, () => null),
    );
  const { title, page } = resolve(segments);
  return h(Shell, { groups, title, page: h(Guard, { key: segments.slice(0, 3).join("/"), page }) });
}

/**
 * Keeps a fault in one page from taking the navigation with it.
 * @param {{ page: import("./core/types").View }} props
 */
function Guard({ page }) {
  /** @type {[unknown, unknown]} */
  const [fault] = useErrorBoundary((error) => reportError(error));
  return h(
    "div",
    { class: "page" },
    fault ? empty("triangle-exclamation-point", "This page has a fault", String(fault)) : page,
  );
}

await finishSignOn();
render([h(App, null), h(Toast, null)], document.body);
