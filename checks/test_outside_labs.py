"""pytest lists the rules of an outside lab under this file. See docs/writing-a-lab.md."""
