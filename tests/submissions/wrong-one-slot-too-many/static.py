from streams import rate, static

made = list(static())
with open("static.txt", "w") as fh:
    fh.write(f"# throughput in tokens per step\ntotal_steps={len(made)} throughput_tps={rate(made):.2f} slot_util={rate(made) / 16:.2f}\n")
