"""What the other layers share: networks, statistics, saved state and the base of every estimator."""
