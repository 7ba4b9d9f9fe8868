# Answers to the published cases, as candidates might type them. They are model-labelled, and each
# label was written before the answer was graded. `right` must pass, `wrong` must be marked wrong,
# and `unclear` must go to a person.
token-budget:
  itl_change:
    right: ["798/574 - 1 = 39%", "(798-574)/574 = 0.39", "798 / 574 = 1.39, so +39%",
      "p99 ITL rises by 39%", "574 -> 798 ms, +39%", "from 574 ms to 798 ms (+39%)",
      "+39% (+224 ms)", "39% (worse)", "+39% at 0.5 req/s", "At 0.5 req/s it goes up 39%",
      "39% increase in p99 ITL", "1.39x (+39%)", "+39% — every stream waits for the chunk",
      "Δ = +39.0%", "**+39%**", "+39.02 %", "ITL +39%", "increases ~39% (574→798)",
      "798/574=1.390 => +39.0%", "39% worse", "goes from 574 to 798, i.e. +39%", "x1.39",
      "+224 ms (+39%)", "it's about 39 percent higher", "39%↑", "plus 39%",
      "39% higher than with 2048", "+39% vs the 2048 budget", "39% relative to 574 ms",
      "+39% with the 16384 budget", "39% longer stalls", "39.0% [798 vs 574]",
      "39% (798 ms vs 574 ms)", "a 39% rise: 574 to 798", "+39%, a real cost", "39% higher p99"]
    wrong: ["1 - 574/798 = 28%", "ITL falls by 39%", "39% (lower)", "574 -> 798, so 28%"]
    unclear: ["28% = 39%", "39% vs 28%", "39% (28%)", "39%, could be 28%", "28% -> 39%", "39% 28%",
      "574 -> 798", "it isn't 39%", "39%, but 28% from the other side", "between 30% and 39%",
      "~40%", "39% | 28%", "39% (or thereabouts, maybe 28%)", "28% / 39%", "39%; 28%",
      "39% and 28%", "39%, 28% if you use the other base", "39% by one method, 28% by another",
      "28% no wait 39%", "39% if relative to 574, 28% if relative to 798"]
  ttft_change:
    right: ["-21% (a gain)", "21% (lower)", "906/1145 - 1 = -20.9%", "improves by 21%",
      "the larger budget cuts it by 21%", "1,145 → 906 ms = -21%", "TTFT: -21%", "0.79x",
      "1 - 906/1145 = 21% lower", "−20.9 %", "↓21%", "reduced by ~21%", "1145ms → 906ms: -21%",
      "21% decrease", "-239 ms = -21%", "21% quicker", "-21% (not confirmed)",
      "-21%, but the ranges overlap", "21% lower (median)", "-21% (within noise)",
      "-20.9% (1145 to 906 ms), not confirmed", "21% less time"]
    wrong: ["(1145-906)/1145 = 21%", "TTFT rises 21%"]
  confirmed:
    right: ["ITL (the TTFT ranges overlap)", "ITL only; TTFT overlaps", "only the p99 ITL",
      "ITL, not TTFT", "ITL not TTFT", "ITL is confirmed, TTFT is not", "ITL: yes, TTFT: no",
      "just ITL - the TTFT seeds overlap", "TTFT is not confirmed but ITL is", "p99_itl",
      "The ITL increase. The TTFT ranges overlap.", "ITL.", "Only ITL is confirmed", "the ITL one",
      "ITL regression only", "ITL (ranges are disjoint), TTFT isn't", "inter-token latency",
      "p99 ITL; the TTFT gain is within noise", "ITL — TTFT could be noise",
      "ITL only (TTFT ranges overlap so it's not confirmed)", "only the ITL cost is confirmed",
      "ITL, because its ranges don't overlap while TTFT's do", "ITL (its ranges do not overlap)",
      "itl (no overlap)"]
    wrong: ["both ITL and TTFT", "ITL & TTFT", "TTFT (the ITL ranges overlap)",
      "neither ITL nor TTFT", "neither (both ranges overlap)", "p99 ITL and median TTFT",
      "Both are confirmed", "none of them", "TTFT + ITL"]
    unclear: ["ITL (TTFT too)", "ITL is confirmed, TTFT is confirmed", "neither, ttft, itl, both",
      "ITL is not confirmed", "ITL: no", "ITL (not confirmed)", "ITL; TTFT is also confirmed",
      "ITL / TTFT / both", "ITL, and TTFT is confirmed too", "ITL (probably both)", "not ITL",
      "TTFT overlaps"]
  clock_explains:
    right: ["Nope", "No - it only moved 0.5%", "no (±0.3%)",
      "No, there is no real change in the clock", "no: 2398 vs 2411",
      "No (2,398–2,411 MHz is 0.5%)", "no — flat clock", "No it can't", "The answer is no", "NO!",
      "no, clocks are within 0.5% of each other", "No. Not by 13 MHz", "no way"]
    wrong: ["yes, no other cause fits", "Yep"]
    unclear: ["no idea", "no clue, sorry", "yes and no", "no (yes)", "no, but also yes", "yes no",
      "I would not say no"]
  stream_share:
    right: ["2 x 160 x 0.2055 = 65.8 streams, 65.8/2048 = 3.2%", "66/2048",
      "66 of 2,048 tokens = 3.2%", "about 3% of the budget", "3.2% of 2048",
      "3.2% of the 2,048-token budget", "3.2% (66 streams)"]
  false_confirmation:
    right: ["p = 0.1", "p=0.10", "2/20 = 10%", "2/C(6,3) = 0.1", "1/10 = 0.1 = 10%", "one in ten",
      "1 time in 10", "10% of the time", "1 in 10 (10%)", "ten percent", "0.10", "10 %", "2 / 20",
      "1 out of 10", "2 in 20 = 10%", "P = 2/C(6,3) = 2/20 = 0.1", "~10% (2 of 20 orderings)"]
    wrong: ["p = 0.05", "1/C(6,3) = 5%", "one in twenty"]
    unclear: ["1/20 = 10%", "p = 0.05 = 0.1", "5%, 10%", "half of 10%"]
  spare_compute:
    right: ["Answer: A", "the answer is a", "I'd pick (a)", "A — streams stall",
      "a; streams stall", "a since streams stall", "**A**"]
    wrong: ["I choose b", "b is right"]
    unclear: ["a - b - c - d", "a, b is also right", "a/b", "not a", "a (b)", "a, b, c, d",
      "a and b"]
  itl_verdicts:
    right: ["all higher", "higher at all rates", "higher x3", "3x higher", "higher everywhere",
      "all three higher", "higher / higher / higher",
      "higher (+33%), higher (+68%), higher (+112%)", "up, up, up", "higher at 0.5, 1 and 2 req/s",
      "higher in every case, because the ranges are apart",
      "higher, higher, higher (all confirmed)", "Higher at every rate",
      "higher for all three rates", "all: higher", "higher × 3",
      "0.5: higher, 1: higher, 2: higher", "higher at 0.5, higher at 1, higher at 2",
      "higher, higher and higher", "confirmed higher x3", "higher in all cases"]
    wrong: ["all lower", "none confirmed", "higher x2, lower",
      "higher (not confirmed), higher, higher"]
    unclear: ["higher x2", "all higher, lower", "not all higher", "higher (lower), higher, higher",
      "mostly higher", "all higher or lower", "all two higher",
      "higher/lower/not confirmed at all rates", "all higher except 2"]
  tpot_verdicts:
    right: ["not confirmed x3", "not confirmed (x3)", "none confirmed", "NC, NC, NC",
      "not confirmed at any rate", "no difference confirmed at any rate",
      "all not confirmed (the ranges overlap)", "3 × not confirmed", "not confirmed for any",
      "all unconfirmed", "not confirmed anywhere", "no confirmed difference at any rate", "3x NC",
      "not confirmed at 0.5, 1, 2"]
    wrong: ["lower x3"]
  ttft_verdicts:
    right: ["lower at 1, not confirmed at 0.5 and 2",
      "lower but not confirmed, lower, lower (not confirmed)",
      "0.5 req/s -> not confirmed; 1 req/s -> lower; 2 req/s -> not confirmed",
      "not confirmed (ranges overlap), lower (no overlap), not significant"]
    wrong: ["lower at 0.5, not confirmed at 1 and 2"]
    unclear: ["lower at 1", "lower at 1 and 2, not confirmed at 0.5 and 2"]
  one_value:
    right: ["D.", "d )", "(d)", "Option D", "d -- depends on traffic", "d: depends on load",
      "I think d", "d!"]
    unclear: ["d a", "d & a", "d (a is close too)", "abcd", "d; a; b; c"]
  slow_first_token:
    right: ["b (open result)", "b - open result, as every seed shows it", "b) open",
      "As an open result", "B, cause unknown"]
