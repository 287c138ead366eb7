"""Lower and upper expectations, by branching Metropolis-Hastings and importance sampling."""
