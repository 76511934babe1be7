// The first page: the run's figures, its clock and its problems.

const EXCERPT_CHARS = 280;
const GLYPHS = { right: "✓", wrong: "✗", plain: "•", none: "–", open: "…" };

function summary(entry) {
  if (!entry.verdict) return "unfinished";
  const answer = entry.verdict.answer == null ? "no answer" : `answered ${entry.verdict.answer}`;
  return entry.miss ? `${answer}, truth ${entry.problem.truth} (${entry.miss})` : answer;
}

function badges(entry) {
  return [
    !entry.verdict && badge("open", "unfinished"),
    entry.miss && badge("wrong", entry.miss),
    entry.grade?.gradable === false && badge("plain", "ungraded"),
    entry.weak && badge("weak", "weak"),
  ];
}

function scoreTile({ score, finished, outcomes, ungraded }) {
  if (score) {
    const { low, high } = score.accuracy;
    const interval = `95% interval ${percent(low)} to ${percent(high)}`;
    return tile("Right", `${+score.right.toFixed(1)} / ${score.problems}`, interval);
  }
  if (!finished) return tile("Finished", 0, "no verdict yet");
  const answered = outcomes.filter((outcome) => outcome.answer != null).length;
  const reason = ungraded.length
    ? "their truths are prose"
    : entries.some((entry) => entry.problem.truth != null)
      ? "no finished problem has a truth"
      : "no true answers to check";
  return tile("Answered", `${answered} / ${finished}`, reason);
}

function headline(report) {
  const { score, benchmark, median_tokens: median } = report;
  const [first, last] = [score?.at_k[0], score?.at_k.at(-1)];
  return html(
    "div.tiles",
    scoreTile(report),
    first &&
      tile(
        benchmark ? `avg@${benchmark.k}` : "pass@1",
        percent(first.passed),
        last.k > 1 &&
          `pass@${last.k} ${percent(last.passed)}, maj@${last.k} ${percent(last.majority)}`,
      ),
    tile("Tokens", compact(report.tokens), median != null && `median solver ${compact(median)}`),
    tile(
      "Python calls",
      grouped(report.python_calls),
      `${plural(report.python_errors, "error")}, ${report.python_timeouts} of them timeouts`,
    ),
    tile("Time", duration(report.seconds), clock == null ? "batch mode" : `of ${duration(clock)}`),
  );
}

function problemRow(entry) {
  const { problem, verdict } = entry;
  const { pattern } = search;
  const opening = openingOf(problem.text, EXCERPT_CHARS);
  const excerpt = html("span.excerpt", prose(opening, { flat: true, pattern }));
  const hits = search.hits.get(entry);
  const row = html(
    "a.row.problem",
    { href: entry.href },
    html(`span.glyph.${entry.kind}`, { title: summary(entry) }, GLYPHS[entry.kind]),
    html("span.what", html("span.title", html("b", entry.label), badges(entry)), excerpt),
    dots(entry),
    html(
      "span.number",
      html("b", drawn(verdict?.answer)),
      entry.miss && html("small", truthOf(entry)),
    ),
    html(
      "span.number.cost",
      duration(entry.ended - entry.started),
      html("small", `${compact(entry.tokens)} tokens`),
    ),
  );
  const hit =
    hits &&
    html(
      "a.row.hit",
      { href: attemptHref(entry, hits[0].attempt) },
      html(
        "span.muted",
        hits.length > 1 ? `in ${hits.length} attempts` : `in attempt ${hits[0].attempt.index}`,
      ),
      html("span.excerpt", marked(hits[0].text, pattern)),
    );
  return [row, hit];
}

const rowFor = (href) => inPage("a.row").find((row) => row.getAttribute("href") === href);

/** Redraws the list alone, as the filter or the search changes. */
function drawProblems() {
  const shown = entries.filter(isShown);
  const focused = document.activeElement.closest("#problems a")?.getAttribute("href");
  const more = html("button.more", { onclick: showMore }, `Show more of ${shown.length}`);
  const empty = html(
    "p.empty",
    !entries.length
      ? "No problem has started yet."
      : search.done < 1
        ? "Searching…"
        : "No problem matches.",
  );
  const rows = shown.slice(0, state.rows).flatMap(problemRow);
  byId("problems").replaceChildren(
    html("div", rows, shown.length > state.rows && more, !shown.length && empty),
  );
  if (focused) rowFor(focused)?.focus({ preventScroll: true });
  for (const chip of inPage(".chip"))
    chip.setAttribute("aria-pressed", chip.value === state.filter);
}

