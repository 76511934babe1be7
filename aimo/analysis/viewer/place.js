// The reader's choices, and their place on each page. Both outlast a reload.

const READING_LINE = 190; // pixels from the top of the window, just under an attempt's curve
const PAGE_ROWS = 100;
const STORAGE_KEY = `aimo view ${location.pathname}`;

/** A browser may forbid storage, and then a reload forgets. */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

// The first use of storage is slow, and a page that was opened afresh has nothing there.
const returned = performance.getEntriesByType("navigation")[0]?.type !== "navigate";
const state = {
  filter: "All",
  query: "",
  source: false,
  theme: null, // the system's
  rows: PAGE_ROWS,
  places: {}, // by the page's address
  ...(returned && withStorage((storage) => JSON.parse(storage.getItem(STORAGE_KEY)))),
};
let view = null; // the page that is shown: its `href`, and its `entry` and `attempt` if it has any

const inPage = (selector) => [...byId("main").querySelectorAll(selector)];
// A page has the same anchors whether its text is drawn or not, and at any width.
const anchors = () => inPage("a.problem, a.attempt, .message, .passage");

const reached = (node) => node.getBoundingClientRect().top <= READING_LINE;
const shareRead = (box) => clamp((READING_LINE - box.top) / (box.height || 1), 0, 1);

function keepPlace(leftFor) {
  if (!view) return;
  const all = scrollY ? anchors() : [];
  const anchor = all.findLastIndex(reached);
  const box = all[anchor]?.getBoundingClientRect();
  state.places[view.href] = {
    anchor,
    share: box ? shareRead(box) : 0,
    pixels: box ? Math.max(0, READING_LINE - box.bottom) : scrollY,
    open: inPage("details").map((details) => details.open),
    query: view.query,
    match: stops().indexOf(currentMatch()),
    leftFor,
  };
}

function restorePlace() {
  const place = state.places[view.href];
  if (!place) return scrollTo(0, 0);
  inPage("details").forEach((details, i) => (details.open = place.open[i]));
  if (place.query === state.query) setMatch(stops()[place.match]);
  const box = anchors()[place.anchor]?.getBoundingClientRect();
  const start = box ? scrollY + box.top + place.share * box.height - READING_LINE : 0;
  scrollTo(0, start + place.pixels);
}

function setTheme(theme) {
  state.theme = theme;
  if (theme) document.documentElement.dataset.theme = theme;
}

function toggleTheme() {
  const { theme } = state;
  const dark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  setTheme(dark ? "light" : "dark");
}

setTheme(state.theme);
history.scrollRestoration = "manual"; // the browser's own would come before the page is drawn
addEventListener("pagehide", () => {
  keepPlace();
  withStorage((storage) => storage.setItem(STORAGE_KEY, JSON.stringify(state)));
});
