"""The room with a noisy TV and a hidden room, its floor plans and its pictures."""
