"""Mixtures of low-rank Gaussians. They have components, and know nothing of classes."""
