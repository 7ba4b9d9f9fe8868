from store import lengths, put

# Each batch spends one iteration on prefill before it decodes.
put("static", iterations=sum(1 + max(lengths[i:i + 16]) for i in range(0, len(lengths), 16)), tokens=53123)
