// Runs before the first paint, so that a chosen theme never flashes the other one.
try {
  document.documentElement.dataset.theme = localStorage.getItem("kernelgauge-theme") ?? "";
} catch {
  // Storage is switched off, so the system's theme applies.
}
