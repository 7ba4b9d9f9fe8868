"use strict";
// Every text reaches the page as a text node, and never as markup.
const run = JSON.parse(document.getElementById("run").textContent);
const { fault, requests, block_size: size } = run;
const named = (...keys) => (values) => Object.fromEntries(keys.map((key, i) => [key, values[i]]));
const steps = run.steps.map(named("start_ms", "end_ms", "tokens", "used", "replica"));
const turns = new Map();
for (const step of steps) turns.set(step.replica, (step.turn = (turns.get(step.replica) ?? -1) + 1));
const TINTS = ["#cfe6f7", "#fde3b0", "#c9eedd", "#f3d6e7", "#f7f3b5", "#dcd9f5", "#e3e3e3"];
requests.forEach((request, i) => {
  request.tint = TINTS[i % TINTS.length];
  request.spans = request.spans.map(
    named("kind", "first", "until", "start_ms", "end_ms", "start", "tokens", "steps", "cached", "blocks", "place"));
});
const KINDS = { waiting: "waiting", prefill: "prefill", decode: "decode", skipped: "left out of the step",
  preempted: "preempted", recompute: "computed again" };
const LABEL = 74; // The width of a lane's name, in pixels.
const MOST_ROWS = 16, MOST_SLOTS = 256, MOST_BLOCKS = 1024, SMALL_POOL = 32;

// A fault that belongs to no step gets a column of its own, after the last.
const faultAt = fault ? (fault.step >= 1 && fault.step <= steps.length ? fault.step - 1 : steps.length) : -1;
const columns = Math.max(steps.length, faultAt + 1, 1);
const culprit = requests.find((one) => fault && one.id === fault.request);
const missers = requests.filter((one) => one.missed.length);
const isFew = requests.length <= 16;
const hasTables = requests.some((one) => one.spans.some((span) => span.blocks.length));
const zeroMs = requests.reduce((least, one) => Math.min(least, one.arrival_ms), steps[0]?.start_ms ?? 0);
const lastMs = steps.reduce((most, step) => Math.max(most, step.end_ms), zeroMs + 0.001);
const allMs = (lastMs - zeroMs) * (columns > steps.length ? 1.05 : 1);
let at = Math.max(faultAt, 0), chosen = culprit, zoom = 1, width = 0;

const $ = (id) => document.getElementById(id);
const figure = (number) => number.toLocaleString("en", { maximumFractionDigits: 1 });
const count = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;
const range = (length) => Array.from({ length }, (_, i) => i);
function make(tag, classes, ...children) {
  const element = Object.assign(document.createElement(tag), { className: classes });
  element.append(...children.flat().filter(Boolean));
  return element;
}
const styled = (element, style) => (Object.assign(element.style, style), element);
const who = (request) => styled(make("span", "who", `R${request.id}`), { background: request.tint });
const button = (text, onclick) => Object.assign(make("button", "", text), { onclick });

// The lanes

const xOfTime = (ms) => ((ms - zeroMs) / allMs) * width;
const xOfStep = (i) => (i / columns) * width;
const edges = (span) => ($("timed").checked ? [span.start_ms, span.end_ms].map(xOfTime) : [span.first, span.until].map(xOfStep));
const edgesOfStep = (i) => edges({ start_ms: lastMs, end_ms: zeroMs + allMs, ...steps[i], first: i, until: i + 1 });
const placed = (element, [left, right]) => styled(element, { left: `${left}px`, width: right == null ? "" : `${right - left}px` });
const row = (classes, name, ...cells) => make("div", `row ${classes}`, name, make("div", "track", ...cells));
const fits = (text, [left, right]) => String(text).length * 7 + 4 <= right - left;

