"""What a lab is, and the loop that judges its rules."""
