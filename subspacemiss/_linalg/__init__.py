"""Linear algebra on plain arrays and `Rows`, over the kernels. It checks shapes."""
