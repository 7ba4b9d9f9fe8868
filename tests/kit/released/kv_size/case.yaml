format: 1
origin: instructor
seed: 1
layers: 32
kv_heads: 8
