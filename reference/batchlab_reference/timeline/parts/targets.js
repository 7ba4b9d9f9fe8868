// Where a request's time went.

function spent(request) {
  const part = (heading, isAfter) => {
    const ms = {};
    for (const span of request.spans.filter(
      (one) => one.end_ms > (request.first_token_ms ?? Infinity) + 0.001 === isAfter,
    )) {
      ms[span.kind] = (ms[span.kind] ?? 0) + span.end_ms - span.start_ms;
    }
    const kinds = Object.keys(ms)
      .filter((kind) => ms[kind] > 0)
      .sort((a, b) => ms[b] - ms[a]);
    return kinds.length
      ? ` ${heading}: ${kinds.map((kind) => `${figure(ms[kind])} ms ${KINDS[kind]}`).join(", ")}.`
      : "";
  };
  const i = slowestDecode(request);
  const slowest =
    i == null
      ? ""
      : ` Its slowest decode was step ${i + 1}, which took ${figure(steps[i].end_ms - steps[i].start_ms)} ms for ${count(steps[i].tokens, "token")}.`;
  return part("Before its first token", false) + part("After it", true) + slowest;
}

function slowestDecode(request) {
  let slowest = null,
    most = 0;
  for (const span of request.spans.filter((one) => one.kind === "decode")) {
    for (let i = span.first; i < span.until; i++) {
      if (isOn(request, i) && steps[i].end_ms - steps[i].start_ms > most)
        [slowest, most] = [i, steps[i].end_ms - steps[i].start_ms];
    }
  }
  return slowest;
}

// The step in which it lost the most time at once.
function worstStep(request) {
  const length = (one) => (one ? one.end_ms - one.start_ms : 0),
    slowest = slowestDecode(request);
  const longest = request.spans
    .filter((span) => span.kind !== "decode")
    .sort((a, b) => length(b) - length(a))[0];
  return longest && length(longest) + 0.01 > length(steps[slowest])
    ? longest.first
    : (slowest ?? stepAt(request.arrival_ms));
}
