"""How LLM serving works: simulators, file formats and lab solutions. It never grades."""