concurrency:
  running_limit:
    right: ["max_running_requests=256", "256 (max_running_requests)", "the limit is 256",
      "256, from the log", "256 reqs", "256 (not 32)", "256 not 32", "256 concurrent requests",
      "256 (server default in SGLang 0.5.13)", "256 per the log line 2"]
    wrong: ["max_queued_requests=32"]
    unclear: ["256 (32)", "32 = 256", "256/32", "256 running, 32"]
  graph_limit:
    right: ["bs=32", "batch size 32", "--cuda-graph-max-bs 32", "bs32", "<= 32", "up to 32"]
    unclear: [">32", "bs=32, bs=33"]
  running_limit_from:
    right: ["the server chose it", "server (the script has no such flag)",
      "not set in the script, so the server chose", "server default", "SGLang", "auto",
      "server - server_args shows None", "the server did",
      "The server (max_running_requests=None in server_args)", "server chose 256"]
    wrong: ["set by launch.sh"]
    unclear: ["script, server", "the server did not choose it", "server and script"]
  binds:
    right: ["KV-cache", "kvcache", "KV (71 < 256 slots)",
      "the KV cache binds before the running limit", "KV cache: it holds only 71", "KV",
      "the KV-cache binds", "kv cache (71 vs 256)", "KV pool", "memory"]
    wrong: ["max_running_requests", "the running limit, not KV", "running requests limit"]
    unclear: ["kv, running", "kv (running)"]
  at_once:
    right: ["min(256, 71) = 71", "2358272 / 32768 = 71.97 -> 71", "2358272 // 32768 = 71",
      "71 requests of 32,768 tokens", "71 (71.97)", "floor(71.97) = 71",
      "71, because 72 would need 2,359,296", "71 (KV-bound; 256 slots)", "71 out of 256 slots",
      "71 at once", "71 - the KV cache binds"]
    wrong: ["2358272 / 32768 = 71.97 -> 72"]
    unclear: ["71 -> 72", "72 = 71", "2358272 / 32768"]
  at_full_context:
    right: ["four", "4.5, so 4", "only 4", "2358272/524288 = 4.498 → 4", "4 (4.5 rounded down)",
      "4 requests at 524,288 tokens each"]
  graph_share:
    right: ["416/455 = 91.4%", "416 of 455", "416/455 (91.4%)", "91.4% = 416/455",
      "416/(416+39) ≈ 0.914", "91% (416 of 455)", "416 / 455 = 0.914 (91.4%)", "91.4 % of batches",
      "416 out of 455, 91%", "≈91%"]
    wrong: ["39/455 = 8.6%"]
  first_eager_batch:
    right: ["33", "35", "32 + 1 = 33", "33 or more", "bs >= 33", "33 (35 in the log)",
      "33 (anything above 32)", "33+", "33 and up", "33, one above the limit"]
    wrong: ["bs=32", "34"]
    unclear: ["above 32", "32 or 33"]
  refused:
    right: ["300 - 256 - 32 = 12", "12 are refused (256 run, 32 wait)"]
  failure_bound:
    right: ["p < 3.7%", "p <= 0.037", "3/80 = 3.75%", "1 - 0.05^(1/80) = 3.68%",
      "3.7% at 95% confidence", "no more than 3.7%", "3.7% or less", "rule of three: 3.75%",
      "~3.7% (rule of three gives 3.75%)", "<3.7%", "0.0368", "3/n = 3/80 ≈ 3.8%",
      "95% upper bound: 3.7%", "about 1 in 27", "3.7% per run", "3.7% (n=80)", "3.7% for n = 80",
      "3.68% (Clopper-Pearson)"]
  kv_tokens:
    right: ["2,358,272 tokens", "max_total_num_tokens: 2358272", "2358272 (~2.36M)", "2 358 272",
      "2358272, per the log's second line"]
  queue_limit:
    right: ["--max-queued-requests 32", "32 (from launch.sh)", "32 waiting"]
  kv_tokens_from:
    right: ["server (from mem-fraction-static 0.83)", "Server-chosen", "chosen by SGLang",
      "the server, since the script only gives a fraction",
      "server: derived from --mem-fraction-static in the script"]
  longest_at_full:
    right: ["2358272/256 = 9212", "9212 tokens each", "≤ 9,212",
      "9212 tokens per request (2358272 / 256)", "2,358,272 ÷ 256 = 9,212"]
  plateau:
    right: ["64 clients", "c=64", "at 64 clients", "concurrency 64"]
  throughput_verdicts:
    unclear: ["higher"]
