"""The default classifier: a blend of scores, with one file for each."""
