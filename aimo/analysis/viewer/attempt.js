// One attempt: its conversation, under an entropy curve that doubles as a map of it.

const LABELS = {
  user: "User",
  reasoning: "Reasoning",
  code: "Python",
  output: "Output",
  final: "Final",
};
// Format 1 has no status for an output, so there its text must tell.
const FAILURE = /^(?:Traceback \(|\w*(?:Error|Exception|Interrupt)\b|\[Timed out|\[The kernel)/m;

function messageNode({ kind, text, tokens, status }, guessStatus) {
  const body =
    kind === "code"
      ? html("pre", python(text, search.pattern))
      : kind === "system" || kind === "output"
        ? html("pre", marked(text, search.pattern))
        : html("div.prose", passages(text));
  const appended = !tokens && (kind === "reasoning" || kind === "final");
  const detail = appended ? "added by the solver" : tokens ? plural(tokens, "token") : status;
  const failed = status || (guessStatus && kind === "output" && FAILURE.test(text));
  const spec = ["message", kind, appended && "appended", failed && "failure"]
    .filter(Boolean)
    .join(".");
  const label = html("header", LABELS[kind], html("small", detail));
  return kind === "system"
    ? html(`details.${spec}`, { tabindex: -1 }, html("summary", "System prompt"), body)
    : html(`article.${spec}`, { tabindex: -1 }, label, body);
}

/** The curve, with a tick for each Python call and a cursor that follows the reading position. */
function entropyMap(entropy, messages, nodes) {
  const total = sum(messages.map((message) => message.tokens));
  if (!total) return null;
  let sampled = 0;
  const stretches = messages
    .map(({ kind, tokens }, i) => ({
      kind,
      tokens,
      start: (sampled += tokens) - tokens,
      node: nodes[i],
    }))
    .filter((stretch) => stretch.tokens);
  const cursor = html("span.pin.cursor");
  const readout = html("span.muted.number");
  const describe = (share) => {
    const bits = entropy[Math.min(entropy.length - 1, Math.floor(share * entropy.length))];
    const place = `token ${grouped(Math.round(share * total))} of ${grouped(total)}`;
    readout.textContent = bits == null ? place : `${bits.toFixed(2)} bits at ${place}`;
  };
  const follow = () => {
    const { node, start, tokens } = stretches.findLast(({ node }) => reached(node)) ?? stretches[0];
    const share = (start + tokens * shareRead(node.getBoundingClientRect())) / total;
    cursor.style.left = length(share);
    describe(share);
  };
  const pointedAt = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    return clamp((event.clientX - box.left) / box.width, 0, 1);
  };
  const jump = (event) => {
    const token = pointedAt(event) * total;
    const { node, start, tokens } = stretches.findLast((stretch) => stretch.start <= token);
    const box = node.getBoundingClientRect();
    scrollBy(0, box.top + (box.height * (token - start)) / tokens - READING_LINE);
  };
  const ticks = stretches
    .filter(({ kind }) => kind === "code")
    .map(({ start, node }) =>
      pin(node.nextSibling?.matches(".failure") ? "call.wrong" : "call.helper", start, total),
    );
  window.onscroll = follow;
  describe(0);
  return html(
    "section.card.map",
    html("h2", entropy.length ? "Entropy" : "No entropy was recorded", readout),
    html(
      "div.plot",
      {
        onclick: jump,
        onmousemove: (event) => describe(pointedAt(event)),
        onmouseleave: follow,
        title: "Click to go there. The ticks are Python calls.",
      },
      entropy.length > 0 && entropyCurve(entropy),
      ticks,
      cursor,
    ),
  );
}

function attemptPage(entry, attempt, transcript) {
  const messages = transcript?.messages.filter(({ kind, text }) => text || kind !== "system") ?? [];
  const guessStatus = attempt.python_errors > 0 && !messages.some((message) => message.status);
  const nodes = messages.map((message) => messageNode(message, guessStatus));
  const forked = transcript?.messages[0]?.kind === "user";
  const conversation = html(
    "div.conversation",
    forked &&
      html("p.muted.forked", "This is a fork: it goes on from another attempt's conversation."),
    nodes,
  );
  const outcome =
    attempt.answer == null
      ? "no answer"
      : [`${isForced(attempt) ? "forced " : ""}answer `, drawn(ownForm(attempt))];
  const figures = [
    `ended: ${words(attempt.end)}`,
    plural(attempt.tokens, "token"),
    duration(attempt.ended - attempt.started),
    attempt.entropy != null && `entropy ${attempt.entropy.toFixed(2)}`,
    plural(attempt.python_calls, "Python call"),
    attempt.python_errors > 0 && `${attempt.python_errors} failed`,
    `temperature ${attempt.temperature}`,
    attempt.weight !== 1 && `vote weight ${attempt.weight}`,
  ];
  return html(
    "div.reading",
    html(
      "div.heading-bar",
      html("h1", `Attempt ${attempt.index}`),
      badge("plain", attempt.role),
      badge(attemptKind(entry, attempt), outcome),
      attempt.written != null && html("span.muted.counted", "counted as ", drawn(attempt.answer)),
      entry.problem.truth != null && html("span.muted", truthOf(entry)),
      pager(entry.attempts, attempt, (other) => attemptHref(entry, other)),
    ),
    html("p.muted.figures", figures.filter(Boolean).join("  ·  ")),
    attempt.fault && html("p.banner", attempt.fault),
    transcript
      ? [entropyMap(transcript.entropy, messages, nodes), conversation]
      : html("p.empty", "The trace holds no conversation for it."),
  );
}