moe-decode:
  expert_tokens_before:
    right: ["1024 * 8 / 256 = 32", "1,024 x 8 / 256 = 32 tokens per expert", "32 tokens/expert"]
    wrong: ["30"]
  kv_ceiling:
    right: ["2000", "~2k", "about 2,000", "2000 or so", "495000/256 ≈ 1934", "1933.6, so 1933",
      "495k / 256 = 1.9k", "≈1,930", "roughly 1900 requests", "just under 2000", "2K",
      "495,000 / 256 = 1,933.6"]
    wrong: ["2048", "1000", "3000"]
    unclear: ["1900-2000", "1934 or 2048"]
  gain:
    right: ["1640 -> 2095 tok/s = +27.7%", "+28% at 2,048 clients", "throughput improved by 28%",
      "+27.7% (1,640 → 2,095)", "2095/1640 = 1.277x", "28% more", "+455 tok/s, +28%"]
  power_share:
    right: ["235 W / 600 W = 39%", "39% of 600 W", "235/600", "39% (235 of 600 W)",
      "39% of the 600 W limit", "39% TDP"]
  peak_share_low:
    right: ["0.8 / 1857 = 0.043%", "0.04% (0.02% of the sparse peak)"]
    wrong: ["0.02% of the dense peak, not sparse"]
  credit:
    right: ["neither - both flags changed",
      "Neither: the running limit and the decode steps changed together", "no single flag",
      "Neither.", "none - confounded", "neither one", "Neither flag, since both changed at once",
      "can't tell, two things changed"]
    wrong: ["--max-running-requests", "num_continuous_decode_steps"]
    unclear: ["running-limit, decode-steps, neither"]
  late_admission:
    right: ["TTFT"]
    wrong: ["TPOT"]
  plateau:
    right: ["plateau = 0.08 TFLOPS", "levels off at 80 GFLOPS", "fp32: 0.0800"]
  knee:
    right: ["M=64", "at 64 rows", "64 rows (83% of the plateau)", "64 (0.0664 TFLOPS)", "64 (83%)"]
  expert_share:
    right: ["0.0566/0.08 = 71%", "71% at 32 rows", "0.0566 / 0.0800 = 0.7075"]
  expert_tokens_after:
    right: ["64 per step", "64 (2048*8/256)", "64 on average, twice as many", "64 (up from 32)"]
  peak_share_high:
    right: ["3% of ~1857 TFLOPS", "2.96% (peak = 1300/0.7 = 1857)",
      "peak = 1857, so 55/1857 = 2.96%"]
