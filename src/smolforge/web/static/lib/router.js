// Shows the view that the address names. Addresses are fragments, so the server needs no route for them.

import { fill } from "./dom.js";
import { channel } from "./flow.js";

export const moved = channel();
export const titled = channel();

export const here = () => location.hash.replace(/^#\/?/, "").split("?")[0].split("/").map(decoded);
export const href = (...path) => `#/${path.map(encodeURIComponent).join("/")}`;

export function go(...path) {
  location.hash = href(...path);
}

/** Shows the view before it returns, so that the next key already reaches it. */
export function jump(...path) {
  if (location.hash === href(...path)) return;
  history.pushState(null, "", href(...path));
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/**
 * `view(visit)` returns an element. The visit has the `path` and `query`, and a `signal` that fires on leaving.
 * A view that sets `visit.stay` is asked first about each new path, and returns true if it shows that itself.
 */
export function route(main, view) {
  let visit, leaving;
  function show() {
    const path = here();
    if (!visit?.stay?.(path)) {
      leaving?.abort();
      leaving = new AbortController();
      const isFirst = !visit;
      visit = { path, query: new URLSearchParams(location.hash.split("?")[1]), signal: leaving.signal };
      titled.tell("");
      fill(main, view(visit));
      scrollTo(0, 0);
      const wanted = matchMedia("(pointer: fine)").matches && main.querySelector("[data-autofocus]");
      (wanted || (isFirst ? null : main))?.focus({ preventScroll: true });
    }
    moved.tell(path);
  }
  addEventListener("hashchange", show);
  show();
  keepPlace(main);
}

/** The browser restores the scroll position too early, before the view's data has come. */
function keepPlace(main) {
  const place = history.state?.scrolled;
  history.scrollRestoration = "manual";
  addEventListener("beforeunload", () => history.replaceState({ scrolled: scrollY }, ""));
  if (!place) return;
  const growth = new ResizeObserver(() => scrollTo(0, place));
  const stop = () => growth.disconnect();
  growth.observe(main);
  for (const name of ["wheel", "pointerdown", "keydown", "hashchange"]) addEventListener(name, stop, { once: true });
  setTimeout(stop, 3000);
}

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
