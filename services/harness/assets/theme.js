// Not a module, so that it runs before the first paint. A button with `data-theme-switch` goes from
// the system's theme to the other one, and back.
{
  const KEY = "planck.theme";
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const systemTheme = () => (system.matches ? "dark" : "light");

  /** @param {() => string | null} [read] It throws where storage is forbidden. */
  const show = (read = () => localStorage.getItem(KEY)) => {
    try {
      root.dataset.theme = read() ?? systemTheme();
    } catch {
      root.dataset.theme = systemTheme();
    }
  };

  show();
  system.addEventListener("change", () => show());
  addEventListener("storage", () => show());
  addEventListener("click", ({ target }) => {
    if (!(target instanceof Element && target.closest("[data-theme-switch]"))) return;
    const theme = root.dataset.theme === "dark" ? "light" : "dark";
    show(() => theme);
    if (theme === systemTheme()) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, theme);
  });
}