expert-streaming:
  tokens_per_s:
    right: ["64 / 21.49 = 2.98 tok/s", "run 2: 2.98", "64 tokens in 21.49 s = 2.98 t/s",
      "2.98 tok/s in run 2", "2.98 (64 tokens / 21.49 s)"]
  largest_cost:
    right: ["gpu_wait", "GPUwait", "gpu-wait (10.47 s, against 7.15 s for resolve)",
      "gpu wait at 10.47s", "gpu-wait 10.47s", "gpu-wait, at 10.47 s",
      "gpu-wait (10.47 > resolve 7.15)", "GPU wait time"]
    unclear: ["gpu-wait, resolve, cpu-lane"]
  host_share:
    right: ["0.28 * 0.92 = 25.8%", "92% of 28% = 26%", "26% (92% of the remainder)"]
  broken_runs:
    right: ["run3, run6", "Run 3 (mildly) and run 6", "3 & 6 - both repeat 4-grams", "{3, 6}",
      "run 3 repeats and run 6 loops", "3 and 6, because 7 and 8 do not repeat", "3,6",
      "Runs 3 & 6.", "6 (loops) and 3 (mild repetition)", "run #3, run #6",
      "3 and 6 repeat themselves", "3, 6: both have repeated 4-grams",
      "3 (distinct 0.90), 6 (0.57)", "3, 6 (they part at token 3)",
      "3 (4-grams repeat), 6 (a loop of 5 tokens)"]
    wrong: ["all", "run 6 loops"]
    unclear: ["all but 3 and 6", "3, 6 (and 7)", "3 is broken, 6 is fine", "3, 6 - also 7", "1-8",
      "3, 6, possibly 7"]
  streaming_card:
    right: ["RTX3090", "rtx-3090", "3090 (x16; the V100 has x4)", "The 3090 rather than the V100",
      "GeForce RTX3090 24GB", "the RTX 3090 (PCIe 3.0 x16)",
      "3090 streams, V100 holds the weights", "RTX 3090: 16 GB/s vs 2 GB/s"]
    wrong: ["Tesla V-100"]
    unclear: ["V100, RTX3090", "3090 (V100)", "the 3090 should not stream", "both",
      "V100 holds the weights, 3090 streams, V100 streams"]
  pinned_is_faster:
    right: ["N/A (CPU only)", "not applicable", "no GPU", "not-measured",
      "it was not measured, I have no GPU"]
    wrong: ["yes"]
  lane_effect_1:
    right: ["2.49 -> 1.93 tok/s, -22%", "22% slower", "dropped 22.5%", "-22% (2.49 to 1.93)"]
  link_ceiling:
    right: ["12000 / (78*8*0.28*12) = 5.72 tok/s", "≤5.7 tok/s", "at most 5.7 tokens/s",
      "12 GB/s / 2.1 GB per token = 5.7"]
  copy_rate:
    right: ["7.27 GB/s (128 MiB)", "memory-copy: 7.27", "7.3GB/s"]
  vram_share:
    right: ["72% hits", "vram cache 72% hits"]
  disk_share:
    right: ["2.2% (8% of 28%)", "8% of 28% ≈ 2.2%", "2%"]
