from core import Core as ChunkedEngine
