// The chosen step: who ran in it, and what the pool held.

// What each slot holds after the chosen step, and whose tables name each block.
function replay(here) {
  const pool = new Map(),
    writes = [];
  const block = (id) => pool.get(id) ?? pool.set(id, { slots: [], holders: [] }).get(id);
  for (const request of requests.filter((one) => isOn(one, at))) {
    for (const span of request.spans.filter((one) => one.steps && one.blocks.length)) {
      for (let i = span.first; i < span.until && i <= at; i++)
        if (isOn(request, i)) writes.push({ request, span, i });
    }
  }
  writes.sort((a, b) => a.i - b.i || a.span.place - b.span.place);
  // A wrong read is shown as it was, before the later chunks of its step wrote anything.
  const read =
    at === faultAt && fault.block != null
      ? writes.findIndex((one) => one.i === at && one.request === culprit)
      : -1;
  for (const { request, span, i } of read < 0 ? writes : writes.slice(0, read + 1)) {
    const { start, end } = work(span, i);
    for (
      let position = Math.max(start, 0);
      position < Math.min(end, span.blocks.length * size);
      position++
    ) {
      block(span.blocks[Math.floor(position / size)]).slots[position % size] = {
        request,
        position,
        step: i,
      };
    }
  }
  for (const { request, table } of here)
    for (const id of new Set(table)) block(id).holders.push(request);
  return pool;
}

function slot(classes, top, bottom, tint) {
  return styled(make("div", `slot ${classes}`, `${top ?? "·"}`, make("small", "", `${bottom}`)), {
    background: tint ?? "",
  });
}
const found = (held) =>
  held ? `holds R${held.request.id}'s position ${held.position}` : "was never written";
const isWrong = (id) => at === faultAt && id != null && id === fault.block;

// A request's own tokens, laid over its block table. Each has the colour of whoever wrote its slot.
function strip({ request, span, ran, table }, pool) {
  const { start, end } = ran?.steps ? work(ran, at) : { start: 0, end: 0 };
  const made = request.spans.reduce(
    (most, one) => (one.steps && one.first <= at ? Math.max(most, work(one, at).end + 1) : most),
    0,
  );
  const length = Math.max(
    end,
    Math.min(request.tokens.length, Math.max(request.prompt_tokens, made)),
  );
  if (!request.tokens.length || length > 96) return null;
  // The tokens that have no block come last, in one group.
  return make(
    "div",
    "blocks",
    range(Math.min(table.length, 96) + (length > table.length * size)).map((index) => {
      const id = table[index],
        mine = request === culprit && isWrong(id);
      const slots = range(id == null ? length : size)
        .map((i) => index * size + i)
        .filter((position) => position < length)
        .map((position) => {
          const held = position < end && pool.get(id)?.slots[position % size];
          const wrong = at === faultAt && request === culprit && position === fault.position;
          const classes = [
            span?.steps && start <= position && position < end && "new",
            position >= request.prompt_tokens && "output",
            (wrong || position >= request.tokens.length) && "wrong",
          ];
          return slot(
            classes.filter(Boolean).join(" "),
            request.tokens[position] ?? "no token",
            wrong && mine ? `${position}, but the slot ${found(held)}` : position,
            held?.request?.tint,
          );
        });
      return make(
        "div",
        `block ${id == null ? "free" : ""} ${mine ? "wrong" : ""}`,
        id == null ? (span ? "no block" : "its tokens") : `block ${id}`,
        make("div", "slots", slots),
      );
    }),
  );
}

function doing({ request, span, table }) {
  const ended =
    endOf(request) === at
      ? " It ends in this step."
      : endOf(request) != null && endOf(request) < at
        ? " It had already ended."
        : "";
  if (!span)
    return request.refused
      ? "was refused."
      : ended
        ? `ended in step ${endOf(request) + 1}.`
        : isOn(request, at)
          ? "has not arrived."
          : "is on another replica.";
  if (!span.steps) {
    const state =
      span.first >= steps.length
        ? span.kind === "waiting"
          ? "never ran"
          : "has not ended"
        : span.kind === "skipped"
          ? `has been left out since step ${span.first + 1}`
          : `has been ${span.kind} since step ${span.first + 1}`;
    return `${state}. Its prompt has ${count(request.prompt_tokens, "token")}.`;
  }
  const { start, end } = work(span, at);
  const positions =
    end - start > 1
      ? `positions ${start} to ${end - 1}`
      : end > start
        ? `position ${start}`
        : `no tokens, at position ${start}`;
  const hit =
    span.cached && span.first === at
      ? ` It took ${count(span.cached, "token")} from the cache.`
      : "";
  const blocks =
    table.length && (!request.tokens.length || table.length * size > 96)
      ? ` Its blocks: ${table.slice(0, 64).join(", ")}${table.length > 64 ? ", …" : "."}`
      : "";
  const left =
    end < request.prompt_tokens ? `, with ${request.prompt_tokens - end} still to compute` : "";
  return `${KINDS[span.kind]}: ${positions}. Its prompt has ${count(request.prompt_tokens, "token")}${left}.${hit}${ended}${blocks}`;
}

