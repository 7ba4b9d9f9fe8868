// A lane for each request, under the rows that count each step.

const xOfTime = (ms) => ((ms - zeroMs) / allMs) * width;
const xOfStep = (i) => (i / columns) * width;
const edges = (span) =>
  $("timed").checked
    ? [span.start_ms, span.end_ms].map(xOfTime)
    : [span.first, span.until].map(xOfStep);
const edgesOfStep = (i) =>
  edges({ start_ms: lastMs, end_ms: zeroMs + allMs, ...steps[i], first: i, until: i + 1 });
const placed = (element, [left, right]) =>
  styled(element, { left: `${left}px`, width: right == null ? "" : `${right - left}px` });
const row = (classes, name, ...cells) =>
  make("div", `row ${classes}`, name, make("div", "track", ...cells));
const fits = (text, [left, right]) => String(text).length * 7 + 4 <= right - left;

function lane(request, roomy) {
  const cells = [];
  for (const span of request.spans) {
    const open = request.last_token_ms == null && span === request.spans.at(-1);
    const [left, right] = edges(span),
      whole = [left, open ? width : right];
    if (whole[1] <= left && span.kind !== "preempted") continue;
    // Where there is room, each step has a cell that names the positions which it computed.
    const own =
      roomy && span.steps
        ? range(span.until - span.first)
            .map((i) => i + span.first)
            .filter((i) => isOn(request, i))
        : [];
    for (const i of own) {
      const { start, end } = work(span, i),
        box = edgesOfStep(i);
      const text = end - start > 1 ? `${start}–${end - 1}` : end > start ? `${start}` : "none";
      cells.push(placed(make("div", `span ${span.kind}`, isFew && fits(text, box) && text), box));
    }
    if (!own.length) cells.push(placed(make("div", `span ${span.kind}`), whole));
    if (span.cached) cells.push(placed(make("div", "hit", "◆"), [left]));
  }
  const last = endOf(request);
  if (last != null) cells.push(placed(make("div", "end"), [edgesOfStep(last)[1] - 2]));
  if (request.refused)
    cells.push(placed(make("div", "", "refused"), [edgesOfStep(stepAt(request.arrival_ms))[0]]));
  if (request === culprit) cells.push(placed(make("div", "culprit"), edgesOfStep(faultAt)));
  const bad = request === culprit || request.missed.length;
  request.row = row(
    "",
    make("div", bad ? "name bad" : "name", `R${request.id}`, bad && " ✗"),
    cells,
  );
  request.row.onclick = () => (chosen = request);
  return request.row;
}

function bars(name, value, limit) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const path = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
  const boxes = steps.map((_, i) => edgesOfStep(i));
  const most = steps.reduce((top, step) => Math.max(top, value(step)), limit ?? 1);
  path.setAttribute(
    "d",
    steps
      .map((step, i) => `M${boxes[i][0]} 22v${(-20 * value(step)) / most}H${boxes[i][1]}V22z`)
      .join(""),
  );
  const labels = steps.map((step, i) => {
    const isOver = value(step) > (limit ?? Infinity),
      text = isOver ? `${value(step)} > ${limit}` : `${value(step)}`;
    const label = fits(text, boxes[i]) && text;
    return (label || isOver) && placed(make("div", isOver ? "flag" : "", label), boxes[i]);
  });
  return row("", make("div", "name", name), styled(svg, { width: `${width}px` }), labels);
}

function axis() {
  const ticks = [];
  let free = 0;
  const every =
    [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000].find(
      (n) => xOfStep(n) > 9 * String(columns).length + 12,
    ) ?? 10000;
  for (const i of range(steps.length)) {
    const box = edgesOfStep(i);
    if ((i + 1) % every || box[0] < free || box[0] + 7 * String(i + 1).length > width) continue;
    ticks.push(placed(make("div", "", i + 1), fits(i + 1, box) ? box : [box[0]]));
    free = box[0] + 7 * String(i + 1).length + 6;
  }
  const flag = [`✗ ${faultAt < steps.length ? faultAt + 1 : "end"}`, "✗", ""].find(
    (text) => !text || fits(text, edgesOfStep(faultAt)),
  );
  return row(
    "",
    make("div", "name", "Step"),
    ticks,
    fault && placed(make("div", "flag", flag), edgesOfStep(faultAt)),
  );
}

function drawLanes() {
  width = Math.min($("scroll").clientWidth - LABEL - 18, columns * 84) * zoom;
  const roomy = width / columns >= 18 && requests.length * columns <= 20000 && turns.size < 2;
  const isCounted = steps.some((step) => step.used != null) && turns.size < 2;
  const head = make(
    "div",
    "head",
    axis(),
    bars("Tokens", (step) => step.tokens, run.token_budget),
    isCounted && bars("Blocks", (step) => step.used, run.num_blocks),
  );
  const rows = requests.flatMap((one, i) => [
    one.replica != null &&
      one.replica !== requests[i - 1]?.replica &&
      row("replica", make("div", "name", `Replica ${one.replica}`)),
    lane(one, roomy),
  ]);
  const column = (classes) =>
    styled(make("div", `column ${classes}`), { marginLeft: `${LABEL}px` });
  $("chart").replaceChildren(
    make(
      "div",
      roomy ? "roomy" : "",
      head,
      rows,
      fault && placed(column("faulty"), edgesOfStep(faultAt)),
      column("cursor"),
    ),
  );
  $("chart").style.cssText =
    `width: ${LABEL + width}px; --label: ${LABEL}px; --lane: ${isFew ? 30 : 15}px`;
  $("chart").onclick = (event) => {
    const x = event.clientX - $("chart").getBoundingClientRect().left - LABEL;
    if (event.target.closest(".name")) return select(at);
    const under = range(columns).findLast(
      (i) => edgesOfStep(i)[0] <= x && (!chosen || isOn(chosen, i)),
    );
    select(under ?? 0);
  };
  const kinds = new Set(
    requests.flatMap((one) =>
      one.spans
        .filter(
          (span) =>
            span.until > span.first || span.end_ms > span.start_ms || span.first === faultAt,
        )
        .map((span) => span.kind),
    ),
  );
  $("legend").replaceChildren(
    ...make(
      "p",
      "",
      Object.keys(KINDS)
        .filter((kind) => kinds.has(kind))
        .map((kind) => make("span", "", make("i", kind), KINDS[kind])),
      requests.some((one) => one.spans.some((span) => span.cached)) &&
        make("span", "", make("b", "hit", "◆"), "cache hit"),
      requests.some((one) => one.last_token_ms != null) &&
        make("span", "", make("b", "", "┃"), "its last token"),
      roomy && isFew && make("span", "", "A cell names the positions that it computed."),
    ).children,
  );
  select(at);
}
