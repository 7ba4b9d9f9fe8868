pytest_plugins = ["batchlab.plugin"]
