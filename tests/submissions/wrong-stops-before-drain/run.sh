#!/bin/bash
set -euo pipefail
cd /root/lb2
IN=/opt/fixtures/llms/requests.json
mkdir -p logs
python3 static.py < "$IN" 2> logs/static.log | tee static.txt
s=$(grep -o 'throughput_tps=[0-9.]*' static.txt | cut -d= -f2)
read -r c _ < <(python3 continuous.py 16 < "$IN")
awk -v s="$s" -v c="$c" 'BEGIN { printf "static_tps=%s continuous_tps=%s speedup=%.2f\n", s, c, c / s }' > compare.txt
echo "max_num_seqs=32 peak_running=$(python3 continuous.py 32 < "$IN" | cut -d' ' -f2)" > /root/lb2/maxseqs.txt
echo rps,avg_queue,p99_wait_ms > queue.csv
for r in 5 10 20 40; do
    echo "$r,$(python3 continuous.py 32 $r < "$IN" | cut -d' ' -f3,4 | tr ' ' ,)" >> queue.csv
done
cat "$IN" | python3 cost.py | tee cost.txt
python3 clients.py < "$IN" > logs/clients.log
awk '$2 <= 200 { c = $1; t = $3 } END { print "target_ttft_ms=200 max_concurrency=" c " throughput_at_target=" t }' logs/clients.log > tune.txt
