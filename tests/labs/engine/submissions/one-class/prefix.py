from core import Core as PrefixEngine
