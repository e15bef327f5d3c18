// Small tools for things that happen over time.

/** Passes values to listeners, each until its abort signal fires. */
export function channel() {
  const listeners = new Set();
  return {
    listen(listener, signal) {
      if (signal?.aborted) return;
      listeners.add(listener);
      signal?.addEventListener("abort", () => listeners.delete(listener));
    },
    tell(value) {
      for (const listener of [...listeners]) listener(value);
    },
  };
}

/** Runs `work` one call at a time. However many calls come meanwhile, it runs once more, so the last is never lost. */
export function coalesced(work) {
  let running = null;
  let again = false;
  return () => {
    again = true;
    running ??= (async () => {
      try {
        while (again) {
          again = false;
          await work();
        }
      } finally {
        running = null;
      }
    })();
    return running;
  };
}

export function debounced(work, milliseconds = 180) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, milliseconds);
  };
}

export function every(milliseconds, work, signal) {
  const timer = setInterval(work, milliseconds);
  signal?.addEventListener("abort", () => clearInterval(timer));
}