function lane(request, roomy) {
  const cells = [];
  for (const span of request.spans) {
    const open = request.last_token_ms == null && span === request.spans.at(-1);
    const [left, right] = edges(span), whole = [left, open ? width : right];
    if (whole[1] <= left && span.kind !== "preempted") continue;
    // Where there is room, each step has a cell that names the positions which it computed.
    const own = roomy && span.steps ? range(span.until - span.first).map((i) => i + span.first).filter((i) => isOn(request, i)) : [];
    for (const i of own) {
      const { start, end } = work(span, i), box = edgesOfStep(i);
      const text = end - start > 1 ? `${start}–${end - 1}` : end > start ? `${start}` : "none";
      cells.push(placed(make("div", `span ${span.kind}`, isFew && fits(text, box) && text), box));
    }
    if (!own.length) cells.push(placed(make("div", `span ${span.kind}`), whole));
    if (span.cached) cells.push(placed(make("div", "hit", "◆"), [left]));
  }
  const last = endOf(request);
  if (last != null) cells.push(placed(make("div", "end"), [edgesOfStep(last)[1] - 2]));
  if (request.refused) cells.push(placed(make("div", "", "refused"), [edgesOfStep(stepAt(request.arrival_ms))[0]]));
  if (request === culprit) cells.push(placed(make("div", "culprit"), edgesOfStep(faultAt)));
  const bad = request === culprit || request.missed.length;
  request.row = row("", make("div", bad ? "name bad" : "name", `R${request.id}`, bad && " ✗"), cells);
  request.row.onclick = () => (chosen = request);
  return request.row;
}

function bars(name, value, most) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const path = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
  const boxes = steps.map((_, i) => edgesOfStep(i));
  most ??= steps.reduce((top, step) => Math.max(top, value(step)), 1);
  path.setAttribute("d", steps.map((step, i) => `M${boxes[i][0]} 22v${(-20 * value(step)) / most}H${boxes[i][1]}V22z`).join(""));
  const labels = steps.map((step, i) => fits(value(step), boxes[i]) && placed(make("div", "", `${value(step)}`), boxes[i]));
  return row("", make("div", "name", name), styled(svg, { width: `${width}px` }), labels);
}

function axis() {
  const ticks = [];
  let free = 0;
  const every = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000].find((n) => xOfStep(n) > 9 * String(columns).length + 12) ?? 10000;
  for (const i of range(steps.length)) {
    const box = edgesOfStep(i);
    if ((i + 1) % every || box[0] < free || box[0] + 7 * String(i + 1).length > width) continue;
    ticks.push(placed(make("div", "", i + 1), fits(i + 1, box) ? box : [box[0]]));
    free = box[0] + 7 * String(i + 1).length + 6;
  }
  const flag = [`✗ ${faultAt < steps.length ? faultAt + 1 : "end"}`, "✗", ""].find((text) => !text || fits(text, edgesOfStep(faultAt)));
  return row("", make("div", "name", "Step"), ticks, fault && placed(make("div", "flag", flag), edgesOfStep(faultAt)));
}

function drawLanes() {
  width = Math.min($("scroll").clientWidth - LABEL - 18, columns * 84) * zoom;
  const roomy = width / columns >= 18 && requests.length * columns <= 20000 && turns.size < 2;
  const isCounted = steps.some((step) => step.used != null) && turns.size < 2;
  const head = make("div", "head", axis(), bars("Tokens", (step) => step.tokens), isCounted && bars("Blocks", (step) => step.used, run.num_blocks));
  const rows = requests.flatMap((one, i) => [
    one.replica != null && one.replica !== requests[i - 1]?.replica && row("replica", make("div", "name", `Replica ${one.replica}`)),
    lane(one, roomy)]);
  const column = (classes) => styled(make("div", `column ${classes}`), { marginLeft: `${LABEL}px` });
  $("chart").replaceChildren(make("div", roomy ? "roomy" : "", head, rows, fault && placed(column("faulty"), edgesOfStep(faultAt)), column("cursor")));
  $("chart").style.cssText = `width: ${LABEL + width}px; --label: ${LABEL}px; --lane: ${isFew ? 30 : 15}px`;
  $("chart").onclick = (event) => {
    const x = event.clientX - $("chart").getBoundingClientRect().left - LABEL;
    if (event.target.closest(".name")) return select(at);
    const under = range(columns).findLast((i) => edgesOfStep(i)[0] <= x && (!chosen || isOn(chosen, i)));
    select(under ?? 0);
  };
  const kinds = new Set(requests.flatMap((one) => one.spans.filter((span) => span.until > span.first || span.end_ms > span.start_ms).map((span) => span.kind)));
  $("legend").replaceChildren(...make("p", "",
    Object.keys(KINDS).filter((kind) => kinds.has(kind)).map((kind) => make("span", "", make("i", kind), KINDS[kind])),
    requests.some((one) => one.spans.some((span) => span.cached)) && make("span", "", make("b", "hit", "◆"), "cache hit"),
    requests.some((one) => one.last_token_ms != null) && make("span", "", make("b", "", "┃"), "its last token"),
    roomy && isFew && make("span", "", "A cell names the positions that it computed.")).children);
  select(at);
}