function showMore() {
  const first = entries.filter(isShown)[state.rows];
  state.rows *= 5;
  keepPlace();
  drawProblems();
  restorePlace();
  rowFor(first.href).focus({ preventScroll: true });
}

/** Lengthens the list until it holds this problem. */
function makeRoomFor(entry) {
  const at = entries.filter(isShown).indexOf(entry);
  while (state.rows <= at) state.rows *= 5;
}

function setFilter(name) {
  Object.assign(state, { filter: name, rows: PAGE_ROWS });
  drawProblems();
  drawFinder();
}

function chips() {
  return Object.entries(FILTERS).map(([name, keep]) => {
    const count = entries.filter(keep).length;
    const chip = html(
      "button.chip",
      { value: name, onclick: () => setFilter(name) },
      name,
      html("small", count),
    );
    return (count > 0 || name === "All" || name === state.filter) && chip;
  });
}

function noteList(notes, origin = 0) {
  const item = ({ time, text, shared }) => [
    html("span.muted.number", time < origin ? "before" : duration(time - origin)),
    html("span", shared && [badge("weak", "whole run"), " "], marked(text, search.pattern)),
  ];
  return html("div.notes", notes.map(item));
}

function roleBars(roles) {
  const total = sum(roles.map((role) => role.tokens));
  const rows = roles.map(({ name, tokens }) => {
    const share = tokens && tokens < total / 200 ? "<1%" : percent(tokens / (total || 1));
    return { label: name, value: tokens, detail: `${compact(tokens)} · ${share}` };
  });
  return barList(rows.sort((a, b) => b.value - a.value));
}

/** The run's method, vote and stop rule. A user's function is recorded as "function NAME DIGEST". */
function chosenFunctions(settings) {
  const parts = ["method", "vote", "stop"].map((part) => {
    const own = /^function (\S+)/.exec(settings[part]);
    return [part, own ? `${own[1]} (your own)` : settings[part]];
  });
  return Object.fromEntries(parts.filter(([, name]) => name));
}

function facts(pairs) {
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  return html(
    "dl.facts",
    Object.entries(pairs).map(([name, value]) => [html("dt", name), html("dd", text(value))]),
  );
}

function sidebar({ report, header, notes, resumed }) {
  const counts = (tally, kind) =>
    barList(
      Object.entries(tally).map(([name, value]) => ({
        label: words(name),
        value,
        detail: grouped(value),
        kind,
      })),
    );
  return html(
    "aside",
    Object.keys(report.misses).length > 0 && card("Why it missed", counts(report.misses, "wrong")),
    Object.keys(report.ends).length > 0 && card("How solvers ended", counts(report.ends)),
    report.roles.length > 0 && card("Tokens by role", roleBars(report.roles)),
    notes.length > 0 && card("Notes", noteList(notes)),
    card(
      "Run",
      facts({
        model: header.model,
        "back end": header.dialect,
        preset: report.preset,
        ...chosenFunctions(header.settings),
        [resumed ? "resumed" : "started"]: new Date(header.date).toLocaleString([], {
          dateStyle: "medium",
          timeStyle: "short",
        }),
        sandbox: header.confinement,
        "cache hits": percent(report.cache_hit_rate),
        preemptions: report.preemptions ?? "–",
      }),
      html("details", html("summary", "All settings"), facts(header.settings)),
    ),
  );
}

function progressBanner({ finished, unfinished }) {
  const open = entries.length - finished;
  const counts = [
    `${finished} finished`,
    open > 0 && `${open} unfinished`,
    unfinished > open && `${unfinished - open} not begun`,
  ];
  return html(
    "p.banner",
    `This run is not over: ${counts.filter(Boolean).join(", ")}. `,
    "Scores count the finished problems; tokens and calls count every attempt that has ended. ",
    "Run aimo view again to see more.",
  );
}

function overviewPage() {
  return [
    run.report.unfinished > 0 && progressBanner(run.report),
    headline(run.report),
    entries.length > 0 && card(["Clock", legend(entries.map((entry) => entry.kind))], timeline()),
    html(
      "div.columns",
      html("section.card.flush", html("div.toolbar", chips()), html("div", { id: "problems" })),
      sidebar(run),
    ),
  ];
}
