from core import Core as PreemptingEngine