// One step

const isOn = (request, i) => !steps[i] || (steps[i].replica ?? request.replica) === request.replica;
const stepAt = (ms) => Math.max(0, steps.findLastIndex((step) => step.start_ms <= ms));
const spanAt = (request, i) => request.spans.findLast((span) => span.first <= i && (i < span.until || (i >= steps.length && span === request.spans.at(-1) && request.last_token_ms == null)));
function endOf(request) {
  if (request.last_token_ms == null) return null;
  return (request.end ??= Math.max(0, steps.findLastIndex((step, i) => step.end_ms <= request.last_token_ms + 0.001 && isOn(request, i))));
}
function work(span, i) {
  const done = i < span.until ? steps[i].turn - steps[span.first].turn : span.steps - 1;
  return { start: span.start + done * span.tokens, end: span.start + (done + 1) * span.tokens };
}

// What each slot holds after the chosen step, and whose tables name each block.
function replay(here) {
  const pool = new Map(), writes = [];
  const block = (id) => pool.get(id) ?? pool.set(id, { slots: [], holders: [] }).get(id);
  for (const request of requests.filter((one) => isOn(one, at))) {
    for (const span of request.spans.filter((one) => one.steps && one.blocks.length)) {
      for (let i = span.first; i < span.until && i <= at; i++) if (isOn(request, i)) writes.push({ request, span, i });
    }
  }
  writes.sort((a, b) => a.i - b.i || a.span.place - b.span.place);
  // A wrong read is shown as it was, before the later chunks of its step wrote anything.
  const read = at === faultAt && fault.block != null ? writes.findIndex((one) => one.i === at && one.request === culprit) : -1;
  for (const { request, span, i } of read < 0 ? writes : writes.slice(0, read + 1)) {
    const { start, end } = work(span, i);
    for (let position = Math.max(start, 0); position < Math.min(end, span.blocks.length * size); position++) {
      block(span.blocks[Math.floor(position / size)]).slots[position % size] = { request, position, step: i };
    }
  }
  for (const { request, table } of here) for (const id of new Set(table)) block(id).holders.push(request);
  return pool;
}

function slot(classes, top, bottom, tint) {
  return styled(make("div", `slot ${classes}`, `${top ?? "·"}`, make("small", "", `${bottom}`)), { background: tint ?? "" });
}
const found = (held) => (held ? `${held.request.tokens[held.position] ?? "that"} of R${held.request.id}:${held.position}` : "nothing");
const isWrong = (id) => at === faultAt && id != null && id === fault.block;

// A request's own tokens, laid over its block table. Each has the colour of whoever wrote its slot.
function strip({ request, span, ran, table }, pool) {
  const { start, end } = ran?.steps ? work(ran, at) : { start: 0, end: 0 };
  const made = request.spans.reduce((most, one) => (one.steps && one.first <= at ? Math.max(most, work(one, at).end + 1) : most), 0);
  const length = Math.max(end, Math.min(request.tokens.length, Math.max(request.prompt_tokens, made)));
  if (!request.tokens.length || length > 96) return null;
  // The tokens that have no block come last, in one group.
  return make("div", "blocks", range(Math.min(table.length, 96) + (length > table.length * size)).map((index) => {
    const id = table[index], mine = request === culprit && isWrong(id);
    const slots = range(id == null ? length : size).map((i) => index * size + i).filter((position) => position < length).map((position) => {
      const held = position < end && pool.get(id)?.slots[position % size];
      const wrong = at === faultAt && request === culprit && position === fault.position;
      const classes = [span?.steps && start <= position && position < end && "new", position >= request.prompt_tokens && "output", (wrong || position >= request.tokens.length) && "wrong"];
      return slot(classes.filter(Boolean).join(" "), request.tokens[position] ?? "no token", wrong && mine ? `${position}, but finds ${found(held)}` : position, held?.request?.tint);
    });
    return make("div", `block ${id == null ? "free" : ""} ${mine ? "wrong" : ""}`, id == null ? "no block" : `block ${id}`, make("div", "slots", slots));
  }));
}

