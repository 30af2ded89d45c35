// Photographs every page of `warren dev --demo`, wide and narrow: node screenshots.js [URL [PATTERN]]
import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { launch, logIn, narrow, openTab, overflows, settled, show, wide } from "./chromium.js";

const [url = "http://127.0.0.1:15672/", pattern = ""] = process.argv.slice(2);
const inProject = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

const follow = (name) => async (page) => {
  await page.locator("main").getByRole("link", { name }).first().click();
  await page.locator("a.parent").waitFor();
};
const press = (name) => (page) => page.locator("main").getByRole("button", { name }).first().click();
const openMessage = (page) => page.locator(".message-row button").first().click();

async function fillQueueForm(page) {
  await press("New queue")(page);
  await page.getByLabel("Add a known argument").selectOption("x-message-ttl");
  await page.getByLabel("Value of x-message-ttl").fill("90000");
}

async function traceDeadLetter(page) {
  await openMessage(page);
  await page.getByRole("link", { name: "Trace this message" }).click();
  await page.locator(".timeline").waitFor();
  await page.locator(".card", { hasText: "Where it is now" }).evaluate((card) => scrollTo(0, card.offsetTop - 12));
}

async function countRewind(page) {
  await press("Rewind")(page);
  await page.getByText("would go to").waitFor();
}

const lists =
  "queues exchanges bindings links map unroutable prepared errors audit connections channels consumers mqtt nodes replication standbys policies vhosts users permissions definitions";

/** By name: the view, and what to do there first. */
const pages = {
  overview: [""],
  ...Object.fromEntries(lists.split(" ").map((view) => [view, [view]])),
  queue: ["queues/%2F/invoices"],
  messages: ["queues/%2F/dead-letters/messages", openMessage],
  unacked: ["queues/%2F/invoices/messages?state=unacked", openMessage],
  delayed: ["queues/%2F/payment-timeouts/messages?state=delayed"],
  "queue-bindings": ["queues/%2F/orders/bindings"],
  "queue-consumers": ["queues/%2F/orders/consumers"],
  "held-keys": ["queues/%2F/parcel-scans/keys"],
  retaining: ["queues/%2F/orders"],
  rewind: ["queues/%2F/orders", countRewind],
  "prepared-messages": ["queues/%2F/refunds/messages?state=prepared", openMessage],
  decide: ["prepared", press("Commit")],
  decisions: ["queues/%2F/amq.warren.decisions"],
  trace: ["queues/%2F/dead-letters/messages", traceDeadLetter],
  "no-trace": ["trace?message_id=order-0"],
  exchange: ["exchanges/%2F/shop"],
  explain: ["explain?exchange=shop&key=order.eu.created"],
  routed: ["explain?exchange=shop&key=parcel.sent"],
  connection: ["connections", follow("warehouse")],
  channel: ["channels", follow("warehouse")],
  node: ["nodes/node0"],
  vhost: ["vhosts/%2F"],
  user: ["users/guest"],
  "new-queue": ["queues", fillQueueForm],
  "new-shovel": ["links", press("New shovel")],
  "new-policy": ["policies", press("New policy")],
  publish: ["exchanges/%2F/shop", press("Publish")],
  delete: ["queues/%2F/invoices", press("Delete")],
};

const looks = {
  wide: { viewport: wide },
  narrow: { viewport: narrow, hasTouch: true },
  dark: { viewport: wide, colorScheme: "dark" },
};

const inDocs = ["overview-wide", "explain-wide", "map-dark", "messages-wide", "queue-wide", "trace-wide"];

mkdirSync(inProject("bin/screenshots"), { recursive: true });
const browser = await launch();
for (const [look, options] of Object.entries(looks)) {
  const wanted = (name) => new RegExp(pattern).test(`${name}-${look}`);
  if (!["login", ...Object.keys(pages)].some(wanted)) continue;
  const faults = [];
  const page = await openTab(browser, faults, { ...options, reducedMotion: "reduce" });
  const shoot = async (name) => {
    const [file, published] = [`${name}-${look}`, inDocs.includes(`${name}-${look}`)];
    const path = inProject(`bin/screenshots/${file}.png`);
    const fullPage = !published && !(await page.locator("dialog").count());
    await page.mouse.move(0, 0);
    await page.screenshot({ path, fullPage });
    if (published)
      execFileSync("pngquant", [
        "--force",
        "--nofs",
        "--strip",
        "--output",
        inProject(`docs/images/${name}.png`),
        path,
      ]);
    if (await overflows(page)) faults.push(`${file} is wider than its window`);
  };
  await page.goto(url);
  await page.getByLabel("Username").waitFor();
  if (wanted("login")) await shoot("login");
  await logIn(page, "guest", "guest");
  for (const [name, [view, prepare]] of Object.entries(pages).filter(([name]) => wanted(name))) {
    await show(page, view);
    await prepare?.(page);
    await settled(page);
    await shoot(name);
    await page.keyboard.press("Escape");
  }
  for (const fault of faults) console.error(fault);
  if (faults.length) process.exitCode = 1;
  await page.close();
}
await browser.close();
