from client import sim

a, b = sim({"slots": 16, "gang": True}, {"slots": 16})
print(f"static_tps: {a['tps']:.1f}\ncontinuous_tps: {b['tps']:.1f}\nspeedup: {b['tps'] / a['tps']:.2f}", file=open("compare.txt", "w"))