function doing({ request, span, table }) {
  const ended = endOf(request) === at ? " This is its last token." : endOf(request) != null && endOf(request) < at ? " It had already ended." : "";
  if (!span) return request.refused ? "was refused." : ended ? `ended in step ${endOf(request) + 1}.` : isOn(request, at) ? "has not arrived." : "is on another replica.";
  if (!span.steps) {
    const state = span.first >= steps.length ? (span.kind === "waiting" ? "never ran" : "has not ended") :
      span.kind === "skipped" ? `has been left out since step ${span.first + 1}` : `has been ${span.kind} since step ${span.first + 1}`;
    return `${state}. Its prompt has ${count(request.prompt_tokens, "token")}.`;
  }
  const { start, end } = work(span, at);
  const positions = end - start > 1 ? `positions ${start} to ${end - 1}` : end > start ? `position ${start}` : `no tokens, at position ${start}`;
  const hit = span.cached && span.first === at ? ` It took ${count(span.cached, "token")} from the cache.` : "";
  const blocks = table.length && (!request.tokens.length || table.length * size > 96) ? ` Its blocks: ${table.slice(0, 64).join(", ")}${table.length > 64 ? ", …" : "."}` : "";
  const left = end < request.prompt_tokens ? `, with ${request.prompt_tokens - end} still to compute` : "";
  return `${KINDS[span.kind]}: ${positions}. Its prompt has ${count(request.prompt_tokens, "token")}${left}.${hit}${ended}${blocks}`;
}

function drawBatch(here, pool) {
  const step = steps[at], running = here.filter((one) => one.span.steps);
  const where = step?.replica == null ? "" : ` on replica ${step.replica}`;
  $("now").textContent = !step ? "After the last step" :
    `Step ${at + 1}${where}: ${count(step.tokens, "token")} for ${count(running.length, "request")}, from ${figure(step.start_ms)} to ${figure(step.end_ms)} ms`;
  const rest = (requests.length <= 6 ? requests : [chosen]).filter((one) => one && !here.some(({ request }) => request === one));
  const rank = (one) => (requests.length > 6 ? (one.request === chosen ? 0 : one.span?.steps ? (one.span.kind === "decode" ? 2 : 1) : 3) : requests.indexOf(one.request));
  const all = [...here, ...rest.map((request) => ({ request, table: [] }))].sort((a, b) => rank(a) - rank(b));
  const rows = all.slice(0, MOST_ROWS).map((one) => make("div", "", who(one.request), " ", doing(one), (requests.length <= 6 || one.request === chosen) && strip(one, pool),
    one.request === chosen && !fault && make("p", "soft", spent(chosen))));
  $("batch").replaceChildren(...make("div", "", rows, all.length > MOST_ROWS && make("p", "soft", `${figure(all.length - MOST_ROWS)} more are in the lanes above.`),
    rows.some((one) => one.querySelector(".slot")) && make("p", "soft", "Each token is above its position. A heavy edge: computed in this step. A round top: output.")).children);
}

// Without tables, what a request holds follows from how many of its tokens are computed.
function counted(here, used) {
  const held = here.filter(({ ran }) => ran?.steps).map(({ request, ran }) => [request, Math.ceil(work(ran, at).end / size)]).sort((a, b) => b[1] - a[1]);
  const saved = held.reduce((sum, [, blocks]) => sum + blocks, -used);
  return make("div", "", run.num_blocks && make("div", "meter", styled(make("div", ""), { width: `${(100 * used) / run.num_blocks}%` })),
    make("div", "blocks", held.slice(0, 256).map(([request, blocks]) => make("div", "block", who(request), ` ${count(blocks, "block")}`))),
    make("p", "soft", saved > 0 && `Sharing saves at least ${count(saved, "block")}. `, `A block holds ${count(size, "token")}. This engine counts its blocks and does not name them.`,
      !run.num_blocks && " Its pool has no limit."));
}

