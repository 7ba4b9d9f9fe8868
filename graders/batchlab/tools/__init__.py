"""What `simulate`, `sweep`, `calibrate`, `probe` and `inspect` print, plot and save."""
