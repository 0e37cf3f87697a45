import os

# The tests alternate NumPy's BLAS with the kernels, and its idle threads would slow both.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