function drawPool(here, pool) {
  const used = steps[Math.min(at, steps.length - 1)]?.used ?? [...pool.values()].filter((block) => block.holders.length).length;
  const of = run.num_blocks == null ? "" : ` of ${figure(run.num_blocks)}`;
  $("held").textContent = `The pool: ${figure(used)}${of} blocks are ${hasTables ? "in a request's table" : "in use"}`;
  if (!hasTables && !(run.num_blocks != null && steps.every((step) => step.used == null))) {
    return $("pool").replaceChildren(counted(here, used));
  }
  const leaked = new Set(at === faultAt ? fault.leaked : []);
  const ids = [...new Set([...range(run.num_blocks <= SMALL_POOL ? run.num_blocks : 0), ...pool.keys(), ...leaked])].sort((a, b) => a - b).slice(0, MOST_BLOCKS);
  const hasSlots = Math.min(run.num_blocks ?? Infinity, isFew ? ids.length : Infinity) * size <= MOST_SLOTS;
  const cards = ids.map((id) => {
    const { slots = [], holders = [] } = pool.get(id) ?? {};
    const isOutside = id < 0 || id >= (run.num_blocks ?? Infinity);
    const cells = hasSlots && range(size).map((i) => {
      const held = slots[i], wrong = isWrong(id) && fault.position != null && fault.position % size === i ? "wrong" : "";
      if (!held) return slot(wrong, null, "empty");
      return slot(`${wrong} ${held.step === at ? "new" : ""}`, held.request.tokens[held.position] ?? "?", `R${held.request.id}:${held.position}`, held.request.tint);
    });
    const classes = [holders.length > 1 && "shared", leaked.has(id) ? "leaked" : !holders.length && "free", (isWrong(id) || isOutside) && "wrong"];
    return make("div", `block ${classes.filter(Boolean).join(" ")}`, make("b", "", `${id}`), " ", holders.slice(0, 8).flatMap((one) => [who(one), " "]),
      holders.length > 1 && (holders.length > 8 ? `shared by ${holders.length}` : "shared"), leaked.has(id) && "leaked", isOutside && " is not in the pool", cells && make("div", "slots", cells));
  });
  const idle = here.filter((one) => one.table.length && !one.span.steps).map((one) => `R${one.request.id}`);
  $("pool").replaceChildren(make("div", "blocks", cards), make("p", "soft",
    hasSlots && "Each slot shows its token, and the request and position that wrote it. ", `A dashed block is in no table${leaked.size ? "" : ": it is free, cached or leaked"}.`,
    idle.length > 0 && ` For ${idle.slice(0, 8).join(", ")}, this is the table of its last run, which it may have given up.`,
    run.num_blocks > ids.length && (ids.length < MOST_BLOCKS ? ` The other ${figure(run.num_blocks - ids.length)} have not been used.` : ` Only the first ${figure(MOST_BLOCKS)} are drawn.`)));
}

function select(step) {
  at = Math.max(0, Math.min(step, columns - 1));
  $("step").value = at + 1;
  const here = requests.filter((one) => isOn(one, at)).map((request) => {
    const span = spanAt(request, at), ran = span?.kind === "skipped" ? request.spans[request.spans.indexOf(span) - 1] : span;
    return { request, span, ran, table: ran?.blocks ?? [] };
  }).filter((one) => one.span);
  const pool = replay(here);
  drawBatch(here, pool);
  drawPool(here, pool);
  for (const request of requests) request.row.classList.toggle("chosen", request === chosen);
  // Only the lanes are scrolled, so that the page stays where the reader put it.
  const [left, right] = edgesOfStep(at), view = $("scroll");
  placed(view.querySelector(".cursor"), [left, right]);
  if (left < view.scrollLeft || right + LABEL > view.scrollLeft + view.clientWidth) view.scrollLeft = left - (view.clientWidth - LABEL) / 2;
}

function choose(request, step) {
  chosen = request;
  select(step);
  const view = $("scroll"), top = request?.row.offsetTop;
  if (top < view.scrollTop + 70 || top > view.scrollTop + view.clientHeight - 30) view.scrollTop = top - view.clientHeight / 2;
}

