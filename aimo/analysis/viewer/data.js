// The run: its problems, their answers and their conversations.

/** The run's data. An answer with more digits than a Number holds is kept as its text. */
function readRun(text) {
  const exact = (_, value, { source }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? source : value;
  return JSON.parse(text, /"(answer|truth|written)":-?\d{16}/.test(text) ? exact : undefined);
}

const run = readRun(byId("data").textContent);
const OVERVIEW = "#/"; // a bare # would scroll to the top before the place is kept

const keyOf = (id, repeat) => `${repeat} ${id}`;
const outcomes = new Map(run.report.outcomes.map((o) => [keyOf(o.id, o.repeat), o]));
const clock = run.header.settings.mode === "batch" ? null : run.header.clock;
const repeated = run.entries.some((entry) => entry.repeat > 0);

/** How an answer looks: its colour class. */
function kindOf(answer, { problem, grade }) {
  if (answer == null) return "none";
  if (problem.truth == null || grade?.gradable === false) return "plain";
  if (answer === problem.truth || grade?.matches.includes(answer)) return "right";
  // Closed forms are graded when their problem ends.
  return grade || run.header.settings.answers !== "math" ? "wrong" : "plain";
}

/** An attempt's answer as it wrote it, which is what it is graded by. */
const ownForm = (attempt) => attempt.written ?? attempt.answer;

/** An answer as a node: LaTeX is drawn, with its source as the tooltip. */
function drawn(answer) {
  if (typeof answer !== "string") return answer ?? "–";
  const body = answer.includes("$") ? prose(answer, { flat: true }) : wrapping(renderMaths(answer));
  return html("span.form", { title: answer }, state.source ? answer : body);
}

function truthOf({ problem, grade }) {
  if (problem.truth == null) return null;
  const text = prose(String(problem.truth), { flat: true });
  const truth = grade?.gradable === false && html("span.form", { title: problem.truth }, text);
  return html("span", "truth ", truth || drawn(problem.truth));
}

const entries = run.entries.map((entry, number) => {
  const { problem, repeat, verdict, attempts } = entry;
  const [first, end] = entry.run_notes;
  const outcome = outcomes.get(keyOf(problem.id, repeat));
  return {
    ...entry,
    number,
    href: `#/${encodeURIComponent(problem.id)}/${repeat}`,
    label: repeated ? `${problem.id} (repeat ${repeat + 1})` : problem.id,
    attempts: attempts.toSorted((a, b) => a.index - b.index),
    kind: !verdict ? "open" : outcome.miss ? "wrong" : kindOf(verdict.answer, entry),
    miss: outcome?.miss,
    weak: outcome?.weak,
    tokens: sum(attempts.map((attempt) => attempt.tokens)),
    notes: [
      ...entry.notes,
      ...run.notes.slice(first, end ?? undefined).map((note) => ({ ...note, shared: true })),
    ].sort((a, b) => a.time - b.time),
  };
});

function attemptKind(entry, attempt) {
  if (attempt.end === "cancelled") return "cancelled";
  if (attempt.weight <= 0 && !attempt.fault) return "helper";
  return kindOf(ownForm(attempt), entry);
}

const isForced = (attempt) =>
  attempt.answer != null && !["answered", "boxed", "replied"].includes(attempt.end);
const attemptHref = (entry, attempt) => `${entry.href}/${attempt.index}`;

const FILTERS = {
  All: () => true,
  Misses: (entry) => entry.miss,
  Weak: (entry) => entry.weak,
  Unfinished: (entry) => !entry.verdict,
};

const loaded = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));

/** An attempt's conversation, or null where the trace has none. */
async function transcriptOf(entry, attempt) {
  await loaded;
  const packed = byId(`t${entry.number}-${attempt.index}`)?.textContent;
  if (!packed) return null;
  const binary = atob(packed);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}
