from common import *

longest = np.array([O[b].max() for b in batches(16)])
width = np.array([len(b) for b in batches(16)])
tps = O.sum() / (longest.sum() * STEP)
if __name__ == "__main__":
    with open("static.txt", "w") as f:
        f.write(f"total_steps={longest.sum()!r}\nthroughput_tps={tps!r}\nslot_util={O.sum() / (longest @ width)!r}\n")