function drawBatch(here, pool) {
  const step = steps[at],
    running = here.filter((one) => one.span.steps);
  const where = step?.replica == null ? "" : ` on replica ${step.replica}`;
  $("now").textContent = !step
    ? "After the last step"
    : `Step ${at + 1}${where}: ${count(step.tokens, "token")} for ${count(running.length, "request")}, from ${figure(step.start_ms)} to ${figure(step.end_ms)} ms`;
  if (step?.tokens > (run.token_budget ?? Infinity))
    $("now").append(make("p", "bad", `✗ The budget is ${count(run.token_budget, "token")}.`));
  const rest = (requests.length <= 6 ? requests : [chosen]).filter(
    (one) => one && !here.some(({ request }) => request === one),
  );
  const rank = (one) =>
    requests.length > 6
      ? one.request === chosen
        ? 0
        : one.span?.steps
          ? one.span.kind === "decode"
            ? 2
            : 1
          : 3
      : requests.indexOf(one.request);
  const all = [...here, ...rest.map((request) => ({ request, table: [] }))].sort(
    (a, b) => rank(a) - rank(b),
  );
  const rows = all
    .slice(0, MOST_ROWS)
    .map((one) =>
      make(
        "div",
        "",
        who(one.request),
        " ",
        doing(one),
        (requests.length <= 6 || one.request === chosen) && strip(one, pool),
        one.request === chosen && !fault && make("p", "soft", spent(chosen)),
      ),
    );
  $("batch").replaceChildren(
    ...make(
      "div",
      "",
      rows,
      all.length > MOST_ROWS &&
        make("p", "soft", `${figure(all.length - MOST_ROWS)} more are in the lanes above.`),
      rows.some((one) => one.querySelector(".slot")) &&
        make(
          "p",
          "soft",
          "Each token is above its position. A heavy edge: computed in this step. A round top: output.",
        ),
    ).children,
  );
}

// Without tables, what a request holds follows from how many of its tokens are computed.
function counted(here, used) {
  const held = here
    .filter(({ ran }) => ran?.steps)
    .map(({ request, ran }) => [request, Math.ceil(work(ran, at).end / size)])
    .sort((a, b) => b[1] - a[1]);
  const saved = held.reduce((sum, [, blocks]) => sum + blocks, -used);
  return make(
    "div",
    "",
    run.num_blocks &&
      make("div", "meter", styled(make("div", ""), { width: `${(100 * used) / run.num_blocks}%` })),
    make(
      "div",
      "blocks",
      held
        .slice(0, 256)
        .map(([request, blocks]) =>
          make("div", "block", who(request), ` ${count(blocks, "block")}`),
        ),
    ),
    make(
      "p",
      "soft",
      saved > 0 && `Sharing saves at least ${count(saved, "block")}. `,
      `A block holds ${count(size, "token")}. This engine counts its blocks and does not name them.`,
      !run.num_blocks && " Its pool has no limit.",
    ),
  );
}

function drawPool(here, pool) {
  const used =
    steps[Math.min(at, steps.length - 1)]?.used ??
    [...pool.values()].filter((block) => block.holders.length).length;
  const of = run.num_blocks == null ? "" : ` of ${figure(run.num_blocks)}`;
  $("held").textContent =
    `The pool: ${figure(used)}${of} blocks are ${hasTables ? "in a request's table" : "in use"}`;
  if (!hasTables && !(run.num_blocks != null && steps.every((step) => step.used == null))) {
    return $("pool").replaceChildren(counted(here, used));
  }
  const leaked = new Set(at === faultAt ? fault.leaked : []);
  const ids = [
    ...new Set([
      ...range(run.num_blocks <= SMALL_POOL ? run.num_blocks : 0),
      ...pool.keys(),
      ...leaked,
    ]),
  ]
    .sort((a, b) => a - b)
    .slice(0, MOST_BLOCKS);
  const hasSlots =
    Math.min(run.num_blocks ?? Infinity, isFew ? ids.length : Infinity) * size <= MOST_SLOTS;
  const cards = ids.map((id) => {
    const { slots = [], holders = [] } = pool.get(id) ?? {};
    const isOutside = id < 0 || id >= (run.num_blocks ?? Infinity);
    const cells =
      hasSlots &&
      range(size).map((i) => {
        const held = slots[i],
          wrong =
            isWrong(id) && fault.position != null && fault.position % size === i ? "wrong" : "";
        if (!held) return slot(wrong, null, "empty");
        return slot(
          `${wrong} ${held.step === at ? "new" : ""}`,
          held.request.tokens[held.position] ?? "?",
          `R${held.request.id}:${held.position}`,
          held.request.tint,
        );
      });
    const classes = [
      holders.length > 1 && "shared",
      leaked.has(id) ? "leaked" : !holders.length && "free",
      (isWrong(id) || isOutside) && "wrong",
    ];
    return make(
      "div",
      `block ${classes.filter(Boolean).join(" ")}`,
      make("b", "", `${id}`),
      " ",
      holders.slice(0, 8).flatMap((one) => [who(one), " "]),
      holders.length > 1 && (holders.length > 8 ? `shared by ${holders.length}` : "shared"),
      leaked.has(id) && "leaked",
      isOutside && " is not in the pool",
      cells && make("div", "slots", cells),
    );
  });
  const idle = here
    .filter((one) => one.table.length && !one.span.steps)
    .map((one) => `R${one.request.id}`);
  $("pool").replaceChildren(
    make("div", "blocks", cards),
    make(
      "p",
      "soft",
      hasSlots && "Each slot shows its token, and the request and position that wrote it. ",
      `A dashed block is in no table${leaked.size ? "" : ": it is free, cached or leaked"}.`,
      idle.length > 0 &&
        ` For ${idle.slice(0, 8).join(", ")}, this is the table of its last run, which it may have given up.`,
      run.num_blocks > ids.length &&
        (ids.length < MOST_BLOCKS
          ? ` The other ${figure(run.num_blocks - ids.length)} have not been used.`
          : ` Only the first ${figure(MOST_BLOCKS)} are drawn.`),
    ),
  );
}
