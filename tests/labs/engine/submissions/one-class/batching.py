from core import Core as Engine
