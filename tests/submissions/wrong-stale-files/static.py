from client import sim

r, = sim({"slots": 16, "gang": True})
print("total_steps: {steps}\nthroughput_tps: {tps:.1f} tok/s\nslot_util: {util:.3f}".format(**r), file=open("static.txt", "w"))
