"""What a reader gave, as a matrix with NaN for the gaps."""

import numpy as np


def dense(block):
    return block.put(np.full((len(block), block.width), np.nan))


def cells(table):
    return np.vstack([dense(block) for _, block in table.blocks()])
