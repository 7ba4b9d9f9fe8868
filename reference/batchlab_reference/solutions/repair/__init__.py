"""The lab `repair`: its defects, and the complaints that they cause."""
