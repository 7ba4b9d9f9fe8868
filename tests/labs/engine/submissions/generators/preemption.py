from batching import Engine as PreemptingEngine
