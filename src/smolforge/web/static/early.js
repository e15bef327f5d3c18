// Sets the chosen theme before the first paint, which a module would be too late for.

try {
  document.documentElement.dataset.theme = JSON.parse(localStorage.getItem("smolforge:theme")) ?? "system";
} catch {
  // Storage is switched off, so the system's theme holds.
}
