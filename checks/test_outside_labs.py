"""pytest lists the rules of an outside lab under this file. See docs/author/writing-a-lab.md."""
