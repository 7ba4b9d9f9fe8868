from batching import Engine as ChunkedEngine
