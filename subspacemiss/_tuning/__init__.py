"""Hold rows out, judge settings on them, and calibrate probabilities."""