// Where a request's time went

function spent(request) {
  const part = (heading, isAfter) => {
    const ms = {};
    for (const span of request.spans.filter((one) => one.end_ms > (request.first_token_ms ?? Infinity) + 0.001 === isAfter)) {
      ms[span.kind] = (ms[span.kind] ?? 0) + span.end_ms - span.start_ms;
    }
    const kinds = Object.keys(ms).filter((kind) => ms[kind] > 0).sort((a, b) => ms[b] - ms[a]);
    return kinds.length ? ` ${heading}: ${kinds.map((kind) => `${figure(ms[kind])} ms ${KINDS[kind]}`).join(", ")}.` : "";
  };
  const i = slowestDecode(request);
  const slowest = i == null ? "" : ` Its slowest decode was step ${i + 1}, which took ${figure(steps[i].end_ms - steps[i].start_ms)} ms for ${count(steps[i].tokens, "token")}.`;
  return part("Before its first token", false) + part("After it", true) + slowest;
}

function slowestDecode(request) {
  let slowest = null, most = 0;
  for (const span of request.spans.filter((one) => one.kind === "decode")) {
    for (let i = span.first; i < span.until; i++) {
      if (isOn(request, i) && steps[i].end_ms - steps[i].start_ms > most) [slowest, most] = [i, steps[i].end_ms - steps[i].start_ms];
    }
  }
  return slowest;
}

// The step in which it lost the most time at once.
function worstStep(request) {
  const length = (one) => (one ? one.end_ms - one.start_ms : 0), slowest = slowestDecode(request);
  const longest = request.spans.filter((span) => span.kind !== "decode").sort((a, b) => length(b) - length(a))[0];
  return longest && length(longest) + 0.01 > length(steps[slowest]) ? longest.first : (slowest ?? stepAt(request.arrival_ms));
}

// The start

document.title = $("title").textContent = run.title;
$("notes").append(...run.notes.map((note) => make("p", "", note)));
if (fault) {
  $("fault").hidden = false;
  $("fault").append(button(faultAt < steps.length ? `✗ Step ${faultAt + 1}` : "✗ At the end", () => choose(culprit, faultAt)),
    ...fault.message.split(/`([^`]*)`/).map((part, i) => (i % 2 ? make("code", "", part) : part)));
}
if (missers.length) {
  $("misses").hidden = false;
  $("misses").append(make("h2", "", `✗ ${figure(missers.length)} of ${count(requests.length, "request")} missed a target`), make("div", "", missers.map((one) =>
    make("p", "", button(`R${one.id}`, () => choose(one, worstStep(one))), one.missed.join(" "), " ", make("span", "soft", spent(one))))));
}
const zoomBy = (factor) => ((zoom = Math.max(1, Math.min(zoom * factor, (columns * 168 * zoom) / width))), drawLanes());
$("step").max = columns;
$("step").oninput = () => select($("step").value - 1);
$("back").onclick = () => select(at - 1);
$("on").onclick = () => select(at + 1);
$("in").onclick = () => zoomBy(2);
$("out").onclick = () => zoomBy(0.5);
$("timed").checked = missers.length > 0 || turns.size > 1;
$("timed").onchange = window.onresize = drawLanes;
document.onkeydown = (event) => {
  const other = (by) => requests.length && choose(requests.at((requests.indexOf(chosen) + by) % requests.length), at);
  const inLanes = event.target === $("scroll") && { ArrowDown: () => other(1), ArrowUp: () => other(-1), Home: () => select(0), End: () => select(columns) };
  const act = { ArrowLeft: $("back").onclick, ArrowRight: $("on").onclick, "+": $("in").onclick, "-": $("out").onclick, ...inLanes }[event.key];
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
  const first = culprit ?? missers[0], life = xOfTime(first.last_token_ms ?? lastMs) - xOfTime(first.arrival_ms);
  zoomBy(width / 3 / Math.max(life, 1));
  choose(first, worstStep(first));
} else select(steps.reduce((best, step, i) => (step.used > steps[best].used ? i : best), 0));
