import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

export const wide = { width: 1280, height: 800 };
export const narrow = { width: 390, height: 780 };

/** How long anything is waited for, in milliseconds. It allows for a busy machine. */
export const waitTimeout = 60_000;

export function launch() {
  const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  if (!executablePath) throw new Error("There is no chromium on PATH. Install it, or set CHROMIUM to its path.");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/**
 * Opens a tab, and collects in `faults` what must never happen in it: an uncaught error,
 * a violation of the content security policy, an alert, or a request to another host.
 */
export async function openTab(browser, faults, options) {
  const page = await browser.newPage({ viewport: wide, ...options });
  page.setDefaultTimeout(waitTimeout);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("dialog", (dialog) => {
    faults.push(`a script opened a dialog: ${dialog.message()}`);
    dialog.dismiss();
  });
  page.on("request", (request) => {
    if (new URL(request.url()).hostname !== "127.0.0.1") faults.push(`a request for ${request.url()}`);
  });
  if (process.env.CONSOLE_FROM_CHECKOUT) await serveFromCheckout(page);
  await page.addInitScript(() =>
    addEventListener("securitypolicyviolation", (event) =>
      reportError(new Error(`${event.violatedDirective} refused ${event.blockedURI} ${event.sample}`)),
    ),
  );
  return page;
}

/** Takes the console's scripts and styles from the checkout, so that a change to them needs no new binary. */
function serveFromCheckout(page) {
  const assets = join(import.meta.dirname, "../../admin/internal/console/assets");
  return page.route(/:\d+\/(main\.js|(core|ui|pages|styles)\/[\w-]+\.(js|css))$/, (route) =>
    route.fulfill({ path: join(assets, new URL(route.request().url()).pathname) }),
  );
}

export async function logIn(page, user, password) {
  await page.getByLabel("Username").fill(user);
  await page.getByLabel("Password").fill(password);
  await page.keyboard.press("Enter");
  await page.locator(".shell").waitFor();
}

/** Waits until a view has its heading and all its answers. */
export const settled = (page) =>
  page.waitForFunction(() => document.querySelector("main h1") && !document.querySelector(".loading"));

/** Goes to a view without loading the console again, and waits until the last one has gone. */
export async function show(page, view) {
  await page.evaluate(async (hash) => {
    location.hash = hash;
    await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
  }, `#/${view}`);
  await settled(page);
}

/** Tells whether the page, or a table in it, has to be scrolled sideways. */
export const overflows = (page) =>
  page.evaluate(() => [...document.querySelectorAll("html, .table")].some((e) => e.scrollWidth > e.clientWidth));
