from streams import continuous, rate, static

a, b = rate(static()), rate(continuous())
with open("compare.txt", "w") as fh:
    fh.write(f"static_tps={a:.2f} continuous_tps={b:.2f} speedup={b / a:.1f}\n")
with open("maxseqs.txt", "w") as fh:
    fh.write(f"max_num_seqs=32 peak_running={max(continuous(32))}\n")
