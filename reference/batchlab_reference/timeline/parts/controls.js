// Choosing a step or a request, and what is chosen when the page opens.

function select(step) {
  at = Math.max(0, Math.min(step, columns - 1));
  $("step").value = at + 1;
  const here = requests
    .filter((one) => isOn(one, at))
    .map((request) => {
      const span = spanAt(request, at),
        ran = span?.kind === "skipped" ? request.spans[request.spans.indexOf(span) - 1] : span;
      return { request, span, ran, table: ran?.blocks ?? [] };
    })
    .filter((one) => one.span);
  const pool = replay(here);
  drawBatch(here, pool);
  drawPool(here, pool);
  for (const request of requests) request.row.classList.toggle("chosen", request === chosen);
  // Only the lanes are scrolled, so that the page stays where the reader put it.
  const [left, right] = edgesOfStep(at),
    view = $("scroll");
  placed(view.querySelector(".cursor"), [left, right]);
  if (left < view.scrollLeft || right + LABEL > view.scrollLeft + view.clientWidth)
    view.scrollLeft = left - (view.clientWidth - LABEL) / 2;
}

function choose(request, step) {
  chosen = request;
  select(step);
  const view = $("scroll"),
    top = request?.row.offsetTop;
  if (top < view.scrollTop + 70 || top > view.scrollTop + view.clientHeight - 30)
    view.scrollTop = top - view.clientHeight / 2;
}

document.title = $("title").textContent = run.title;
$("notes").append(...run.notes.map((note) => make("p", "", note)));
if (fault) {
  $("fault").hidden = false;
  $("fault").append(
    button(faultAt < steps.length ? `✗ Step ${faultAt + 1}` : "✗ At the end", () =>
      choose(culprit, faultAt),
    ),
    ...fault.message.split(/`([^`]*)`/).map((part, i) => (i % 2 ? make("code", "", part) : part)),
  );
}
if (missers.length) {
  $("misses").hidden = false;
  $("misses").append(
    make(
      "h2",
      "",
      `✗ ${figure(missers.length)} of ${count(requests.length, "request")} missed a target`,
    ),
    make(
      "div",
      "",
      missers.map((one) =>
        make(
          "p",
          "",
          button(`R${one.id}`, () => choose(one, worstStep(one))),
          one.missed.join(" "),
          " ",
          make("span", "soft", spent(one)),
        ),
      ),
    ),
  );
}
const zoomBy = (factor) => (
  (zoom = Math.max(1, Math.min(zoom * factor, (columns * 168 * zoom) / width))),
  drawLanes()
);
$("step").max = columns;
$("step").oninput = () => select($("step").value - 1);
$("back").onclick = () => select(at - 1);
$("on").onclick = () => select(at + 1);
$("in").onclick = () => zoomBy(2);
$("out").onclick = () => zoomBy(0.5);
$("timed").checked = missers.length > 0 || turns.size > 1;
$("timed").onchange = window.onresize = drawLanes;
document.onkeydown = (event) => {
  const other = (by) =>
    requests.length && choose(requests.at((requests.indexOf(chosen) + by) % requests.length), at);
  const inLanes = event.target === $("scroll") && {
    ArrowDown: () => other(1),
    ArrowUp: () => other(-1),
    Home: () => select(0),
    End: () => select(columns),
  };
  const act = {
    ArrowLeft: $("back").onclick,
    ArrowRight: $("on").onclick,
    "+": $("in").onclick,
    "-": $("out").onclick,
    ...inLanes,
  }[event.key];
  if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  act();
};
drawLanes();
const hasItsPlace = fault && (faultAt < steps.length || !missers.length);
// Near a fault, each step must be wide enough to read.
if (hasItsPlace && !missers.length && width / columns < 38) zoomBy((38 * columns) / width);
if (hasItsPlace) choose(culprit, faultAt);
else if (missers.length) {
  const first = culprit ?? missers[0],
    life = xOfTime(first.last_token_ms ?? lastMs) - xOfTime(first.arrival_ms);
  zoomBy(width / 3 / Math.max(life, 1));
  choose(first, worstStep(first));
} else select(steps.reduce((best, step, i) => (step.used > steps[best].used ? i : best), 0));
