import { Store } from "../core/store.js";

const setting = "warren-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const ofSystem = () => (system.matches ? "dark" : "light");

export const theme = new Store("");

function apply() {
  document.documentElement.dataset.theme = localStorage.getItem(setting) ?? ofSystem();
  theme.set(document.documentElement.dataset.theme);
}

/** Switching back to the system's theme follows the system again. */
export function switchTheme() {
  const other = theme.value === "dark" ? "light" : "dark";
  if (other === ofSystem()) localStorage.removeItem(setting);
  else localStorage.setItem(setting, other);
  apply();
}

system.addEventListener("change", apply);
apply();
