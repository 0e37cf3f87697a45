"""What each column is, and the units that the models see it in."""
