"""Gradient boosting, with oblivious trees on binned columns."""
