// Single sign-on against a real OpenID provider, whose tokens last for ten seconds.
import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";
import { launch, logIn, openTab } from "./chromium.js";

const url = process.env.CONSOLE_URL;
if (!url) throw new Error("These scenarios need a node and a provider. Run them with `make test-browser`.");

const browser = await launch();
const faults = [];
afterEach(() => assert.deepEqual(faults.splice(0), []));
after(() => browser.close());

const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
const whoami = (page) => page.request.get(`${url}api/whoami`);

async function open(view = "") {
  const page = await openTab(browser, faults, { ignoreHTTPSErrors: true });
  await page.goto(url + view);
  return page;
}

async function signOn(page, user) {
  await press(page, "Use single sign-on");
  await page.locator("[name=login]").fill(user);
  await page.locator("[name=password]").fill(`${user}-secret`);
  await press(page, "Sign in");
}

test("a user signs on, stays past the first token, and logs out at the provider too", async () => {
  const page = await open("#/queues");
  await signOn(page, "ada");
  await page.getByRole("heading", { level: 1, name: "Queues" }).waitFor();
  await page.getByText("{oauth2}ada").waitFor();
  assert.equal(page.url(), `${url}#/queues`);
  const declared = await page.request.put(`${url}api/queues/%2F/adas`, { data: { durable: true } });
  assert.equal(declared.status(), 201);

  const first = Date.parse((await (await whoami(page)).json()).expires);
  await page.waitForResponse((r) => r.url().endsWith("api/whoami") && r.ok() && Date.now() > first + 1000);

  const cookies = await page.context().cookies(`${url}api/`);
  await press(page, "Log out");
  await press(page, "Sign out");
  await press(page, "Use single sign-on");
  await page.locator("[name=login]").waitFor();
  await page.context().addCookies(cookies);
  assert.equal((await whoami(page)).status(), 401);
});

test("a session that cannot be renewed ends with its token", async () => {
  const page = await open();
  await page.route("**/api/sign-on-renew", (route) => route.abort());
  await signOn(page, "ada");
  await page.getByText("Your session has ended.").waitFor();
  await press(page, "Use single sign-on");
  await page.locator(".shell").waitFor();
});

test("a user without a tag is told so, and a password still works", async () => {
  const page = await open();
  await signOn(page, "untagged");
  await page.getByText("lacks the tag 'management'").waitFor();
  await logIn(page, "guest", "guest");
});

test("a code counts only with the state that this browser has begun with", async () => {
  const page = await open();
  await page.route("**/api/sign-on-finish", (route) =>
    route.continue({ postData: JSON.stringify({ ...route.request().postDataJSON(), state: "another" }) }),
  );
  await signOn(page, "ada");
  await page.getByText("was not begun in this browser").waitFor();
  assert.equal((await whoami(page)).status(), 401);
});
