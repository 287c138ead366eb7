"""Environments with noisy TVs and ground truth."""
