import { useLayoutEffect, useState } from "../third_party/preact.min.js";

/**
 * A value that is shared across the page.
 * @template T
 */
export class Store {
  /** @type {Set<(value: T) => void>} */
  #listeners = new Set();

  /** @param {T} value */
  constructor(value) {
    this.value = value;
  }

  /** @param {T} value */
  set(value) {
    this.value = value;
    for (const listener of this.#listeners) listener(value);
  }

  /** A hook: it returns the value, and has the component drawn again at each change. */
  use() {
    const [, seen] = useState(this.value);
    useLayoutEffect(() => {
      this.#listeners.add(seen);
      seen(this.value);
      return () => void this.#listeners.delete(seen);
    }, []);
    return this.value;
  }
}
