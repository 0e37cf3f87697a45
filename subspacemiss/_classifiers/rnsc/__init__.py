"""Chi's robust nearest subspace classifier."""
