format: 1
lab: kv-size
points: {1: 20, 2: 40, 3: 20, 4: 20}
